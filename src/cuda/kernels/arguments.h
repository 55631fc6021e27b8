// What the host tells the kernels. Each takes one of these structures, with every size in it as a plain number.
// Both the host's compiler and nvcc read this file.
#pragma once

#include <cstdint>

// Launches are compared as bytes, so the structures have no holes: `unused` fills them.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

namespace anysize::cuda {

using std::int64_t;
using std::uint32_t;

/// Elements in a thread's share of a line: sixteen bytes of float16.
constexpr int pack_length = 8;
/// In a block of any kernel but the GEMMs.
constexpr int block_threads = 256;

/// Most kernels compute in float, and convert as they load and store. Only those of `numbers.cuh` take the types after
/// `u8`, and they take a bool for a `u8`.
enum class Element : int { f32, f16, u8, i32, i64 };

struct Pointer {
  void* data = nullptr;
  Element type = Element::f32;
  int unused = 0;
};

/// Divides a number below 2^31 with one multiplication.
struct Divisor {
  uint32_t value = 1;
  uint32_t multiplier = 1;
  uint32_t shift = 0;
};

enum class Math : int {
  identity,
  // Of one value, with `alpha` and `beta` as the operators have them.
  abs,
  ceil,
  clip,
  elu,
  erf,
  exp,
  floor,
  gelu,
  gelu_tanh,
  hard_sigmoid,
  hard_swish,
  leaky_relu,
  log,
  mish,
  multiply_add,
  negate,
  reciprocal,
  relu,
  round,
  sigmoid,
  softplus,
  sqrt,
  swish,
  tanh,
  // Of two.
  add,
  divide,
  max,
  min,
  multiply,
  prelu,
  subtract,
};

struct Operation {
  Math math = Math::identity;
  float alpha = 0;
  float beta = 0;
};

// Copies and fused elementwise operations.

constexpr int most_loops = 6;

/// A thread takes one pack of the innermost loop, so `counts[0]` is in packs.
struct Loops {
  uint32_t items = 0;
  int depth = 0;
  int64_t line_length = 0;
  Divisor counts[most_loops];
};

struct Strided {
  Pointer start;
  int64_t strides[most_loops] = {};
};

/// `transpose` takes the first two loops in tiles: a block for each item, and `counts` in tiles.
struct CopyArguments {
  static constexpr int tile = 32;

  Loops loops;
  int64_t second_length = 0;
  Strided to;
  Strided from;
};

struct FusedElementwiseArguments {
  static constexpr int most_inputs = 7;
  static constexpr int most_instructions = 16;
  /// A term is an input's number, or `latest`, or `first_kept` plus the number of an instruction that `is_kept`.
  static constexpr int latest = most_inputs;
  static constexpr int first_kept = latest + 1;

  struct Instruction {
    Operation operation;
    int a = 0;
    int b = 0;
    int is_kept = 0;
  };

  Loops loops;
  Strided output;
  Strided inputs[most_inputs];
  int length = 0;
  Instruction instructions[most_instructions];
  int unused = 0;
};

// Masks, indices and other work that must be exact in integers. A thread takes one element.

enum class Exact : int {
  // Of one value.
  cast,
  abs,
  cos,
  is_inf,
  is_nan,
  logical_not,
  negate,
  sin,
  truth,
  // Of two.
  add,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  divide,
  equal,
  fmod,
  greater,
  greater_equal,
  less,
  less_equal,
  max,
  min,
  mod,
  multiply,
  subtract,
  // Of two, and a condition that follows them.
  where,
};

/// It computes in float if its first input is one, and otherwise in int64.
struct ExactArguments {
  Loops loops;
  Strided output;
  Strided inputs[3];
  Exact function = Exact::cast;
  /// For `is_inf`.
  int finds_negative = 0;
  int finds_positive = 0;
  int unused = 0;
};

/// The first two numbers serve integers, and the other two floats.
struct RangeArguments {
  Pointer output;
  int64_t count = 0;
  int64_t start = 0;
  int64_t step = 0;
  float real_start = 0;
  float real_step = 0;
};

/// Written by the first thread to meet an index that is out of range.
struct FailedCheck {
  int has_failed = 0;
  int check = 0;
  int64_t index = 0;
  int64_t length = 0;
};

/// Moves each element of `listed` from or to a place in `indexed`, which `depth` indices choose.
struct IndexArguments {
  /// A scatter takes three launches, so that of several updates of one place the last wins, as on the host.
  enum class Task : int { gather, clear_claims, claim, scatter };
  static constexpr int most_indices = 6;

