#include "cuda/gemm.h"

#include <algorithm>
#include <cstdlib>

namespace anysize::cuda {
namespace {

bool has_regular_rows(const GemmArguments& arguments, int64_t images, const Machine& machine) {
  const Picture& output = arguments.output;
  const auto is_regular = [&](const Picture& picture) {
    const int64_t row = output.width * picture.pixel_stride;
    return picture.start.type == element_of(machine.operand_type()) && has_aligned_packs(picture) &&
           (output.height == 1 || picture.row_stride == row) &&
           (images == 1 || picture.image_stride == output.height * row);
  };
  const Picture& residual = arguments.epilogue.residual;
  return is_regular(output) && (residual.start.data == nullptr || is_regular(residual)) &&
         std::ranges::all_of(arguments.output_batch_strides, [](int64_t stride) { return stride % pack_length == 0; });
}

}  // namespace

GemmSize GemmKernel::size_of(const Operands& problem) const {
  const GemmArguments& given = problem.arguments;
  const int64_t chunks =
      int64_t{given.y.count} * given.x.count * ceil_div(given.input.channels, machine_.chunk_length());
  return {narrowed(problem.inner_batches * problem.outer_batches),
          narrowed(problem.images * given.output.height * given.output.width), given.output.channels,
          ceil_div(narrowed(chunks), step_chunks)};
}

Tiling GemmKernel::tiling_for(const GemmSize& size) const {
  return choose_tiling(size, machine_.variants, machine_.card, machine_.memory.switches().splits);
}

GemmGeometry GemmKernel::geometry(const Launch& launch) const {
  const Operands problem = problem_of(launch);
  const GemmArguments& given = problem.arguments;
  const GemmSize size = size_of(problem);
  const Tiling tiling = tiling_for(size);
  const Variant& variant = machine_.variants[tiling.variant];
  return {variant.name,
          {size.batches, tiling.splits, ceil_div(size.rows, variant.tile.rows),
           ceil_div(size.columns, variant.tile.columns)},
          {size.rows, size.columns, int64_t{given.y.count} * given.x.count * given.input.channels}};
}

std::size_t GemmKernel::scratch_bytes(const Launch& launch) const {
  const GemmSize size = size_of(problem_of(launch));
  const int64_t splits = tiling_for(size).splits;
  return splits == 1 ? 0 : splits * size.batches * size.rows * round_up(size.columns, pack_length) * sizeof(float);
}

void GemmKernel::run(const Launch& launch) const {
  const Operands problem = problem_of(launch);
  send(launch, problem, tiling_for(size_of(problem)));
}

void GemmKernel::run(const Launch& launch, const Tiling& tiling) const { send(launch, problem_of(launch), tiling); }

void GemmKernel::send(const Launch& launch, Operands problem, const Tiling& tiling) const {
  const GemmSize size = size_of(problem);
  const Tile& tile = machine_.variants[tiling.variant].tile;
  GemmArguments& arguments = problem.arguments;
  // Along an axis of length 1 the stride may be anything, but a copy's address must be aligned even if it reads
  // nothing.
  Picture& input = arguments.input;
  if (size.rows == int64_t{arguments.output.height} * arguments.output.width) input.image_stride = 0;
  if (input.height == 1) input.row_stride = 0;
  if (input.width == 1) input.pixel_stride = 0;
  if (size.columns == 1) arguments.weight_stride = 0;
  const auto reach = [](const Taps& taps, int64_t stride) {
    return checked_multiply(int64_t{taps.count - 1} * taps.dilation, std::abs(stride));
  };
  narrowed(reach(arguments.y, input.row_stride) + reach(arguments.x, input.pixel_stride) + input.channels);
  arguments.has_regular_rows = has_regular_rows(arguments, problem.images, machine_) ? 1 : 0;
  arguments.stages = machine_.variants[tiling.variant].stages_on(machine_.card);
  arguments.taps_across = divisor_of(arguments.x.count);
  arguments.output_width = divisor_of(arguments.output.width);
  arguments.output_height = divisor_of(arguments.output.height);
  arguments.rows = narrowed(size.rows);
  const int64_t tap_chunks = ceil_div(arguments.input.channels, machine_.chunk_length());
  arguments.tap_chunks = divisor_of(tap_chunks);
  arguments.chunks = narrowed(tap_chunks * arguments.y.count * arguments.x.count);
  arguments.column_tiles = divisor_of(ceil_div(size.columns, tile.columns));
  arguments.row_tiles = divisor_of(ceil_div(size.rows, tile.rows));
  arguments.splits = divisor_of(tiling.splits);
  arguments.split_steps = narrowed(tiling.split_steps);
  arguments.inner_batches = divisor_of(problem.inner_batches);
  if (tiling.splits > 1) {
    arguments.partial_sums = reinterpret_cast<float*>(launch.scratch);
    arguments.pieces = divisor_of(ceil_div(size.columns, pack_length));
    arguments.row_count = divisor_of(size.rows);
    arguments.items = narrowed(size.batches * size.rows * arguments.pieces.value);
  }
  const int64_t blocks = size.batches * tiling.splits * arguments.row_tiles.value * arguments.column_tiles.value;
  queue_of(launch).launch(machine_.variants[tiling.variant].entry, blocks, arguments);
  if (tiling.splits > 1) queue_of(launch).launch(finish_, blocks_for(arguments.items), arguments);
}

}  // namespace anysize::cuda
