#include "image/codecs/picture_file.h"

#include <algorithm>

#include "base/fail.h"
#include "image/codecs/decoder.h"

namespace anysize::image {

std::string PictureFile::read_start(std::size_t most) {
  std::string content(std::min(most, size()), '\0');
  if (!source().read(0, std::as_writable_bytes(std::span(content)))) fail<Error>("shrank while it was read");
  return content;
}

ByteSource PictureFile::source() {
  const auto read = [this](std::size_t offset, std::span<std::byte> into) {
    try {
      return file_.read(offset, into);
    } catch (...) {
      refusal_ = std::current_exception();
      return false;
    }
  };
  const auto map = [this] {
    std::shared_ptr<const std::byte> mapping;
    not_about_the_file([&] { mapping = file_.map(); });
    return mapping;
  };
  return {size(), read, map};
}

void PictureFile::decoding(const std::function<void()>& work) {
  try {
    work();
  } catch (const UnrelatedError& unrelated) {
    std::rethrow_exception(unrelated.error);
  } catch (const Error& complaint) {
    if (!refusal_) fail<Error>(complaint.cause(), "'{}' {}", file_.path(), complaint.what());
  }
  if (refusal_) std::rethrow_exception(refusal_);
}

}  // namespace anysize::image
