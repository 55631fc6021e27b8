// ArgMax, ArgMin, TopK and the reductions of integers. Elements are compared as integers that keep their order.
#pragma once

#include "cuda/kernels/numbers.cuh"

namespace anysize::cuda {

/// One line of [outer, along, inner].
class RankedLine {
 public:
  ANYSIZE_INLINE RankedLine(const RankingArguments& arguments, uint32_t line) : arguments_(arguments), outer_(line) {
    inner_ = split_off(outer_, arguments.inner);
    start_ = outer_ * arguments.strides[0] + inner_ * arguments.strides[2];
  }

  ANYSIZE_INLINE int64_t offset(int place) const { return start_ + place * arguments_.strides[1]; }
  /// In an output that has `count` results for each line.
  ANYSIZE_INLINE int64_t target(int result, int count) const {
    return (int64_t{outer_} * count + result) * arguments_.inner.value + inner_;
  }

  /// Both zeros give 0, and a NaN gives `nan_key`.
  ANYSIZE_INLINE int64_t key(int place) const {
    if (!is_real(arguments_.input)) return load_integer(arguments_.input, offset(place));
    const float value = load(arguments_.input, offset(place));
    const int size = __float_as_int(value) & nan_key;
    return value != value ? nan_key : value < 0 ? -size : size;
  }

  static constexpr int nan_key = 0x7fffffff;

 private:
  const RankingArguments& arguments_;
  uint32_t outer_;
  int inner_;
  int64_t start_;
};

ANYSIZE_KERNEL(block_threads) search(ANYSIZE_ARGUMENTS RankingArguments arguments) {
  using Result = RankingArguments::Result;
  const int members = 1 << arguments.member_bits;
  const int member = threadIdx.x & (members - 1);
  const uint32_t number =
      blockIdx.x * (block_threads >> arguments.member_bits) + (threadIdx.x >> arguments.member_bits);
  // Threads past the last line must still take part in the shuffles.
  const int along = number < arguments.lines ? arguments.along : 0;
  const RankedLine line(arguments, number);
  const bool sums = arguments.result == Result::sum;

  int64_t best = 0;
  int best_place = -1;
  const auto offer = [&](int64_t key, int place) {
    if (sums) {
      best = static_cast<int64_t>(static_cast<std::uint64_t>(best) + key);
    } else if (place >= 0 && (best_place < 0 || key > best ||
                              (key == best && (place > best_place) == (arguments.last_of_equals != 0)))) {
      best = key;
      best_place = place;
    }
  };
#pragma unroll 1
  for (int place = member; place < along; place += members) {
    const int64_t key = line.key(place);
    // A NaN wins only if it comes first.
    const bool is_nan = is_real(arguments.input) && key == RankedLine::nan_key;
    if (!is_nan || place == 0) offer(is_nan || sums || arguments.largest ? key : ~key, place);
  }
#pragma unroll 1
  for (int distance = members / 2; distance > 0; distance /= 2) {
    const int64_t key = __shfl_xor_sync(whole_warp, best, distance);
    offer(key, __shfl_xor_sync(whole_warp, best_place, distance));
  }
  if (member != 0 || number >= arguments.lines) return;
  const int64_t result = arguments.result == Result::place ? best_place : sums || arguments.largest ? best : ~best;
  store_number(arguments.values, number, result);
}

/// An element's 32 bits of order, and under them its place, so that no two are equal and the earlier is the larger.
ANYSIZE_INLINE std::uint64_t sort_key(const RankingArguments& arguments, const RankedLine& line, int place) {
  const uint32_t order = static_cast<uint32_t>(line.key(place)) ^ 0x80000000U;
  return std::uint64_t{arguments.largest ? order : ~order} << 32 | ~static_cast<uint32_t>(place);
}

/// A radix select: the number which just `kept` of the line's keys reach. All the threads of the block must call it.
ANYSIZE_INLINE std::uint64_t least_kept_key(const RankingArguments& arguments, const RankedLine& line) {
  constexpr int digit_bits = 8;
  static_assert(block_threads == 1 << digit_bits);
  __shared__ int counts[block_threads];
  __shared__ int chosen[3];
  std::uint64_t prefix = 0;
  int candidates = arguments.along;
  int wanted = arguments.kept;
#pragma unroll 1
  for (int shift = 64 - digit_bits; candidates > wanted; shift -= digit_bits) {
    counts[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 1
    for (int place = threadIdx.x; place < arguments.along; place += block_threads) {
      // This is under 256 only where the higher digits are those of the prefix.
      const std::uint64_t digit = (sort_key(arguments, line, place) ^ prefix) >> shift;
      if (digit < block_threads) atomicAdd(&counts[digit], 1);
    }
    __syncthreads();
    const int own = counts[threadIdx.x];
    int above = 0;
    for (int digit = threadIdx.x + 1; own > 0 && digit < block_threads; ++digit) above += counts[digit];
    if (above < wanted && wanted <= above + own) {
      chosen[0] = threadIdx.x;
      chosen[1] = own;
      chosen[2] = wanted - above;
    }
    __syncthreads();
    prefix |= static_cast<std::uint64_t>(chosen[0]) << shift;
    candidates = chosen[1];
    wanted = chosen[2];
  }
  return prefix;
}

/// A bitonic sort, from the largest, by the whole block.
ANYSIZE_INLINE void sort_keys(std::uint64_t* keys, uint32_t count) {
#pragma unroll 1
  for (uint32_t run = 2; run <= count; run *= 2) {
#pragma unroll 1
    for (uint32_t distance = run / 2; distance > 0; distance /= 2) {
#pragma unroll 1
      for (uint32_t pair = threadIdx.x; pair < count / 2; pair += block_threads) {
        const uint32_t low = 2 * pair - (pair & (distance - 1));
        const std::uint64_t first = keys[low];
        const std::uint64_t second = keys[low + distance];
        if ((first < second) != ((low & run) == 0)) continue;
        keys[low] = second;
        keys[low + distance] = first;
      }
      __syncthreads();
    }
  }
}

ANYSIZE_KERNEL(block_threads) top_k(ANYSIZE_ARGUMENTS RankingArguments arguments) {
  __shared__ int filled[1];
  const RankedLine line(arguments, blockIdx.x);
  std::uint64_t* keys = arguments.keys + int64_t{blockIdx.x} * arguments.slots;
  if (threadIdx.x == 0) filled[0] = 0;
  __syncthreads();
  const std::uint64_t least = least_kept_key(arguments, line);
  // They arrive in any order, which the sort undoes. No key is 0.
#pragma unroll 1
  for (int place = threadIdx.x; place < arguments.along; place += block_threads) {
    const std::uint64_t key = sort_key(arguments, line, place);
    if (key >= least) keys[atomicAdd(filled, 1)] = key;
  }
#pragma unroll 1
  for (int slot = arguments.kept + threadIdx.x; slot < arguments.slots; slot += block_threads) keys[slot] = 0;
  __syncthreads();
  sort_keys(keys, arguments.slots);
#pragma unroll 1
  for (int result = threadIdx.x; result < arguments.k; result += block_threads) {
    const int place = ~static_cast<uint32_t>(keys[result]);
    const int64_t target = line.target(result, arguments.k);
    if (arguments.values.data != nullptr) move_number(arguments.input, line.offset(place), arguments.values, target);
    if (arguments.places.data != nullptr) static_cast<int64_t*>(arguments.places.data)[target] = place;
  }
}

}  // namespace anysize::cuda
