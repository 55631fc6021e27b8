#include "cpu/conv/layer.h"

namespace anysize::cpu {

Image Image::of(const Array& nchw) {
  const auto [data, dtype, shape, strides] = nchw;
  if (shape.empty()) return {};
  return {nchw.as<float>(), shape[0], shape[1], shape[2], shape[3], strides[0], strides[1], strides[2], strides[3]};
}

Range narrow_to(Range columns, const Layer::Traits& traits, LayerCall& call) {
  // A side input that is one pixel wide serves all columns.
  if (call.side.width == call.output.width) call.side = call.side.strip(columns);
  call.output = call.output.strip(columns);
  if (!traits.can_follow) {
    call.first_column = columns.begin;
    return {0, call.input.width};
  }
  const auto& [window, zoom, multiple] = traits.columns;
  const Range wanted = {floor_div(columns.begin * window.stride - call.pads.left, zoom),
                        ceil_div((columns.end - 1) * window.stride + window.extent() - call.pads.left, zoom)};
  const Range read = {std::clamp<int64_t>(wanted.begin, 0, call.input.width),
                      std::clamp<int64_t>(wanted.end, 0, call.input.width)};
  call.input = call.input.strip(read);
  call.pads.left = std::clamp<int64_t>(read.begin - wanted.begin, 0, wanted.size());
  call.pads.right = std::min(std::max<int64_t>(wanted.end - read.end, 0), call.pads.right);
  return read;
}

void Layer::sum_rows(const Image& output, int64_t image, Range rows, Target sums) const {
  for (int64_t y = rows.begin; y < rows.end; ++y)
    simd_.reduce_columns(Reduction::sum, output.read(image, y), 1, sums[y], output.width, output.channels);
}

void Layer::run_and_sum_rows(const LayerCall& call, int64_t image, Range rows, Target sums, std::byte* scratch) const {
  run_rows(call, image, rows, scratch);
  sum_rows(call.output, image, rows, sums);
}

void Layer::run(const LayerCall& call, std::byte* scratch) const {
  const Image& output = call.output;
  const Traits own = traits();
  const int64_t bands = ceil_div(output.height, own.rows.multiple);
  const int64_t lines = output.batch * bands;
  const int64_t most_strips = std::max<int64_t>(output.width / std::max(narrowest_strip, own.columns.multiple), 1);
  const double cycles = own.cycles * static_cast<double>(output.pixel_count());
  const int64_t tasks = machine_.task_count(lines * most_strips, cycles);
  const int64_t strips = std::min(ceil_div(2 * tasks, lines), tasks > 1 ? most_strips : 1);
  const int64_t per_thread = row_scratch_bytes(call);
  machine_.for_each_flushed(tasks, [&](int64_t task, int thread) {
    Range{0, strips * lines}.part(task, tasks).for_each_line(bands, [&](int64_t line, Range mine) {
      LayerCall strip = call;
      if (strips > 1) narrow_to(Range{0, output.width}.part(line % strips, strips, own.columns.multiple), own, strip);
      const Range rows = {mine.begin * own.rows.multiple, std::min(mine.end * own.rows.multiple, output.height)};
      run_rows(strip, line / strips, rows, scratch + thread * per_thread);
    });
  });
}

}  // namespace anysize::cpu
