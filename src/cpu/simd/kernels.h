// The vector kernels of one instruction set, as a table of plain functions.
//
// This folder is compiled once for each instruction set, and holds nothing but inner loops. Blocking, threading and
// geometry live one folder up and are compiled once. No kernel reads or writes past the lengths that it is given.
#pragma once

#include <cstdint>

#include "cpu/simd/int8_kernels.h"
#include "lower/recipes/reduction.h"

namespace anysize {
enum class Function : std::uint8_t;
}

namespace anysize::cpu {

using std::int64_t;

/// `rows` lines of `columns` adjacent elements.
template <class Element>
struct Lines {
  Element* data = nullptr;
  int64_t stride = 0;

  Element* operator[](int64_t row) const { return data + row * stride; }
  /// Lines without data stay so.
  Lines from(int64_t row) const { return data != nullptr ? Lines{(*this)[row], stride} : *this; }
};
using Source = Lines<const float>;
using Target = Lines<float>;

/// Rows of a GEMM's result that are in registers at once.
inline constexpr int64_t tile_rows = 6;

/// What is applied to a sum while it is still in a register: scale * activation(sum + residual) + shift.
struct Epilogue {
  /// The commonest activations have code of their own. The others are `function`.
  enum class Kind { identity, clamp, leaky, prelu, hard_swish, swish, gelu, function };
  Kind kind = Kind::identity;
  Function function{};
  /// The function's own parameters: for `clamp` the bounds, and for `leaky` a slope from 0 to 1.
  float alpha = 0;
  float beta = 0;
  /// For `prelu`: how far each channel's slope lies behind its bias.
  int64_t slopes_after_bias = 0;
  bool is_scaled = false;
  float scale = 1;
  float shift = 0;
  /// Whether the residual is added after all the rest instead.
  bool adds_residual_last = false;
};

/// output = epilogue(start + sum over taps and depth of input * weights), for one panel of columns.
///
/// Rows are given by pointer, so one kernel serves every convolution and layout with no copy of its input. Each list
/// is padded to whole tiles by repeating its last row.
struct GemmBlock {
  /// [tap][row], with `tap_stride` pointers from one tap to the next.
  const float* const* inputs = nullptr;
  int64_t tap_stride = 0;
  int64_t input_offset = 0;
  int64_t taps = 1;
  int64_t depth = 0;
  /// [tap][depth][columns, rounded up to whole vectors]
  const float* weights = nullptr;

  float* const* outputs = nullptr;
  /// Optional, as are the next two.
  const float* const* residuals = nullptr;
  /// The start of each sum, padded like `weights`.
  const float* bias = nullptr;
  const Epilogue* epilogue = nullptr;
  /// Whether the sums start from the output instead.
  bool accumulate = false;
  /// For `outputs` and `residuals`.
  int64_t output_offset = 0;

  int64_t rows = 0;
  int64_t columns = 0;
  /// The weights of the next call, to be fetched from memory during this one.
  const float* upcoming = nullptr;
  /// Whether the outputs and residuals may be out of cache.
  bool fetches_outputs = false;
  /// Where it has data, a line for each row that another kernel is about to write, from `output_offset` on.
  Target later_outputs;
};

/// In vectors. A sparse GEMM's tile is one row of whole panels.
inline constexpr int widest_sparse_tile = 12;
inline constexpr int narrowest_sparse_tile = 6;

/// Steps of the depth whose weights stay in the first-level cache, and for which a mask has bits.
constexpr int64_t sparse_slice_depth(int64_t lanes) { return lanes < 16 ? 64 : 32; }

/// Adds a slice of the depth to the sums of each row, for a few panels.
struct SparseSlice {
  const float* const* inputs = nullptr;
  int64_t input_offset = 0;
  /// In whole vectors.
  int64_t depth = 0;
  /// For each row, a bit for each input that is not zero. The first panels write them, and the others read them.
  std::uint64_t* masks = nullptr;
  bool writes_masks = false;
  int64_t rows = 0;

  const float* weights = nullptr;
  int64_t panel_stride = 0;
  int64_t panels = 0;
  /// From the weights to those of the next call, which are fetched during this one.
  int64_t upcoming = 0;

