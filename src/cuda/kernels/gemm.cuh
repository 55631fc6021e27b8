// What all GEMM kernels share: finding a block's operands in memory, and writing its sums.
//
// A convolution's matrix of patches is never built. Each thread knows a few output pixels, and works out for each step
// where their input lies. So a new size needs no table and no tensor map.
#pragma once

#include "cuda/kernels/functions.cuh"

namespace anysize::cuda {

/// `value`, which the assembler must now keep in a register. It would rather work out what follows from a thread's
/// number again in every step, and it cannot see through a shuffle.
ANYSIZE_INLINE int pinned(int value) { return __shfl_xor_sync(whole_warp, value, 0); }

/// The part of the GEMM that falls to this block.
struct Share {
  ANYSIZE_INLINE Share(const GemmArguments& arguments, int rows, int columns) : batch(blockIdx.x) {
    first_column = split_off(batch, arguments.column_tiles) * columns;
    first_row = split_off(batch, arguments.row_tiles) * rows;
    part = batch;
    first_step = split_off(batch, arguments.splits) * arguments.split_steps;
    steps = min(arguments.split_steps, (arguments.chunks + step_chunks - 1) / step_chunks - first_step);
  }

  uint32_t batch;
  /// Counts batches and splits together.
  uint32_t part;
  int first_row;
  int first_column;
  int first_step;
  int steps;
};

ANYSIZE_INLINE int64_t batch_offset(const GemmArguments& arguments, uint32_t batch, const int64_t (&strides)[2]) {
  const int inner = split_off(batch, arguments.inner_batches);
  return inner * strides[0] + batch * strides[1];
}

ANYSIZE_INLINE Piece pixel_of_row(const GemmArguments& arguments, uint32_t row) {
  const int x = split_off(row, arguments.output_width);
  const int y = split_off(row, arguments.output_height);
  return {static_cast<int>(row), y, x, 0, 0};
}

/// One thread's part in fetching a tile's operands. They are lines of one step each: the rows', then the columns'.
/// Eight neighbouring threads take the chunks of a line.
template <class T, const Tile& tile>
class Gather {
 public:
  static constexpr int lines_per_pass = tile.threads / step_chunks;
  static constexpr int row_passes = tile.rows / lines_per_pass;
  static constexpr int column_passes = tile.columns / lines_per_pass;
  static constexpr int passes = row_passes + column_passes;
  static constexpr int chunk_length = chunk_bytes / sizeof(T);

  static ANYSIZE_INLINE int own_chunk() { return threadIdx.x % step_chunks; }
  static ANYSIZE_INLINE int first_line() { return threadIdx.x / step_chunks; }

  ANYSIZE_INLINE Gather(const GemmArguments& arguments, const Share& share)
      : arguments_(arguments), first_chunk_(pinned(share.first_step * step_chunks + own_chunk())) {
    const T* input = static_cast<const T*>(arguments.input.start.data) +
                     batch_offset(arguments, share.batch, arguments.input_batch_strides);
    unrolled<row_passes>([&](int pass) {
      const int row = share.first_row + first_line() + pass * lines_per_pass;
      Piece corner = pixel_of_row(arguments, row);
      corner.y = corner.y * arguments.y.stride - arguments.y.before;
      corner.x = corner.x * arguments.x.stride - arguments.x.before;
      corners_[pass] = input + offset_of(arguments.input, corner);
      tops_[pass] = row < arguments.rows ? corner.y : arguments.input.height;
      lefts_[pass] = corner.x;
    });
    const int column = share.first_column + first_line();
    weights_ = static_cast<const T*>(arguments.weights) + int64_t{column} * arguments.weight_stride +
               batch_offset(arguments, share.batch, arguments.weight_batch_strides);
    columns_left_ = pinned(arguments.output.channels - column);
    // Otherwise the compiler takes these apart, and adds up their terms again in every step.
    unrolled<row_passes>([&](int pass) { asm("" : "+l"(corners_[pass]), "+r"(tops_[pass]), "+r"(lefts_[pass])); });
    asm("" : "+l"(weights_));
  }

  /// Calls `fetch(pass, address, amount)`. The amount is a bool for all or none of the chunk, or where a pixel ends
  /// inside a chunk, a number of bytes. The rest counts as zeros; with none, the address may lie anywhere.
  template <class Fetch>
  ANYSIZE_INLINE void step(int number, Fetch fetch) const {
    const int chunk = first_chunk_ + number * step_chunks;
    uint32_t tap = chunk;
    const int channel = split_off(tap, arguments_.tap_chunks) * chunk_length;
    const uint32_t across = split_off(tap, arguments_.taps_across) * arguments_.x.dilation;
    const uint32_t down = tap * arguments_.y.dilation;
    const Picture& input = arguments_.input;
    // Past the last chunk these may wrap, and nothing is read.
    const int offset =
        down * static_cast<uint32_t>(input.row_stride) + across * static_cast<uint32_t>(input.pixel_stride) + channel;
    const bool exists = chunk < arguments_.chunks;
    const uint32_t height = exists ? input.height : 0;
    const int columns = exists ? columns_left_ : 0;
    const T* weights = weights_ + int64_t{chunk} * chunk_length;
    const auto fetch_all = [&](auto amount) {
      unrolled<row_passes>([&](int pass) {
        const bool is_inside = tops_[pass] + down < height && lefts_[pass] + across < input.width;
        fetch(pass, corners_[pass] + offset, amount(is_inside));
      });
      unrolled<column_passes>([&](int pass) {
        const int line = pass * lines_per_pass;
        fetch(row_passes + pass, weights + int64_t{line} * arguments_.weight_stride, amount(line < columns));
      });
    };
    if (input.channels % chunk_length == 0) return fetch_all([](bool is_read) { return is_read; });
    const int bytes = min(chunk_length, input.channels - channel) * sizeof(T);
    fetch_all([&](bool is_read) { return is_read ? bytes : 0; });
  }

