// Fitting pictures on the card, so that they travel as bytes.
#pragma once

#include <optional>

#include "cuda/stream_queue.h"
#include "lower/byte_fit.h"

namespace anysize::cuda {

/// For one caller at a time.
class PictureFitter {
 public:
  /// `device` is that of a CUDA back end.
  explicit PictureFitter(const Device& device);

  /// Whether it can make an input of this type.
  static bool makes(DType dtype) { return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::uint8; }

  /// Puts later work on the caller's stream, or without one on its own. Returns that stream.
  void* begin(std::optional<void*> stream);
  /// `pictures` are on the host or on this card, and the result is on the card. It does not wait for the kernels.
  Tensor fit(const ByteFit& fit, const Tensor& pictures);

 private:
  /// These take and give dense [count, height, width, channels].
  Tensor make_grey(const Tensor& pictures);
  Tensor resample(const Tensor& pictures, const ByteFit::Pass& pass, int fill);
  Tensor normalize(const Tensor& pictures, const ByteFit& fit);

  StreamQueue queue_;
  Entry resample_;
  Entry convert_;
};

}  // namespace anysize::cuda