  /// A tile for each row, which is kept here from one slice to the next. The first starts from the bias instead.
  float* partial_sums = nullptr;
  bool is_first = false;
  const float* bias = nullptr;

  /// Null for all but the last slice. These four are as in a `GemmBlock`.
  float* const* outputs = nullptr;
  const float* const* residuals = nullptr;
  const Epilogue* epilogue = nullptr;
  int64_t output_offset = 0;
};

inline constexpr int64_t strassen_products = 7;

/// What turns a pixel's sums into its outputs.
struct StrassenPixel {
  /// What its channels were divided by.
  float scale;
  /// By panel, as inner_product.h explains.
  float excess[2];
};

/// The way of a tile of pairs of pixels into the left operands of Strassen's products.
struct StrassenInput {
  /// [tap][pair][2], with `tap_stride` pointers from one tap to the next.
  const float* const* pixels = nullptr;
  int64_t tap_stride = 0;
  int64_t taps = 1;
  /// For one tap, in whole pairs of vectors. There are as many zeros.
  int64_t channels = 0;
  const float* zeros = nullptr;
  /// What each tap's channels are multiplied by.
  const float* channel_scales = nullptr;
  StrassenPixel* factors = nullptr;
  /// [operand][vector of the depth][pair][lane]
  float* operands = nullptr;
};

/// output = epilogue(start + pixel's scale * column's scale * input * weights), for two panels of whole vectors.
struct StrassenBlock {
  /// Of whole tiles, one after another.
  const float* operands = nullptr;
  const StrassenPixel* factors = nullptr;
  int64_t pairs = 0;
  /// Of an operand, which has half of the channels.
  int64_t depth = 0;
  /// [B11, T2, B22, B21][depth][panel's width], as strassen.h names them.
  const float* weights = nullptr;
  const float* upcoming = nullptr;

  /// [pair][2], both from `output_offset` on.
  float* const* outputs = nullptr;
  const float* const* residuals = nullptr;
  int64_t output_offset = 0;
  int64_t columns = 0;
  const float* column_scales = nullptr;
  /// [pixel of a pair][column]
  const float* column_excess = nullptr;
  const float* bias = nullptr;
  /// Whether the sums start from the output instead.
  bool accumulate = false;
  const Epilogue* epilogue = nullptr;
  /// These two are as in a `GemmBlock`, with a row for each pixel.
  bool fetches_outputs = false;
  Target later_outputs;
  /// Room for three more quarters of the weights.
  float* differences = nullptr;
  /// Inputs of the next block, with twice `depth` channels. Each product fetches one of them.
  const float* const* upcoming_pixels = nullptr;
  int64_t upcoming_pixel_count = 0;
};

struct StrassenKernels {
  /// Whether they take Winograd's inner product too.
  bool uses_adders = false;
  int64_t tile_pairs = 0;
  void (*input)(const StrassenInput& tile) = nullptr;
  void (*multiply)(const StrassenBlock& block) = nullptr;
};

/// One tile's way into the Winograd domain: `to[position * stride + channel]`, in whole vectors. Positions count
/// down each column in turn.
struct WinogradInput {
  /// Row by row, with a row of zeros for each pixel in the padding.
  const float* const* pixels = nullptr;
  int64_t channels = 0;
  float* to = nullptr;
  int64_t stride = 0;
  /// From a pixel to the same one of a tile to come, which is fetched meanwhile.
  int64_t ahead = 0;
};

/// One tile's way back, for some of the channels.
struct WinogradOutput {
  const float* from = nullptr;
  int64_t stride = 0;
  /// `from` starts at this one, and the others at 0.
  int64_t first_channel = 0;
  int64_t channels = 0;
  /// Padded to whole vectors, as is `from`.
  const float* bias = nullptr;
  /// Row by row; null for a pixel past the edge.
  float* const* pixels = nullptr;
  const float* const* residuals = nullptr;
  const Epilogue* epilogue = nullptr;
};

/// Adjacent taps of a depthwise kernel, all reading one input row. Output o reads columns `o * stride + tap`.
struct TapRun {
  /// Column c lies at `row + offset + c * column_step`, for c from `first` up to `end`. The rest is padding.
  const float* row = nullptr;
  int64_t offset = 0;
  int64_t first = 0;
  int64_t end = 0;
  /// [tap][lane], for the first vector of channels.
  const float* weights = nullptr;
};

/// In a row that is unrolled, the last vector of channels overlaps the one before it, rather than needing a mask.
struct DepthwiseRow {
  const TapRun* runs = nullptr;
  int64_t run_count = 0;
  /// Taps in each run, and the stride: 1 and 1, or a pair that `has_unrolled_depthwise` allows.
  int64_t run_length = 1;
  int64_t stride = 1;
  int64_t column_step = 0;
  int64_t channels = 0;
  /// From one vector's weights to the next one's.
  int64_t weights_stride = 0;
  const float* bias = nullptr;

