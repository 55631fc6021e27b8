// Reductions, Softmax and layer norm. A team of threads computes each result, and always adds in the same order.
#pragma once

#include "cuda/kernels/functions.cuh"

namespace anysize::cuda {

class ReductionTeam {
 public:
  ANYSIZE_INLINE explicit ReductionTeam(const ReductionArguments& arguments) : arguments_(arguments) {
    const int column_bits = arguments.column_bits;
    const int team_bits = column_bits + arguments.member_bits;
    uint32_t block = blockIdx.x;
    const int64_t column_block = split_off(block, arguments.column_blocks);
    chunk_ = split_off(block, arguments.chunks);
    inner_ = (column_block << column_bits) + (threadIdx.x & ((1 << column_bits) - 1));
    outer_ = int64_t{block} * (block_threads >> team_bits) + (threadIdx.x >> team_bits);
    member_ = (threadIdx.x & ((1 << team_bits) - 1)) >> column_bits;
  }

  /// Threads past the edge of the array have no elements, but must still meet the others in `combine`.
  ANYSIZE_INLINE bool exists() const { return inner_ < arguments_.inner && outer_ < arguments_.outer; }

  /// Calls `visit(position, value)` for this thread's share of its chunk.
  template <class Visit>
  ANYSIZE_INLINE void for_each(Visit visit) const {
    const int64_t first = chunk_ * arguments_.chunk_length;
    const int64_t end = exists() ? min(first + arguments_.chunk_length, arguments_.along) : 0;
    const int64_t start = outer_ * arguments_.strides[0] + inner_ * arguments_.strides[2];
#pragma unroll 2
    for (int64_t i = first + member_; i < end; i += 1 << arguments_.member_bits) {
      visit(i, load(arguments_.input, start + i * arguments_.strides[1]));
    }
  }

  /// Joins the team's values, and gives each member the result: by shuffles in a warp, and then between the warps.
  template <class Join>
  ANYSIZE_INLINE float combine(float value, Join join) const {
    __shared__ float values[block_threads];
    const int team_threads = 1 << (arguments_.column_bits + arguments_.member_bits);
#pragma unroll 1
    for (int distance = 1 << arguments_.column_bits; distance < min(team_threads, warp_threads); distance *= 2)
      value = join(value, __shfl_xor_sync(whole_warp, value, distance));
    if (team_threads <= warp_threads) return value;
    values[threadIdx.x] = value;
    __syncthreads();
    const float* first = values + (threadIdx.x & -team_threads) + threadIdx.x % warp_threads;
    value = first[0];
#pragma unroll 1
    for (int other = warp_threads; other < team_threads; other += warp_threads) value = join(value, first[other]);
    __syncthreads();
    return value;
  }

  template <class Term>
  ANYSIZE_INLINE float sum(Term term) const {
    float total = 0;
    for_each([&](int64_t, float x) { total += term(x); });
    return combine(total, [](float a, float b) { return a + b; });
  }

  ANYSIZE_INLINE float largest(float sign) const {
    float best = -INFINITY;
    for_each([&](int64_t, float x) { best = larger(best, sign * x); });
    return sign * combine(best, [](float a, float b) { return larger(a, b); });
  }

  ANYSIZE_INLINE void write(int64_t position, float value) const {
    store(arguments_.output, (outer_ * arguments_.along + position) * arguments_.inner + inner_, value);
  }

  ANYSIZE_INLINE void write_total(float value) const {
    if (member_ != 0 || !exists()) return;
    store(arguments_.output, (outer_ * arguments_.chunks.value + chunk_) * arguments_.inner + inner_, value);
  }

  /// A member's `pack`th pack of a line that the team holds whole: where it starts, and how many elements it has, which
  /// past the end is none or fewer.
  ANYSIZE_INLINE int start_of(int pack) const { return ((pack << arguments_.member_bits) + member_) * pack_length; }
  ANYSIZE_INLINE int count_of(int pack) const {
    return exists() ? min(static_cast<int>(arguments_.along) - start_of(pack), pack_length) : 0;
  }

  ANYSIZE_INLINE Pack read_pack(int pack) const {
    const int64_t(&strides)[3] = arguments_.strides;
    return load(arguments_.input, outer_ * strides[0] + start_of(pack) * strides[1] + inner_ * strides[2], strides[1],
                count_of(pack));
  }

  ANYSIZE_INLINE void write_pack(int pack, const Pack& values) const {
    store(arguments_.output, (outer_ * arguments_.along + start_of(pack)) * arguments_.inner + inner_, arguments_.inner,
          count_of(pack), values);
  }

