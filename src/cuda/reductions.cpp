// Reductions, Softmax and layer norm, each along the middle axis of [outer, along, inner].
#include <algorithm>
#include <bit>

#include "cuda/machine.h"
#include "cuda/operands.h"

namespace anysize::cuda {
namespace {

struct Teams {
  ReductionArguments arguments;
  int64_t blocks = 0;
};

/// A thread is to take `share` elements, or more where a block is too small for that.
Teams form_teams(const Array& input, Pointer output, int64_t chunks = 1, int64_t share = 4) {
  constexpr int block_bits = std::countr_zero(unsigned{block_threads});
  constexpr int warp_bits = 5;
  ReductionArguments arguments = {.input = pointer_to(input),
                                  .strides = {input.strides[0], input.strides[1], input.strides[2]},
                                  .output = output,
                                  .outer = input.shape[0],
                                  .along = input.shape[1],
                                  .inner = input.shape[2],
                                  .chunks = divisor_of(chunks),
                                  .chunk_length = ceil_div(input.shape[1], chunks)};
  arguments.column_bits = std::min(bits_to_count(arguments.inner), warp_bits);
  arguments.member_bits =
      std::min(bits_to_count(ceil_div(arguments.chunk_length, share)), block_bits - arguments.column_bits);
  arguments.column_blocks = divisor_of(ceil_div(arguments.inner, 1 << arguments.column_bits));
  const int64_t outer_per_block = block_threads >> (arguments.column_bits + arguments.member_bits);
  return {arguments, ceil_div(arguments.outer, outer_per_block) * chunks * arguments.column_blocks.value};
}

ReductionArguments::Reduction on_card(Reduction kind) {
  using Kind = ReductionArguments::Reduction;
  if (kind == Reduction::max || kind == Reduction::min) return kind == Reduction::max ? Kind::max : Kind::min;
  return kind == Reduction::sum ? Kind::sum : Kind::sum_of_squares;
}

class Reduce final : public Kernel {
 public:
  Reduce(const Machine& machine, Reduction kind, bool average)
      : entry_(machine.gpu.entry("reduce")), card_(machine.card), kind_(kind), average_(average) {}

  std::string name() const override { return "cuda-reduce"; }

  std::size_t scratch_bytes(const Launch& launch) const override {
    const Array& input = launch.inputs[0];
    const int64_t chunks = chunk_count(input);
    return chunks > 1 ? input.shape[0] * chunks * input.shape[2] * sizeof(float) : 0;
  }

  void run(const Launch& launch) const override {
    const auto send = [&](Teams teams, Reduction kind, float factor) {
      teams.arguments.reduction = on_card(kind);
      teams.arguments.factor = factor;
      queue_of(launch).launch(entry_, teams.blocks, teams.arguments);
    };
    const Array& input = launch.inputs[0];
    const Pointer output = pointer_to(launch.outputs[0]);
    const float factor = average_ ? 1 / static_cast<float>(input.shape[1]) : 1;
    const int64_t chunks = chunk_count(input);
    if (chunks == 1) return send(form_teams(input, output), kind_, factor);

    const std::array shape = {input.shape[0], chunks, input.shape[2]};
    const std::array strides = {chunks * shape[2], shape[2], int64_t{1}};
    const Array partial = {launch.scratch, DType::float32, shape, strides};
    send(form_teams(input, pointer_to(partial), chunks), kind_, 1);
    send(form_teams(partial, output), kind_ == Reduction::sum_of_squares ? Reduction::sum : kind_, factor);
  }

 private:
  /// A long reduction axis with few results, as in a global pool, is cut into chunks until they fill the card.
  int64_t chunk_count(const Array& input) const {
    constexpr int64_t blocks_per_multiprocessor = 8;
    constexpr int64_t shortest_share = 16;
    const Teams whole = form_teams(input, {});
    const int64_t room = blocks_per_multiprocessor * card_.multiprocessors / whole.blocks;
    return std::max<int64_t>(1, std::min(room, (input.shape[1] >> whole.arguments.member_bits) / shortest_share));
  }

  Entry entry_;
  Card card_;
  Reduction kind_;
  bool average_;
};

/// A kernel that holds each line in its team's registers, and another for longer lines.
class LineKernels {
 public:
  LineKernels(const Gpu& gpu, const std::string& name)
      : holding_(gpu.entry(name.c_str())), rereading_(gpu.entry(("long_" + name).c_str())) {}

  static Teams teams_for(const Array& input, const Array& output) {
    // A team that is larger than a warp needs barriers, so its threads first take all that they can hold.
    const bool fills_a_warp = input.shape[2] == 1 && input.shape[1] > warp_length;
    const int64_t packs = fills_a_warp ? std::min(ceil_div(input.shape[1], warp_length), held_packs) : 1;
    return form_teams(input, pointer_to(output), 1, packs * pack_length);
  }

  void launch(const Teams& teams, StreamQueue& queue) const {
    const bool is_held = teams.arguments.along <= held_packs * pack_length << teams.arguments.member_bits;
    queue.launch(is_held ? holding_ : rereading_, teams.blocks, teams.arguments);
  }

 private:
  static constexpr int64_t held_packs = ReductionArguments::held_packs;
  static constexpr int64_t warp_length = int64_t{32} * pack_length;

  Entry holding_;
  Entry rereading_;
};

class Softmax final : public Kernel {
 public:
  explicit Softmax(const Gpu& gpu) : kernels_(gpu, "softmax") {}

  std::string name() const override { return "cuda-softmax"; }

  void run(const Launch& launch) const override {
    kernels_.launch(LineKernels::teams_for(launch.inputs[0], launch.outputs[0]), queue_of(launch));
  }

 private:
  LineKernels kernels_;
};

class LayerNorm final : public Kernel {
 public:
  LayerNorm(const Gpu& gpu, bool centres, float epsilon)
      : kernels_(gpu, "layer_norm"), centres_(centres), epsilon_(epsilon) {}

  std::string name() const override { return "cuda-layer-norm"; }

  void run(const Launch& launch) const override {
    const std::array shape = {launch.parameters[0], launch.parameters[1], int64_t{1}};
    const std::array strides = {shape[1], int64_t{1}, int64_t{1}};
    const Array& input = launch.inputs[0];
    Teams teams = LineKernels::teams_for({input.data, input.dtype, shape, strides}, launch.outputs[0]);
    ReductionArguments& arguments = teams.arguments;
    arguments.factor = 1 / static_cast<float>(shape[1]);
    arguments.scale = pointer_to(launch.inputs[1]);
    arguments.shift = pointer_to(launch.inputs[2]);
    arguments.epsilon = epsilon_;
    arguments.centres = centres_ ? 1 : 0;
    kernels_.launch(teams, queue_of(launch));
  }

 private:
  LineKernels kernels_;
  bool centres_;
  float epsilon_;
};

}  // namespace

std::shared_ptr<const Kernel> Machine::reduce(Reduction kind, bool average) const {
  return std::make_shared<Reduce>(*this, kind, average);
}

std::shared_ptr<const Kernel> Machine::softmax() const { return std::make_shared<Softmax>(gpu); }

std::shared_ptr<const Kernel> Machine::layer_norm(bool centres, float epsilon) const {
  return std::make_shared<LayerNorm>(gpu, centres, epsilon);
}

}  // namespace anysize::cuda