  int64_t width = 0;
  float* output = nullptr;
  int64_t output_step = 0;
  const float* residual = nullptr;
  int64_t residual_step = 0;
  const Epilogue* epilogue = nullptr;
  /// From an output to the same one of a row to come, which is fetched meanwhile. 0 where they are in cache.
  int64_t ahead = 0;
  /// Optional. The outputs are added to these, with the same bits as by `Kernels::add_in_turn`.
  float* totals = nullptr;
};

constexpr bool has_unrolled_depthwise(int64_t taps, int64_t stride) {
  return ((taps == 3 || taps == 5) && stride <= 2) || (taps == 7 && stride == 1);
}

/// How a window is placed along one row.
struct RowWindow {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
};

struct PoolRow {
  /// The input rows under the window that are not padding.
  const float* const* rows = nullptr;
  int64_t row_count = 0;
  int64_t input_width = 0;
  int64_t input_step = 0;
  RowWindow window;
  int64_t channels = 0;
  /// For an average, what each output's sum is multiplied by. Null for a maximum.
  const float* scales = nullptr;

  int64_t width = 0;
  float* output = nullptr;
  int64_t output_step = 0;
};

/// Resampling along a row: output o is the sum over t of `weights[t * pitch + o]` times input `indices[t * pitch + o]`.
/// The pitch is `length` rounded up to whole vectors, with the last entry repeated. Null weights mean one tap, copied.
struct RowSampling {
  const std::int32_t* indices = nullptr;
  const float* weights = nullptr;
  int64_t taps = 1;
  int64_t length = 0;
  int64_t pitch = 0;
  int64_t input_length = 0;
};

/// One step of attention's running softmax. Each column belongs to one query, and rows are `width` floats apart.
struct RunningSoftmax {
  /// Added to the scores. Its queries are adjacent, or else all alike.
  struct Mask {
    const float* data = nullptr;
    int64_t key_stride = 0;
    bool varies_by_query = true;
  };

  /// A row for each key of this step. They become the weights, relative to the new peaks.
  float* scores = nullptr;
  int64_t keys = 0;
  int64_t queries = 0;
  /// `queries`, rounded up to whole vectors.
  int64_t width = 0;
  const Mask* masks = nullptr;
  int64_t mask_count = 0;

  /// The largest score, or one a little below it, and the sum of the weights, over all steps so far.
  float* peaks = nullptr;
  float* sums = nullptr;
  /// The weighted sums of the earlier steps, which are rescaled to the new peaks.
  float* results = nullptr;
  int64_t result_rows = 0;

  /// Rows of that length for the steps to come, which `add_values` fetches a few at a time.
  const float* const* upcoming_rows = nullptr;
  int64_t upcoming_row_count = 0;
};

struct Kernels {
  int64_t lanes = 0;
  /// The most columns that `gemm` takes.
  int64_t panel_width = 0;

  void (*gemm)(const GemmBlock& block) = nullptr;
  /// Multiplies each row of a packed panel by its own number.
  void (*scale_panel)(const float* weights, const float* scales, float* to, int64_t depth, int64_t width) = nullptr;
  /// Among whole vectors.
  int64_t (*count_zeros)(const float* input, int64_t length) = nullptr;
  void (*sparse_gemm)(const SparseSlice& slice) = nullptr;
  StrassenKernels strassen;
  /// What a processor that has them puts in its place.
  StrassenKernels strassen_for_spare_adders;

