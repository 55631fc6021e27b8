#include "cpu/conv/channel_totals.h"

#include <limits>

namespace anysize::cpu {

Target ChannelTotals::allocate_row_sums(const Image& picture, ScratchAllocator& allocator) {
  return {allocator.take<float>(checked_multiply(picture.batch * picture.height, picture.channels)), picture.channels};
}

void ChannelTotals::sum_all_rows(const Layer& layer, const Image& picture, Target row_sums) const {
  if (picture.pixel_count() == 0) return;
  const double cycles = static_cast<double>(picture.pixel_count() * picture.channels) / 6;
  // Flushed as a chain's own loop is, for the same bits.
  const int64_t tasks = machine_.task_count(picture.batch * picture.height, cycles);
  machine_.for_each_flushed(tasks, [&](int64_t task, int /*thread*/) {
    const Range mine = Range{0, picture.batch * picture.height}.part(task, tasks);
    std::fill(row_sums[mine.begin], row_sums[mine.end], 0.0F);
    mine.for_each_line(picture.height, [&](int64_t image, Range rows) {
      layer.sum_rows(picture, image, rows, row_sums.from(image * picture.height));
    });
  });
}

void ChannelTotals::finish(const Image& picture, Target row_sums, float* totals) const {
  const int64_t pixels = picture.height * picture.width;
  for (int64_t image = 0; image < picture.batch; ++image, totals += picture.channels) {
    if (pixels == 0) {
      std::fill_n(totals, picture.channels, averages_ ? std::numeric_limits<float>::quiet_NaN() : 0);
      continue;
    }
    machine_.simd.reduce_columns(Reduction::sum, {row_sums[image * picture.height], row_sums.stride},
                                 averages_ ? 1 / static_cast<float>(pixels) : 1, totals, picture.height,
                                 picture.channels);
  }
}

}  // namespace anysize::cpu
