#include "cpu/conv/indirect_gemm.h"

#include <cstring>

namespace anysize::cpu {
namespace {

/// Enough to repay fetching the weights, and few enough that their inputs stay in cache.
int64_t pixels_in_a_block(int64_t channels, int64_t taps, bool skips_zeros) {
  // A sparse GEMM does less with each weight.
  const int64_t fewest = skips_zeros ? 144 : 48;
  return round_up(std::clamp<int64_t>(level2_bytes() / 8 / channels, fewest, taps > 49 ? fewest : 192), tile_rows);
}

/// Two at a time, since beside a shallow GEMM even these stores show.
template <class Pointer>
void point_along(Pointer* pointers, int64_t count, float* first, int64_t step) {
  using Pair = std::uintptr_t __attribute__((vector_size(2 * sizeof(void*))));
  const std::uintptr_t bytes = step * sizeof(float);
  Pair pair = Pair{0, bytes} + reinterpret_cast<std::uintptr_t>(first);
#pragma GCC unroll 4
  for (int64_t i = 1; i < count; i += 2, pair += 2 * bytes) std::memcpy(pointers + i - 1, &pair, sizeof(pair));
  if (count % 2 == 1) pointers[count - 1] = first + (count - 1) * step;
}

}  // namespace

IndirectGemm::IndirectGemm(const Machine& machine, const ConvSpec& spec, int64_t depth, bool skips_zeros)
    : ConvolutionLayer(machine, spec, spec.output_channels, spec.groups),
      groups_(spec.groups),
      depth_(depth),
      panels_(simd(), spec.output_channels),
      zeros_(DType::float32, {spec.groups * depth}),
      most_taps_(spec.window.y.kernel * spec.window.x.kernel),
      skips_zeros_(skips_zeros),
      block_(pixels_in_a_block(groups_ * depth, most_taps_, skips_zeros)) {
  for (int64_t group = 0; group < groups_; ++group) {
    for (int64_t index = 0; index < panels_.count(); ++index) {
      const Panel panel = panels_[index];
      strips_.push_back({group * depth_, group * panels_.columns() + panel.first_column,
                         group * panels_.padded_columns() + panel.first_column, panel.columns});
    }
  }
}

IndirectGemm::Workspace IndirectGemm::allocate(ScratchAllocator& allocator) const {
  Workspace space = {{allocator.take<const float*>(most_taps_ * block_), allocator.take<float*>(block_),
                      allocator.take<const float*>(block_)}};
  if (skips_zeros_) space.sparse.emplace(simd(), block_, most_taps_, depth_, allocator);
  return space;
}

int64_t IndirectGemm::row_scratch_bytes(const LayerCall& /*call*/) const {
  ScratchAllocator allocator;
  allocate(allocator);
  return allocator.used();
}

PackedTaps IndirectGemm::pack(const ConvSpec& spec, std::vector<Tap> taps,
                              const std::vector<int64_t>& positions) const {
  Tensor packed(DType::float32, {groups_, panels_.padded_columns(), ssize(positions), spec.input_channels});
  float* to = packed.values<float>().data();
  for (int64_t strip = 0; strip < strips(); ++strip) {
    const Panel panel = panels_[strip % panels_.count()];
    for (const int64_t position : positions) {
      MatrixView matrix = spec.weights;
      matrix.data += strip / panels_.count() * spec.group_stride + position;
      pack_panel(simd(), matrix, spec.input_channels, panel, to);
      to += spec.input_channels * panel.width;
    }
  }
  return {std::move(taps), std::move(packed)};
}

void IndirectGemm::scale_filter(const PackedTaps& filter, const Image& scales, Target to) const {
  const double cycles = static_cast<double>(scales.batch * filter.weights.size()) / 2;
  machine().split(scales.batch * strips(), cycles, [&](Range mine, int /*thread*/) {
    const FlushDenormals flush;
    for (int64_t unit = mine.begin; unit < mine.end; ++unit) {
      const int64_t image = unit / strips();
      const Strip& strip = strips_[unit % strips()];
      const int64_t width = round_up(strip.columns, simd().lanes);
      for (int64_t tap = 0; tap < ssize(filter.taps); ++tap) {
        const int64_t first = (strip.padded_column * ssize(filter.taps) + tap * width) * depth_;
        simd().scale_panel(floats_of(filter.weights) + first, scales.row(image, 0) + strip.first_input,
                           to[image] + first, depth_, width);
      }
    }
  });
}

Layer::Traits IndirectGemm::traits_for(int64_t weight_bytes) const {
  return {.least_pixels = 72,
          .cycles = static_cast<double>(weight_bytes) / static_cast<double>(4 * simd().lanes) + 8,
          .weight_bytes = weight_bytes};
}

Range IndirectGemm::channels_of(Range strips) const {
  const Strip& last = strips_[strips.end - 1];
  return {strips_[strips.begin].first_output, last.first_output + last.columns};
}

Range IndirectGemm::strips_of(const LayerCall& call) const {
  const auto from = [&](int64_t channel) {
    return std::ranges::lower_bound(strips_, channel, {}, &Strip::first_output) - strips_.begin();
  };
  return {from(call.first_channel), from(call.first_channel + call.output.channels)};
}

void IndirectGemm::convolve(const LayerCall& call, const PackedTaps& filter, const Lattice& lattice, Range pixels,
                            Range strips, std::byte* scratch) const {
  Job job = {{&call, 1}, {&lattice, 1}, filter.taps, floats_of(filter.weights)};
  if (call.scaled_weights.data == nullptr) return run_job(job, pixels, strips, scratch);
  pixels.for_each_line(lattice.size(), [&](int64_t image, Range own) {
    const int64_t first = image * lattice.size();
    job.weights = call.scaled_weights[image];
    run_job(job, {first + own.begin, first + own.end}, strips, scratch);
  });
}

// A sparse GEMM needs several panels, and looks for zeros again in each part.
int64_t IndirectGemm::most_strip_parts() const {
  if (!skips_zeros_) return strips();
  const int64_t narrow_parts = strips() / SparseGemm::fewest_panels(simd());
  return std::max(narrow_parts / 3, std::min(narrow_parts, machine().threads()));
}

void IndirectGemm::convolve_all(const LayerCall& call, const PackedTaps& filter, const Lattice& lattice,
                                std::byte* scratch) const {
  const Range pixels = {0, call.output.batch * lattice.size()};
  if (pixels.size() == 0) return;
  const int64_t tiles = ceil_div(pixels.size(), tile_rows);
  const auto weight_bytes = static_cast<int64_t>(filter.weights.bytes());
  const double cycles = traits_for(weight_bytes).cycles * static_cast<double>(tiles * tile_rows);

  // Threads share out whichever is larger, the weights or the picture, and each reads all of the other.
  const bool outweighs = weight_bytes > 4 * pixels.size() * call.input.channels;
  const bool by_strips =
      (outweighs || pixels.size() < 24 * machine().threads()) && machine().is_over(weight_bytes, 128 << 10);
  const int64_t strip_parts = by_strips ? machine().task_count(most_strip_parts(), cycles) : 1;
  const int64_t most_pixel_parts = std::min(tiles, std::max(machine().threads(), pixels.size() / 72));
  const int64_t pixel_parts = by_strips ? machine().even_parts(strip_parts, 1, std::min(tiles, machine().threads()))
                                        : machine().task_count(most_pixel_parts, cycles);
  const int64_t per_thread = row_scratch_bytes(call);
  machine().for_each_flushed(strip_parts * pixel_parts, [&](int64_t task, int thread) {
    convolve(call, filter, lattice, pixels.part(task % pixel_parts, pixel_parts, tile_rows),
             Range{0, strips()}.part(task / pixel_parts, strip_parts), scratch + thread * per_thread);
  });
}

void IndirectGemm::convolve_together(std::span<const LayerCall> calls, const PackedTaps& filter,
                                     std::span<const Lattice> lattices, std::byte* scratch) const {
  int64_t pixels = 0;
  for (int64_t i = 0; i < ssize(calls); ++i) pixels += calls[i].output.batch * lattices[i].size();
  const FlushDenormals flush;
  run_job({calls, lattices, filter.taps, floats_of(filter.weights)}, {0, pixels}, {0, strips()}, scratch);
}

void IndirectGemm::run_job(const Job& job, Range pixels, Range strips, std::byte* scratch) const {
  ScratchAllocator allocator(scratch);
  const Workspace space = allocate(allocator);
  const Pointers& pointers = space.pointers;
  const auto lattice_of = [&](const LayerCall& call) -> const Lattice& {
    return job.lattices[&call - job.calls.data()];
  };
  const auto count = [&](const LayerCall& call) { return call.output.batch * lattice_of(call).size(); };
  const int64_t blocks = ceil_div(pixels.size(), block_);
  for (int64_t index = 0; index < blocks; ++index) {
    const Range block = pixels.part(index, blocks, tile_rows);
    for_each_call(job.calls, block, count, [&](const LayerCall& call, Range own, int64_t place) {
      point_at(call, job.taps, lattice_of(call), own, pointers.from(place));
    });
    for (int64_t tap = 0; tap < ssize(job.taps); ++tap) pad_to_tile(pointers.inputs + tap * block_, block.size());
    pad_to_tile(pointers.outputs, block.size());
    if (job.calls[0].side.data != nullptr) pad_to_tile(pointers.residuals, block.size());
    const bool starts_over = index + 1 < blocks || job.calls[0].output.ring != 0;
    multiply_strips(job, space, block.shifted(-pixels.begin), strips,
                    starts_over                   ? strips.begin
                    : strips.end < this->strips() ? strips.end
                                                  : 0);
  }
}

void IndirectGemm::point_at(const LayerCall& call, std::span<const Tap> taps, const Lattice& lattice, Range pixels,
                            Pointers pointers) const {
  const Image& input = call.input;
  const Image& output = call.output;
  const Image& residual = call.side;
  const float* zeros = floats_of(zeros_);
  int64_t column = pixels.begin % lattice.x.count;
  int64_t row = pixels.begin / lattice.x.count % lattice.y.count;
  int64_t image = pixels.begin / lattice.x.count / lattice.y.count;
  for (int64_t done = 0, count = 0; done < pixels.size(); done += count, column = 0) {
    count = std::min(lattice.x.count - column, pixels.size() - done);
    const int64_t y = lattice.y.first_output + row * lattice.y.output_step;
    const int64_t x = lattice.x.first_output + column * lattice.x.output_step;
    point_along(pointers.outputs + done, count, output.pixels(image, y)[x],
                lattice.x.output_step * output.pixel_stride);
    if (residual.data != nullptr) {
      point_along(pointers.residuals + done, count, residual.pixels(image, y)[x],
                  lattice.x.output_step * residual.pixel_stride);
    }

    const float** inputs = pointers.inputs + done;
    const int64_t step = lattice.x.input_step;
    for (const Tap& tap : taps) {
      const int64_t tap_y = lattice.y.first_input + row * lattice.y.input_step + tap.y;
      const int64_t tap_x = lattice.x.first_input + column * step + tap.x;
      Range inside = {0, input.has_row(tap_y) ? count : 0};
      while (inside.size() > 0 && tap_x + inside.begin * step < 0) ++inside.begin;
      while (inside.size() > 0 && tap_x + (inside.end - 1) * step >= input.width) --inside.end;
      std::fill(inputs, inputs + inside.begin, zeros);
      if (inside.size() > 0) {
        point_along(inputs + inside.begin, inside.size(), input.pixels(image, tap_y)[tap_x + inside.begin * step],
                    step * input.pixel_stride);
      }
      std::fill(inputs + inside.end, inputs + count, zeros);
      inputs += block_;
    }
    if (++row == lattice.y.count) {
      row = 0;
      ++image;
    }
  }
}

void IndirectGemm::multiply_strips(const Job& job, const Workspace& space, Range rows, Range strips,
                                   int64_t next) const {
  const LayerCall& call = job.calls[0];
  GemmBlock block = {.inputs = space.pointers.inputs,
                     .tap_stride = block_,
                     .taps = ssize(job.taps),
                     .depth = depth_,
                     .outputs = space.pointers.outputs,
                     .residuals = call.side.data != nullptr ? space.pointers.residuals : nullptr,
                     .epilogue = epilogue(),
                     .rows = rows.size(),
                     .fetches_outputs = call.output.may_be_out_of_cache(),
                     .later_outputs = call.later_outputs.from(rows.begin)};
  const auto weights_of = [&](int64_t strip) {
    return job.weights + strips_[strip].padded_column * block.taps * depth_;
  };
  const auto block_of = [&](Range own) -> const GemmBlock& {
    const Strip& first = strips_[own.begin];
    block.input_offset = first.first_input;
    block.weights = weights_of(own.begin);
    block.bias = bias() + first.padded_column;
    block.output_offset = first.first_output - call.first_channel;
    block.columns = channels_of(own).size();
    block.upcoming = weights_of(own.end < strips.end ? own.end : next);
    return block;
  };
  // Scaled weights are not known to be finite.
  if (space.sparse && call.scaled_weights.data == nullptr && space.sparse->multiply(block_of(strips))) return;
  for (int64_t strip = strips.begin; strip < strips.end; ++strip) multiply(simd(), block_of({strip, strip + 1}));
}

}  // namespace anysize::cpu