  Loops loops;
  Strided listed;
  Strided indexed;
  Strided indices;
  /// From one index of an element to its next.
  int64_t index_stride = 0;
  int64_t lengths[most_indices] = {};
  int64_t strides[most_indices] = {};
  int depth = 0;
  Task task = Task::gather;
  /// For each element of `indexed`, the last item that writes it.
  int* claims = nullptr;
  /// Null where a rule has tested the indices.
  FailedCheck* failed_check = nullptr;
  int check = 0;
  int unused = 0;
};

// Work along the middle axis of [outer, along, inner].

/// ArgMax, ArgMin, TopK and the reductions of integers. The outputs are dense.
struct RankingArguments {
  enum class Result : int { place, extreme, sum };

  Pointer input;
  int64_t strides[3] = {};
  Pointer values;
  Pointer places;
  Divisor inner;
  uint32_t lines = 0;
  int along = 0;
  int largest = 0;

  // `search`, in which `2^member_bits` threads of a warp share a line.
  int member_bits = 0;
  int last_of_equals = 0;
  Result result = Result::place;

  // `top_k`, in which a block takes a line. It sorts the `kept` best, in a power of two of `slots` of its own.
  int k = 0;
  int kept = 0;
  int slots = 0;
  std::uint64_t* keys = nullptr;
};

/// A block takes `2^column_bits` neighbours along `inner`, spreads `2^member_bits` threads along the reduction axis
/// of each, and spends the rest of its threads along `outer`.
struct ReductionArguments {
  /// In each thread of the kernels that read a line only once.
  static constexpr int held_packs = 4;

  enum class Reduction : int { sum, sum_of_squares, max, min };

  Pointer input;
  int64_t strides[3] = {};
  Pointer output;
  int64_t outer = 0;
  int64_t along = 0;
  int64_t inner = 0;
  int column_bits = 0;
  int member_bits = 0;
  Divisor column_blocks;

  // A reduction gives [outer, chunks, inner].
  Divisor chunks;
  int64_t chunk_length = 0;
  Reduction reduction = Reduction::sum;
  float factor = 1;

  // A layer norm.
  Pointer scale;
  Pointer shift;
  float epsilon = 0;
  int centres = 0;
};

// Work on pictures.

struct Picture {
  Pointer start;
  int64_t image_stride = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  int64_t channel_stride = 0;
  int height = 0;
  int width = 0;
  int channels = 0;
  int unused = 0;
};

/// Tap `k` of output `o` reads `o * stride + k * dilation - before`.
struct Taps {
  int count = 1;
  int stride = 1;
  int dilation = 1;
  int before = 0;
  int after = 0;
};

/// scale * activation(sum + bias + residual) + shift, or with the residual added last.
struct Epilogue {
  const float* bias = nullptr;
  Picture residual;
  int adds_residual_last = 0;
  Operation activation;
  float scale = 1;
  float shift = 0;
};

/// A thread takes one of the `pieces` of an output pixel's channels.
struct Pixels {
  uint32_t items = 0;
  Divisor pieces;
  Divisor width;
  Divisor height;
};

struct WindowArguments {
  /// The neighbours in a row that a thread of `depthwise_strips` computes. Its `pixels` count strips.
  static constexpr int strip_length = 4;
  static constexpr int strip_threads = 128;

  Pixels pixels;
  Picture input;
  Picture output;
  Taps y;
  Taps x;

  // A convolution. Its weights are [tap, input within the group, piece, pack].
  const float* weights = nullptr;
  Epilogue epilogue;
  Divisor pieces_per_group;
  int group_inputs = 0;
  int group_outputs = 0;

  // A pool.
  int averages = 0;
  int counts_pads = 0;

  /// Whether the input's channels are whole aligned packs.
  int has_aligned_packs = 0;
};

/// `count` indices and weights for each output position.
struct Samples {
  const int* indices = nullptr;
  const float* weights = nullptr;
  int count = 0;
  int unused = 0;
};

struct ResizeArguments {
  Pixels pixels;
  Picture input;
  Picture output;
  Samples rows;
  Samples columns;
  /// Then a piece is one channel, and neighbouring threads take neighbours in a row.
  int is_planar = 0;
  /// Whether the input's channels are whole aligned packs.
  int has_aligned_packs = 0;
};

struct GridSampleArguments {
  /// As `Beyond`.
  enum class Outside : int { zeros, border, mirror, mirror_edge };

  Pixels pixels;
  Picture input;
  Picture output;
  /// Its two channels are x and y.
  Picture grid;
  /// Along each axis: 1, 2 or 4 for nearest, linear and cubic.
  int taps = 0;
  Outside outside = Outside::zeros;
  int aligns_corners = 0;
  int unused = 0;
};

// Fitting pictures of bytes, which are dense and have their channels last. A thread takes one sample of the result.

/// Of one axis of a canvas: `count` positions from `start` on are covered, each by `width` neighbouring source pixels.
struct Filter {
  const int* first = nullptr;
  const float* weights = nullptr;
  int width = 0;
  int start = 0;
  int count = 0;
  int unused = 0;
};

struct FitArguments {
  /// Of the result, with a channel for each piece.
  Pixels pixels;
  Picture input;
  Picture output;

