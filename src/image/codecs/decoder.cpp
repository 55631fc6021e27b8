#include "image/codecs/decoder.h"

#include "base/array_views.h"
#include "base/fail.h"
#include "base/text.h"
#include "image/codecs/orientation.h"
#include "image/pixels.h"

namespace anysize::image {

void StreamLimits::expect_memory(std::size_t bytes, std::string_view what, std::string_view remedy) const {
  if (bytes <= memory) return;
  fail<Error>(Cause::memory_limit, "{}, and decoding it needs {}, over the memory limit. Raise the limit, or {}", what,
              describe_bytes(bytes), remedy);
}

Tensor Decoder::decode_whole() {
  const Tensor picture(stored_.dtype, stored_.shape);
  decode(in_memory(picture), [](double /*done*/) {});
  return turned_upright(picture, stored_.orientation);
}

void Decoder::decode_rows(const SlicedArray& to, const std::function<void(void* row)>& decode_row,
                          const Progress& progress, int passes) {
  constexpr int64_t band_samples = 48 << 10;
  const Slabs bands(to.shape, band_samples, /*whole_axes=*/2);
  Tensor memory(to.dtype, bands[0].shape);
  const int64_t steps = passes * bands.count();
  for (int64_t step = 0; step < steps; ++step) {
    const auto [start, shape] = bands[step % bands.count()];
    Tensor band = Tensor::borrow(to.dtype, shape, memory.data());
    if (step >= bands.count()) to.read(start, band);
    for (int64_t y = 0; y < shape[0]; ++y) decode_row(pixels_of(band).at(y, 0));
    to.write(start, band);
    progress(static_cast<double>(step + 1) / static_cast<double>(steps));
  }
}

}  // namespace anysize::image
