#include "cuda/filter.h"

#include "base/convert.h"
#include "base/indexing.h"
#include "cuda/gemm.h"

namespace anysize::cuda {
namespace {

/// A filter with its weights on the card.
class PackedWeights {
 public:
  /// `strides` place [group, output, y, x, input] among `size` elements. The others are zeros.
  PackedWeights(const ConvProblem& filter, int64_t size, const Shape& strides, DType dtype, const Machine& machine)
      : y_(filter.y), x_(filter.x), epilogue_(filter.epilogue) {
    Tensor packed(DType::float32, {size});
    if (filter.weights != nullptr) {
      copy_box(Shape{filter.groups, filter.outputs, y_.count, x_.count, filter.inputs}, sizeof(float), filter.weights,
               filter.strides, packed.data(), strides);
    }
    weights_ = machine.memory.upload(converted(packed, dtype));
    if (filter.bias) bias_ = machine.memory.upload(filter.bias);
  }

  std::size_t bytes() const { return weights_.bytes(); }

  template <class Arguments>
  Arguments arguments_for(const Launch& launch) const {
    Arguments arguments;
    arguments.input = picture_of(launch.inputs[0]);
    arguments.output = picture_of(launch.outputs[0]);
    arguments.y = y_;
    arguments.x = x_;
    arguments.y.before = narrowed(launch.parameters[0]);
    arguments.x.before = narrowed(launch.parameters[1]);
    arguments.weights = static_cast<decltype(arguments.weights)>(weights_.data());
    arguments.epilogue = epilogue_;
    arguments.epilogue.bias = static_cast<const float*>(bias_.data());
    arguments.epilogue.residual = picture_of(launch.inputs[1]);
    return arguments;
  }

 private:
  Taps y_;
  Taps x_;
  Epilogue epilogue_;
  Tensor weights_;
  Tensor bias_;
};

class ImplicitGemmConvolution final : public GemmKernel {
 public:
  ImplicitGemmConvolution(const ConvProblem& filter, const Machine& machine)
      : GemmKernel(machine),
        groups_(filter.groups),
        pitch_(round_up(filter.inputs, machine.chunk_length())),
        depth_(filter.taps() * pitch_),
        filter_(filter, groups_ * filter.outputs * depth_,
                {filter.outputs * depth_, depth_, filter.x.count * pitch_, pitch_, 1}, machine.operand_type(),
                machine) {}

  std::string name() const override { return "cuda-gemm"; }
  std::size_t weight_bytes() const override { return filter_.bytes(); }

 private:
  Operands problem_of(const Launch& launch) const override {
    auto arguments = filter_.arguments_for<GemmArguments>(launch);
    arguments.input.channels /= narrowed(groups_);
    arguments.output.channels /= narrowed(groups_);
    arguments.weight_stride = narrowed(depth_);
    arguments.input_batch_strides[0] = arguments.input.channels;
    arguments.weight_batch_strides[0] = arguments.output.channels * depth_;
    arguments.group_channels = arguments.output.channels;
    return {arguments, launch.outputs[0].shape[0], groups_};
  }

  int64_t groups_;
  /// The weights of one tap and of one output channel, with their padding.
  int64_t pitch_;
  int64_t depth_;
  PackedWeights filter_;
};

/// Depthwise and direct convolution, whose weights lie alike: output channels innermost, in whole packs.
class ThinConvolution final : public Kernel {
 public:
  ThinConvolution(const ConvProblem& filter, const Machine& machine)
      : name_(filter.is_depthwise() ? "depthwise" : "direct"),
        entry_(machine.gpu.entry(name_)),
        strips_(machine.gpu.entry("depthwise_strips", Family::common, WindowArguments::strip_threads)),
        suits_strips_(filter.is_depthwise() && filter.x.dilation == 1 && filter.x.stride <= 2),
        inputs_(filter.inputs),
        outputs_(filter.outputs),
        group_pitch_(filter.is_depthwise() ? 1 : round_up(outputs_, pack_length)),
        pitch_(round_up(filter.groups * group_pitch_, pack_length)),
        filter_(filter, filter.taps() * inputs_ * pitch_,
                {group_pitch_, 1, filter.x.count * inputs_ * pitch_, inputs_ * pitch_, pitch_}, DType::float32,
                machine) {}

  std::string name() const override { return std::string("cuda-") + name_; }
  std::size_t weight_bytes() const override { return filter_.bytes(); }

  void run(const Launch& launch) const override {
    auto arguments = filter_.arguments_for<WindowArguments>(launch);
    arguments.pixels = pixels_of(launch.outputs[0], pitch_ / pack_length);
    arguments.pieces_per_group = divisor_of(group_pitch_ / pack_length);
    arguments.group_inputs = narrowed(inputs_);
    arguments.group_outputs = narrowed(outputs_);
    arguments.has_aligned_packs = has_aligned_packs(arguments.input) ? 1 : 0;
    if (!suits_strips_ || arguments.has_aligned_packs == 0)
      return queue_of(launch).launch(entry_, blocks_for(arguments.pixels.items), arguments);

    narrowed(arguments.input.pixel_stride);
    Pixels& strips = arguments.pixels;
    const uint32_t lines = strips.items / strips.width.value;
    strips.width = divisor_of(ceil_div(arguments.output.width, WindowArguments::strip_length));
    strips.items = lines * strips.width.value;
    queue_of(launch).launch(strips_, ceil_div(strips.items, strips_.threads), arguments);
  }

 private:
  const char* name_;
  Entry entry_;
  Entry strips_;
  bool suits_strips_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t group_pitch_;
  int64_t pitch_;
  PackedWeights filter_;
};

}  // namespace

bool uses_gemm(const ConvProblem& filter, const Machine& machine) {
  if (filter.groups > 1) return filter.inputs >= pack_length && filter.inputs % machine.chunk_length() == 0;
  // A first layer is direct while its arithmetic takes less time than the copy into whole chunks would.
  constexpr int64_t light_layer = 512;
  return filter.inputs >= pack_length || filter.taps() * filter.inputs * filter.outputs > light_layer;
}

std::shared_ptr<const Kernel> make_convolution(const ConvProblem& filter, const Machine& machine) {
  if (uses_gemm(filter, machine)) return std::make_shared<ImplicitGemmConvolution>(filter, machine);
  return std::make_shared<ThinConvolution>(filter, machine);
}

}  // namespace anysize::cuda