  /// For F(2x2, 3x3), then F(4x4, 3x3).
  void (*winograd_input[2])(const WinogradInput& tile) = {};
  void (*winograd_output[2])(const WinogradOutput& tile) = {};

  void (*depthwise)(const DepthwiseRow& row) = nullptr;
  /// Adds one row after another to `totals`.
  void (*add_in_turn)(Source from, float* totals, int64_t rows, int64_t columns) = nullptr;
  void (*pool)(const PoolRow& row) = nullptr;

  /// `to` may be an input. They have the functions that a FusedElementwise may hold.
  void (*unary)(Function function, float alpha, float beta, const float* x, float* to, int64_t count) = nullptr;
  void (*binary_rows)(Function function, Source a, Source b, Target to, int64_t rows, int64_t columns) = nullptr;
  void (*multiply_add)(const float* x, float scale, float shift, float* to, int64_t count) = nullptr;
  /// In these two, `to` is not the input.
  void (*sines)(const float* x, float* to, int64_t count) = nullptr;
  void (*cosines)(const float* x, float* to, int64_t count) = nullptr;

  /// The weighted sum of any number of dense rows, written as `pieces` lines of `length`.
  void (*blend_rows)(const float* const* rows, const float* weights, int64_t taps, Target to, int64_t pieces,
                     int64_t length) = nullptr;
  /// The same for two rows and one line, which goes straight to memory. Other threads see it after `flush_streams`.
  void (*stream_blend)(const float* const* rows, const float* weights, float* to, int64_t length) = nullptr;
  void (*flush_streams)() = nullptr;
  /// For a row of single elements, and for one of pixels with adjacent channels.
  void (*resample_plane)(const RowSampling& sampling, const float* from, float* to) = nullptr;
  void (*resample_pixels)(const RowSampling& sampling, Source from, Target to, int64_t channels) = nullptr;

  /// These two move bits, so they serve every four-byte type. In `copy`, the source's elements are `step` apart.
  void (*copy)(Source from, int64_t step, Target to, int64_t rows, int64_t columns) = nullptr;
  /// to[column][row] = from[row][column]
  void (*transpose)(Source from, Target to, int64_t rows, int64_t columns) = nullptr;

  /// Casts of adjacent elements. Those of float16 are null where the processor has no instruction for them.
  void (*widen_bytes)(const void* from, void* to, int64_t count) = nullptr;
  void (*widen_halves)(const void* from, void* to, int64_t count) = nullptr;
  void (*narrow_to_halves)(const void* from, void* to, int64_t count) = nullptr;

  /// One result for each row, or for each column; multiplied by `scale`.
  void (*reduce_rows)(Reduction kind, Source from, float scale, float* to, int64_t rows, int64_t columns) = nullptr;
  void (*reduce_columns)(Reduction kind, Source from, float scale, float* to, int64_t rows, int64_t columns) = nullptr;
  void (*softmax_rows)(Source from, Target to, int64_t rows, int64_t columns) = nullptr;
  void (*softmax_columns)(Source from, Target to, int64_t rows, int64_t columns) = nullptr;
  void (*running_softmax)(const RunningSoftmax& step) = nullptr;
  /// After that, adds the values to the results, by their weights. They have a row for each key.
  void (*add_values)(const RunningSoftmax& step, Source values) = nullptr;
  /// Brings each row to a mean of 0 (if `centre`) and a variance of 1, then scales and shifts each element.
  void (*normalize)(Source from, bool centre, float epsilon, const float* scales, const float* shifts, Target to,
                    int64_t rows, int64_t columns) = nullptr;

  Int8Kernels bytes;

  void binary(Function function, const float* a, const float* b, float* to, int64_t count) const {
    binary_rows(function, {a}, {b}, {to}, 1, count);
  }
};

}  // namespace anysize::cpu
