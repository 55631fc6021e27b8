#include <algorithm>
#include <utility>

#include "anysize/picture.h"
#include "image/codecs/formats.h"
#include "image/codecs/orientation.h"
#include "image/codecs/picture_file.h"

namespace anysize {

struct PictureReader::State {
  State(const std::string& path, const Options& options) : file(path) {
    // Under the least, even a file in ordinary tiles might be refused.
    constexpr std::size_t least_memory = 16 << 20;
    constexpr std::size_t default_memory = 1 << 30;
    const image::StreamLimits limits{
        options.memory_limit == 0 ? default_memory : std::max(options.memory_limit, least_memory), options.scratch};
    Tensor whole;
    file.decoding([&] {
      const std::string start = file.read_start(image::file_start_bytes);
      const image::Codec& codec = image::codec_for(start);
      if (codec.open != nullptr) {
        decoder = codec.open(file.source(), limits);
      } else {
        whole = decode_whole(codec, codec.size(bytes_of(start)), limits);
      }
    });
    const image::StoredPicture form = decoder ? decoder->stored() : image::StoredPicture{whole.dtype(), whole.shape()};
    stored = scratch_array(form.dtype, form.shape, options.scratch);
    upright = image::turned_upright(stored, form.orientation);
    if (whole) stored.write({0, 0, 0}, whole);
    is_decoded = !decoder;
  }

  Tensor decode_whole(const image::Codec& codec, image::Size size, const image::StreamLimits& limits) {
    // Four for the picture, and four for the codec's own copy or for the turn.
    constexpr int64_t bytes_per_pixel = 8;
    limits.expect_memory(
        file.size() + size.height * size.width * bytes_per_pixel,
        fmt::format("is a {} picture of {}, which cannot be read in parts", codec.name, image::describe(size)),
        "convert it to TIFF, PNG or JPEG");
    return codec.decode(bytes_of(file.read_start(file.size())));
  }

  void decode(const image::Progress& progress) {
    // It goes, with its memory, however this ends.
    const std::unique_ptr<image::Decoder> used = std::move(decoder);
    const SlicedArray to{
        stored.dtype, stored.shape,
        [&](const Shape& start, Tensor& piece) { image::not_about_the_file([&] { stored.read(start, piece); }); },
        [&](const Shape& start, const Tensor& piece) {
          image::not_about_the_file([&] { stored.write(start, piece); });
        }};
    file.decoding([&] {
      if (!used) fail<Error>("was not decoded to its end. Open it again");
      used->decode(to, [&](double done) {
        if (progress) image::not_about_the_file([&] { progress(done); });
      });
      if (file.was_written()) fail<Error>("was changed while it was read");
    });
    is_decoded = true;
  }

  image::PictureFile file;
  std::unique_ptr<image::Decoder> decoder;
  bool is_decoded = false;
  SlicedArray stored;
  SlicedArray upright;
};

PictureReader::PictureReader(const std::string& path, const Options& options)
    : state_(std::make_shared<State>(path, options)) {}

DType PictureReader::dtype() const { return state_->upright.dtype; }
const Shape& PictureReader::shape() const { return state_->upright.shape; }

SlicedArray PictureReader::decode(const std::function<void(double done)>& progress) {
  if (!state_->is_decoded) state_->decode(progress);
  return state_->upright;
}

}  // namespace anysize