 private:
  const GemmArguments& arguments_;
  int first_chunk_;
  const T* corners_[row_passes];
  int tops_[row_passes];
  int lefts_[row_passes];
  const T* weights_;
  int columns_left_;
};

/// The main loop without asynchronous copies: shared memory holds one step, while the next is on its way to registers.
/// `place(pass)` is where this thread's chunk of a pass goes.
template <class T, const Tile& tile, class Place, class Multiply>
ANYSIZE_INLINE void for_each_step_through_registers(const GemmArguments& arguments, const Share& share, Place place,
                                                    Multiply multiply) {
  const Gather<T, tile> gather(arguments, share);
  uint4 fetched[Gather<T, tile>::passes];
#pragma unroll 1
  for (int step = -1; step < share.steps; ++step) {
    const bool has_next = step + 1 < share.steps;
    if (has_next)
      gather.step(step + 1, [&](int pass, const T* from, auto amount) { fetched[pass] = load_chunk(from, amount); });
    if (step >= 0) multiply();
    __syncthreads();
    if (!has_next) break;
    unrolled<Gather<T, tile>::passes>([&](int pass) { place(pass) = fetched[pass]; });
    __syncthreads();
  }
}

/// Where a line's chunk lies in a stage of the tensor-core kernels. The chunks are permuted by the low bits of the
/// line's number, which is CUTLASS's 128-byte swizzle, so that eight lines are read without a conflict.
ANYSIZE_INLINE int swizzled(int line, int chunk) {
  return line * step_bytes + (chunk ^ line % step_chunks) * chunk_bytes;
}

/// The channels of the output that a pack of one batch's columns are.
ANYSIZE_INLINE Piece piece_of_columns(const GemmArguments& arguments, uint32_t batch, int column) {
  return {.channel = split_off(batch, arguments.inner_batches) * arguments.group_channels + column,
          .count = min(pack_length, arguments.output.channels - column)};
}

ANYSIZE_INLINE Piece in_row(const GemmArguments& arguments, const Piece& columns, int row) {
  const Piece pixel = pixel_of_row(arguments, row);
  return {pixel.image, pixel.y, pixel.x, columns.channel, columns.count};
}

/// `sums` is a slab of the tile in shared memory. From there each thread takes whole packs of one column, so that its
/// stores are wide and it needs one bias.
template <class T, const Tile& tile>
ANYSIZE_INLINE void write_slab(const GemmArguments& arguments, const Share& share, const float* sums, int slab = 0) {
  constexpr int pieces = tile.columns / pack_length;
  constexpr int rows_per_pass = tile.threads / pieces;
  constexpr int slab_rows = tile.rows / tile.slabs;
  constexpr int pass_length = rows_per_pass * (tile.columns + sums_padding);
  const int column = share.first_column + threadIdx.x % pieces * pack_length;
  const int top = share.first_row + slab * slab_rows;
  const int end = min(top + slab_rows, arguments.rows);
  int row = top + threadIdx.x / pieces;
  sums += threadIdx.x / pieces * (tile.columns + sums_padding) + threadIdx.x % pieces * pack_length;
  if (column >= arguments.output.channels) return;

  if (arguments.partial_sums != nullptr) {
    const int64_t pitch = int64_t{arguments.pieces.value} * pack_length;
    float* to = arguments.partial_sums + int64_t{share.part} * arguments.rows * pitch + column;
#pragma unroll 1
    for (; row < end; row += rows_per_pass, sums += pass_length) store_aligned(to + row * pitch, load_aligned(sums));
    return;
  }

  const Epilogue& epilogue = arguments.epilogue;
  const Piece columns = piece_of_columns(arguments, share.batch, column);
  const Pack bias = bias_of(epilogue, columns);
  const int64_t batch = batch_offset(arguments, share.batch, arguments.output_batch_strides);
  const bool is_regular = arguments.has_regular_rows;
  T* const output = static_cast<T*>(arguments.output.start.data) + batch + columns.channel;
  const T* const residual = static_cast<const T*>(epilogue.residual.start.data) + columns.channel;
#pragma unroll 1
  while (row < end) {
    // The residuals of several rows are asked for together, so the thread waits for memory once.
    constexpr int passes_at_once = 4;
    Stored<T> ahead[passes_at_once] = {};
    if (is_regular && has_residual(epilogue)) {
      unrolled<passes_at_once>([&](int i) {
        const int later = row + i * rows_per_pass;
        if (later < end) ahead[i] = Stored<T>::at(residual + later * epilogue.residual.pixel_stride);
      });
    }
#pragma unroll 1
    for (int i = 0; i < passes_at_once && row < end; ++i, row += rows_per_pass, sums += pass_length) {
      const Pack added = is_regular ? ahead[0].widened() : residual_of(epilogue, in_row(arguments, columns, row));
      shift_forward(ahead);
      const Pack result = finish(epilogue, load_aligned(sums), bias, added);
      if (is_regular) {
        store_aligned(output + row * arguments.output.pixel_stride, result);
      } else {
        store(arguments.output, in_row(arguments, columns, row), result, batch);
      }
    }
  }
}

}  // namespace anysize::cuda