  // `resample_bytes`
  Filter rows;
  Filter columns;
  int fill = 0;

  // `convert_bytes`: grey from colour if there is no table, and otherwise the result for each channel and byte.
  int swaps_red_and_blue = 0;
  const float* table = nullptr;
};

// Attention. A block takes `block_queries` queries of one head, and meets their keys a block at a time.

struct Matrices {
  static constexpr int most_batch_axes = 4;

  Pointer start;
  int64_t batch_strides[most_batch_axes] = {};
  int64_t row_stride = 0;
};

struct AttentionArguments {
  static constexpr int threads = 128;
  static constexpr int block_queries = 64;
  static constexpr int most_masks = 3;
  /// On the tensor cores, and on the ordinary ones.
  static constexpr int half_block_keys = 64;
  static constexpr int float_block_keys = 32;

  /// All have a contiguous row for each token. Those of the first three are in chunks, and the masks are float32.
  Matrices queries;
  Matrices keys;
  Matrices values;
  Matrices output;
  Matrices masks[most_masks];
  Divisor query_blocks;
  /// The innermost first.
  Divisor batches[Matrices::most_batch_axes];
  int mask_count = 0;
  int query_count = 0;
  int key_count = 0;
  int depth = 0;
  int channels = 0;
  float scale = 1;
  int zeroes_nan_weights = 0;
};

// Convolutions and MatMuls, as one implicit GEMM: a row (M) for each output pixel, a column (N) for each output
// channel, and a depth (K) that runs over the taps and the input channels of each.

/// Operands move in aligned chunks, and a step of the depth is a line of them.
constexpr int chunk_bytes = 16;
constexpr int step_chunks = 8;
constexpr int step_bytes = step_chunks * chunk_bytes;

/// The part of a GEMM that one block computes.
struct Tile {
  int rows;
  int columns;
  int threads;
  /// Steps in shared memory at once, at most.
  int stages;
  /// The kernel is held to so few registers that this many blocks fit a multiprocessor.
  int blocks;
  /// The sums leave in this many slabs of rows, one after another.
  int slabs = 1;
};

// The sums pass through shared memory on their way out, in rows this much longer, which spreads them over the banks.
constexpr int sums_padding = 8;

constexpr Tile plain_128x64 = {128, 64, 256, 1, 1};
constexpr Tile plain_64x32 = {64, 32, 64, 1, 4};
constexpr Tile turing_128x128 = {128, 128, 256, 1, 1, 2};
constexpr Tile turing_64x64 = {64, 64, 128, 1, 3};
constexpr Tile ampere_128x128 = {128, 128, 128, 3, 2};
constexpr Tile ampere_128x64 = {128, 64, 128, 3, 3};
constexpr Tile ampere_128x32 = {128, 32, 128, 3, 3};
constexpr Tile ampere_64x64 = {64, 64, 128, 4, 3};
constexpr Tile hopper_128x256 = {128, 256, 256, 4, 1};
constexpr Tile hopper_128x128 = {128, 128, 256, 3, 2};

struct GemmArguments {
  /// Its channels are those of one group. They are adjacent, and its other strides are whole chunks. The taps of one
  /// window lie within 2^31 elements.
  Picture input;
  Picture output;
  Taps y;
  Taps x;
  Divisor taps_across;
  Divisor output_width;
  Divisor output_height;
  int rows = 0;

  /// For each column, the chunks of each tap in turn.
  const void* weights = nullptr;
  int weight_stride = 0;
  Divisor tap_chunks;
  int chunks = 0;
  /// Whether the output and any residual have the operands' type, whole aligned packs, and rows a `pixel_stride` apart.
  int has_regular_rows = 0;
  Epilogue epilogue;

  /// Blocks are numbered by batch, split, row tile and column tile, the last fastest.
  Divisor column_tiles;
  Divisor row_tiles;
  Divisor splits;
  int split_steps = 0;
  /// With several splits, the sums go here as [batch, split, row, piece, pack], and `finish_gemm` adds them up.
  float* partial_sums = nullptr;
  Divisor pieces;
  Divisor row_count;
  uint32_t items = 0;

  /// Batches have two axes, the inner one first. A convolution's groups are the inner one.
  Divisor inner_batches;
  int64_t input_batch_strides[2] = {};
  int64_t weight_batch_strides[2] = {};
  int64_t output_batch_strides[2] = {};
  int group_channels = 0;
  /// Of Ampere's ring, from 2 to the tile's own.
  int stages = 0;
};

}  // namespace anysize::cuda

#pragma GCC diagnostic pop
