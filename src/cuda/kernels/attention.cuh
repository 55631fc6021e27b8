// Attention without its matrix of scores: the keys pass through shared memory a block at a time, under a running
// softmax. A warp has 16 queries, and holds their scores and results as the tensor cores leave a product: four
// neighbouring threads share two rows, eight apart, and each has two of every eight columns.
//
// `Products` does the two multiplications, on the tensor cores or on the ordinary ones.
#pragma once

#include <cfloat>

#include "cuda/kernels/functions.cuh"

namespace anysize::cuda {

/// One head's matrices, and this block's queries among them.
class Head {
 public:
  ANYSIZE_INLINE explicit Head(const AttentionArguments& arguments) {
    uint32_t block = blockIdx.x;
    first_query = split_off(block, arguments.query_blocks) * AttentionArguments::block_queries;
    unrolled<Matrices::most_batch_axes>([&](int i) { along_[i] = split_off(block, arguments.batches[i]); });
  }

  ANYSIZE_INLINE int64_t in(const Matrices& matrices) const {
    int64_t offset = 0;
    unrolled<Matrices::most_batch_axes>([&](int i) { offset += along_[i] * matrices.batch_strides[i]; });
    return offset;
  }

  /// Of this thread's two.
  ANYSIZE_INLINE int query(int row) const {
    return first_query + threadIdx.x / warp_threads * 16 + threadIdx.x % warp_threads / 4 + 8 * row;
  }

  int first_query;

 private:
  int along_[Matrices::most_batch_axes];
};

/// `Rows` tokens in shared memory, padded with zeros to `Width`. A further chunk spreads the rows over the banks.
template <class T, int Width, int Rows>
struct Tokens {
  static constexpr int chunk_length = chunk_bytes / sizeof(T);
  static constexpr int pitch = Width + chunk_length;
  static constexpr int length = Rows * pitch;
  static constexpr int row_chunks = Width / chunk_length;
  static constexpr int rows_per_pass = AttentionArguments::threads / row_chunks;