 private:
  const ReductionArguments& arguments_;
  int64_t outer_;
  int64_t inner_;
  int chunk_;
  int member_;
};

/// A line in its team's registers, so that it is read once.
class HeldLine {
 public:
  ANYSIZE_INLINE explicit HeldLine(const ReductionTeam& team) : team_(team) {
    unrolled<ReductionArguments::held_packs>(
        [&](int pack) { packs_[pack] = team.count_of(pack) > 0 ? team.read_pack(pack) : pack_of(0); });
  }

  /// Calls `visit` with each of this thread's elements, which it may change.
  template <class Visit>
  ANYSIZE_INLINE void for_each(Visit visit) {
    unrolled<ReductionArguments::held_packs>([&](int pack) {
      const int count = team_.count_of(pack);
      if (count <= 0) return;
      unrolled<pack_length>([&](int i) {
        if (i < count) visit(packs_[pack].at[i]);
      });
    });
  }

  template <class Term>
  ANYSIZE_INLINE float sum(Term term) {
    float total = 0;
    for_each([&](float& x) { total += term(x); });
    return team_.combine(total, [](float a, float b) { return a + b; });
  }

  /// Writes `result(number, pack)` for each pack, and spends them.
  template <class Result>
  ANYSIZE_INLINE void write(Result result) {
#pragma unroll 1
    for (int pack = 0; pack < ReductionArguments::held_packs && team_.count_of(pack) > 0; ++pack, shift_forward(packs_))
      team_.write_pack(pack, result(pack, packs_[0]));
  }

 private:
  const ReductionTeam& team_;
  Pack packs_[ReductionArguments::held_packs];
};

ANYSIZE_KERNEL(block_threads) softmax(ANYSIZE_ARGUMENTS ReductionArguments arguments) {
  const ReductionTeam team(arguments);
  HeldLine line(team);
  // It may pass over a NaN, which reaches the sum by itself.
  float largest = -INFINITY;
  line.for_each([&](float x) { largest = fmaxf(largest, x); });
  largest = team.combine(largest, [](float a, float b) { return fmaxf(a, b); });
  const float factor = 1 / line.sum([=](float& x) { return x = expf(x - largest); });
  line.write([=](int, const Pack& pack) { return make_pack([&](int i) { return pack.at[i] * factor; }); });
}

ANYSIZE_KERNEL(block_threads) layer_norm(ANYSIZE_ARGUMENTS ReductionArguments arguments) {
  const ReductionTeam team(arguments);
  HeldLine line(team);
  const float mean = arguments.centres ? line.sum([](float x) { return x; }) * arguments.factor : 0;
  const float variance = line.sum([=](float x) { return (x - mean) * (x - mean); }) * arguments.factor;
  const float factor = 1 / sqrtf(variance + arguments.epsilon);
  line.write([&](int number, const Pack& pack) {
    const Pack scale = load(arguments.scale, team.start_of(number), 1, team.count_of(number));
    const Pack shift = load(arguments.shift, team.start_of(number), 1, team.count_of(number));
    return make_pack([&](int i) { return (pack.at[i] - mean) * factor * scale.at[i] + shift.at[i]; });
  });
}

ANYSIZE_KERNEL(block_threads) reduce(ANYSIZE_ARGUMENTS ReductionArguments arguments) {
  using Reduction = ReductionArguments::Reduction;
  const ReductionTeam team(arguments);
  const Reduction kind = arguments.reduction;
  const float total = kind == Reduction::max || kind == Reduction::min
                          ? team.largest(kind == Reduction::max ? 1 : -1)
                          : team.sum([=](float x) { return kind == Reduction::sum ? x : x * x; });
  team.write_total(total * arguments.factor);
}

// These two read three times, for lines that a block cannot hold.

ANYSIZE_KERNEL(block_threads) long_softmax(ANYSIZE_ARGUMENTS ReductionArguments arguments) {
  const ReductionTeam team(arguments);
  const float largest = team.largest(1);
  const float factor = 1 / team.sum([=](float x) { return expf(x - largest); });
  team.for_each([&](int64_t i, float x) { team.write(i, expf(x - largest) * factor); });
}

ANYSIZE_KERNEL(block_threads) long_layer_norm(ANYSIZE_ARGUMENTS ReductionArguments arguments) {
  const ReductionTeam team(arguments);
  const float mean = arguments.centres ? team.sum([](float x) { return x; }) * arguments.factor : 0;
  const float variance = team.sum([=](float x) { return (x - mean) * (x - mean); }) * arguments.factor;
  const float factor = 1 / sqrtf(variance + arguments.epsilon);
  team.for_each([&](int64_t i, float x) {
    team.write(i, (x - mean) * factor * load(arguments.scale, i) + load(arguments.shift, i));
  });
}

}  // namespace anysize::cuda
