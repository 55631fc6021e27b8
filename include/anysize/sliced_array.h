// Arrays that are too large to hold, and so are read or written a piece at a time:
//
//   const auto engine = anysize::Engine::load("model.onnx", {.tiled = true});
//   const anysize::SlicedArray slide{anysize::DType::float32, {1, 3, 20000, 20000}, read_from_disk};
//   const anysize::SlicedArray mask{anysize::DType::float32, {1, 2, 20000, 20000}, nullptr, write_to_disk};
//   engine.run({}, {.sliced_inputs = {{"input", slide}}, .sliced_out = {{"mask", mask}}});
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "anysize/tensor.h"

#pragma GCC visibility push(default)
namespace anysize {

/// A piece is the box of `piece.shape()` elements whose first is at the index `start`. Its memory is valid only during
/// the call. Calls come one at a time, on the thread that runs, and what they throw ends the run. A tiled run leaves
/// room under its limit for a call to use as many bytes again as its piece has.
struct SlicedArray {
  DType dtype = DType::float32;
  Shape shape;
  /// Of an input: fills the piece. Pieces overlap, and may be asked for again.
  std::function<void(const Shape& start, Tensor& piece)> read;
  /// Of an output: takes the piece. Each element comes once. A piece of a picture has all of its channels.
  std::function<void(const Shape& start, const Tensor& piece)> write;
};

/// An array on disk, to write and then read, in `folder` or else in the system's folder for temporary files. Its room
/// is claimed now, or an Error says that there is none. The file has no name, and goes with the last copy of the array.
SlicedArray scratch_array(DType dtype, const Shape& shape, const std::optional<std::string>& folder = {});

}  // namespace anysize
#pragma GCC visibility pop