  /// Calls `copy(to, from, bytes)` for this thread's chunks of `count` tokens of `width` elements.
  template <class Copy>
  static ANYSIZE_INLINE void fetch(T* to, const T* from, int64_t stride, int count, int width, Copy copy) {
    const int row = threadIdx.x / row_chunks;
    const int column = threadIdx.x % row_chunks * chunk_length;
    const int bytes = max(min(width - column, chunk_length), 0) * sizeof(T);
    to += row * pitch + column;
    from += row * stride + column;
    unrolled<Rows / rows_per_pass>([&](int pass) {
      const int line = pass * rows_per_pass;
      copy(to + line * pitch, from + line * stride, row + line < count ? bytes : 0);
    });
  }
};

/// Over the four threads that share a row.
template <class Join>
ANYSIZE_INLINE float across_row(float value, Join join) {
  value = join(value, __shfl_xor_sync(whole_warp, value, 1));
  return join(value, __shfl_xor_sync(whole_warp, value, 2));
}

/// Scales the scores, adds the masks, and hides the keys past the last.
template <int Groups>
ANYSIZE_INLINE void bias_scores(const AttentionArguments& arguments, const Head& head, int first_key,
                                float (&scores)[Groups][4]) {
  const int own_key = first_key + threadIdx.x % 4 * 2;
  const auto each = [&](auto visit) {
    unrolled<Groups * 4>([&](int i) { visit(scores[i / 4][i % 4], i % 4 / 2, i / 4 * 8 + i % 2); });
  };
  const int keys_left = arguments.key_count - own_key;
  each([&](float& score, int, int) { score *= arguments.scale; });
#pragma unroll 1
  for (int number = 0; number < arguments.mask_count; ++number) {
    const Matrices& mask = arguments.masks[number];
    const float* start = static_cast<const float*>(mask.start.data) + head.in(mask) + own_key;
    const float* rows[2];
    unrolled<2>(
        [&](int row) { rows[row] = start + min(head.query(row), arguments.query_count - 1) * mask.row_stride; });
    each([&](float& score, int row, int key) {
      if (key < keys_left) score += rows[row][key];
    });
  }
  if (first_key + 8 * Groups > arguments.key_count)
    each([&](float& score, int, int key) { score = key < keys_left ? score : -INFINITY; });
}

template <class Products>
ANYSIZE_INLINE void attend(const AttentionArguments& arguments) {
  using T = typename Products::Operand;
  constexpr int width = Products::width;
  constexpr int block_keys = Products::block_keys;
  using Queries = Tokens<T, width, AttentionArguments::block_queries>;
  using Keys = Tokens<T, width, block_keys>;
  T* const queries = reinterpret_cast<T*>(shared_memory);
  T* const keys = queries + Queries::length;
  T* const values = keys + Keys::length;

  const Head head(arguments);
  const auto start_of = [&](const Matrices& matrices) {
    return static_cast<const T*>(matrices.start.data) + head.in(matrices);
  };
  const auto copy = [](T* to, const T* from, int bytes) { Products::copy(to, from, bytes); };
  const auto fetch = [&](T* to, const T* start, int64_t stride, int first, int length) {
    Keys::fetch(to, start + first * stride, stride, arguments.key_count - first, length, copy);
  };
  const T* const all_keys = start_of(arguments.keys);
  const T* const all_values = start_of(arguments.values);
  Queries::fetch(queries, start_of(arguments.queries) + head.first_query * arguments.queries.row_stride,
                 arguments.queries.row_stride, arguments.query_count - head.first_query, arguments.depth, copy);
  fetch(keys, all_keys, arguments.keys.row_stride, 0, arguments.depth);

  // A finite start, so that a block of keys that are all hidden gets weights of 0, and not NaN.
  float peaks[2] = {-FLT_MAX, -FLT_MAX};
  float totals[2] = {};
  float results[width / 8][4] = {};
#pragma unroll 1
  for (int first = 0; first < arguments.key_count; first += block_keys) {
    // The values arrive while the keys are in use, and the next keys while the values are.
    Products::wait();
    __syncthreads();
    fetch(values, all_values, arguments.values.row_stride, first, arguments.channels);
    float scores[block_keys / 8][4] = {};
    Products::score(queries + threadIdx.x / warp_threads * 16 * Queries::pitch, keys, arguments.depth, scores);
    bias_scores(arguments, head, first, scores);
    unrolled<2>([&](int row) {
      // It may pass over a NaN, which reaches the total through its own weight.
      float peak = peaks[row];
      unrolled<block_keys / 4>([&](int i) { peak = fmaxf(peak, scores[i / 2][2 * row + i % 2]); });
      peak = across_row(peak, [](float a, float b) { return fmaxf(a, b); });
      const float shrink = Products::exp(peaks[row] - peak);
      peaks[row] = peak;
      totals[row] *= shrink;
      unrolled<width / 4>([&](int i) { results[i / 2][2 * row + i % 2] *= shrink; });
      unrolled<block_keys / 4>([&](int i) {
        float& score = scores[i / 2][2 * row + i % 2];
        score = Products::exp(score - peak);
        totals[row] += score;
      });
    });
    Products::wait();
    __syncthreads();
    if (first + block_keys < arguments.key_count)
      fetch(keys, all_keys, arguments.keys.row_stride, first + block_keys, arguments.depth);
    Products::weigh(scores, values, results);
  }

  // The results leave through shared memory, from which each thread takes whole packs.
  constexpr int pitch = width + sums_padding;
  float* const finished = reinterpret_cast<float*>(shared_memory);
  Products::wait();
  __syncthreads();
  unrolled<2>([&](int row) {
    const float total = across_row(totals[row], [](float a, float b) { return a + b; });
    const bool is_zero = !(total > 0) && (arguments.zeroes_nan_weights || arguments.key_count == 0);
    const float factor = 1 / total;
    float* line = finished + (head.query(row) - head.first_query) * pitch + threadIdx.x % 4 * 2;
    unrolled<width / 8>([&](int i) {
      *reinterpret_cast<float2*>(line + 8 * i) =
          is_zero ? float2{} : float2{results[i][2 * row] * factor, results[i][2 * row + 1] * factor};
    });
  });
  __syncthreads();
  constexpr int pieces = width / pack_length;
  const Matrices& output = arguments.output;
  const int channel = threadIdx.x % pieces * pack_length;
  if (channel >= arguments.channels) return;
  const int64_t start = head.in(output) + head.first_query * output.row_stride + channel;
  const int rows = min(AttentionArguments::block_queries, arguments.query_count - head.first_query);
#pragma unroll 1
  for (int row = threadIdx.x / pieces; row < rows; row += AttentionArguments::threads / pieces) {
    store(output.start, start + row * output.row_stride, 1, min(pack_length, arguments.channels - channel),
          load_aligned(finished + row * pitch + channel));
  }
}

}  // namespace anysize::cuda
