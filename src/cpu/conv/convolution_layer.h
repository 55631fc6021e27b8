// What the forms of a convolution share: the bias that their sums start from, and the epilogue that they end with.
#pragma once

#include "cpu/conv/layers.h"

namespace anysize::cpu {

class ConvolutionLayer : public Layer {
 public:
  /// Its vectors run across `channels`, and its output channels are padded to whole vectors in each of `groups`.
  ConvolutionLayer(const Machine& machine, const ConvSpec& spec, int64_t channels, int64_t groups)
      : Layer(machine, channels),
        groups_(groups),
        group_size_(spec.groups * spec.output_channels / groups),
        bias_(pad_to_vectors(simd(), spec.bias, groups_, group_size_)),
        epilogue_(spec.epilogue) {}

  std::shared_ptr<const Layer> with_slopes(const Tensor& slopes) const final {
    if (epilogue_.kind != Epilogue::Kind::identity || epilogue_.is_scaled || epilogue_.adds_residual_last)
      return nullptr;
    const std::shared_ptr<ConvolutionLayer> layer = copy();
    layer->bias_ = Tensor(DType::float32, {2 * bias_.size()});
    float* to = std::copy_n(floats_of(bias_), bias_.size(), layer->bias_.values<float>().data());
    std::copy_n(floats_of(pad_to_vectors(simd(), slopes, groups_, group_size_)), bias_.size(), to);
    layer->epilogue_ = {.kind = Epilogue::Kind::prelu, .slopes_after_bias = bias_.size()};
    return layer;
  }

 protected:
  /// It shares the weights.
  virtual std::shared_ptr<ConvolutionLayer> copy() const = 0;

  const float* bias() const { return floats_of(bias_); }
  const Epilogue* epilogue() const { return &epilogue_; }

 private:
  int64_t groups_;
  int64_t group_size_;
  Tensor bias_;
  Epilogue epilogue_;
};

}  // namespace anysize::cpu
