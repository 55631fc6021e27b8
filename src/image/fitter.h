// Turning pictures of any size into a model's inputs. It works on the host, or tells a device what to do.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "anysize/options.h"
#include "anysize/sliced_array.h"
#include "image/colours.h"
#include "image/filters.h"
#include "image/geometry.h"
#include "image/pixel_source.h"
#include "image/sliced_pictures.h"
#include "lower/byte_fit.h"
#include "runtime/output_pool.h"

namespace anysize::image {

/// Threads may share one. Pictures are uint8, uint16 or float32, of HxW, HxWxC or NxHxWxC.
class Fitter {
 public:
  /// Throws an Error if the options about pictures do not parse, or cannot suit the model.
  Fitter(const CompiledModel& model, const Options& options, OutputPool& memory);

  /// Whether a run should fit what it was given, rather than take it as it is. `dtype` is absent for a bare shape.
  bool is_picture(std::string_view input, const Shape& shape, std::optional<DType> dtype) const;

  Placement place(std::string_view input, const Shape& picture) const;
  Tensor fit(std::string_view input, const Tensor& picture) const;
  /// How a device gets the bits that `fit` gives, from a uint8 picture of this shape.
  ByteFit describe_fit(std::string_view input, const Shape& picture) const;

  /// What `fit` gives, with the same bits, as an array that fits each piece when it is read. A read works in about as
  /// many bytes as its piece has, or in 1 MiB. The array must not outlive the fitter.
  SlicedArray sliced(std::string_view input, SlicedArray picture) const;

 private:
  struct Input : PictureInput {
    std::vector<Bounds> bounds;
    SizeRules own_rules;
    SizeRules rules_with_tied_inputs;
    Normalizer normalizer;
  };
  struct Batch;

  const Input* find(std::string_view name) const;
  const Input& expect(std::string_view name) const;
  void check_dtype(const Input& input, DType samples) const;
  std::vector<FitStage> plan(const Input& input, const Batch& batch) const;

  /// The picture after its stages. With `unlimited_bytes` each is drawn now, and otherwise as its regions are read.
  PixelSource redrawn(const Input& input, PixelSource picture, std::span<const FitStage> stages,
                      int64_t buffer_bytes) const;
  /// `picture(index)` gives those of the batch.
  SlicedInput in_pieces(const Input& input, const Batch& batch, const std::vector<FitStage>& stages,
                        std::function<PixelSource(int64_t index)> picture) const;

  const CompiledModel& model_;
  const Options& options_;
  Fit fit_;
  ResampleFilter filter_;
  std::vector<Input> inputs_;
  ThreadPool pool_;
  OutputPool& memory_;
};

}  // namespace anysize::image
