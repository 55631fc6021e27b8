#include "image/codecs/tiff_file.h"

#include <array>
#include <cstdio>
#include <new>

#include "image/codecs/codecs.h"

namespace anysize::image {
namespace {

/// Some codecs only warn of lost pixels. The other warnings are of quirks, such as tags that libtiff does not know.
bool warns_of_lost_pixels(std::string_view module, std::string_view format) {
  return module.starts_with("Fax") || module.starts_with("PackBits") || format.starts_with("Improper JPEG strip") ||
         module == "JPEGLib" || module == "LibJpeg";
}

}  // namespace

TIFF* open_tiff_handle(const char* mode, void* client, const TiffCallbacks& callbacks) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), callbacks.error, client);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), callbacks.warning, client);
  const auto close = [](thandle_t) { return 0; };
  return TIFFClientOpenExt("TIFF", mode, client, callbacks.read, callbacks.write, callbacks.seek, close, callbacks.size,
                           callbacks.map, nullptr, options.get());
}

TiffFile::TiffFile(ByteSource source, Bytes mapped) : source_(std::move(source)), mapped_(mapped) {
  const auto size = [](thandle_t file) { return toff_t{static_cast<TiffFile*>(file)->size()}; };
  expect([&] {
    handle_.reset(open_tiff_handle(
        "r", this,
        {.read = read, .seek = seek, .size = size, .map = map, .error = note_error, .warning = note_warning}));
    // libtiff also reports the bad tags that it can do without.
    if (handle_) complaint_.clear();
    return handle_ != nullptr;
  });
}

void TiffFile::expect(const std::function<bool()>& step) {
  ran_out_ = false;
  complaint_.clear();
  const bool succeeded = step();
  if (ran_out_) fail_as_cut_short("TIFF");
  if (!complaint_.empty()) fail<Error>("is a TIFF picture that cannot be decoded: {}", complaint_);
  if (!succeeded) fail<Error>("is a TIFF picture that is damaged");
}

tmsize_t TiffFile::read(thandle_t file, void* to, tmsize_t count) {
  auto& self = *static_cast<TiffFile*>(file);
  const std::span into(static_cast<std::byte*>(to), count);
  if (self.position_ > self.size() || into.size() > self.size() - self.position_ ||
      !self.source_.read(self.position_, into)) {
    self.ran_out_ = true;
    return 0;
  }
  self.position_ += count;
  return count;
}

toff_t TiffFile::seek(thandle_t file, toff_t offset, int whence) {
  auto& self = *static_cast<TiffFile*>(file);
  return self.position_ = offset + (whence == SEEK_CUR ? self.position_ : whence == SEEK_END ? self.size() : 0);
}

int TiffFile::map(thandle_t file, void** start, toff_t* size) {
  const Bytes mapped = static_cast<TiffFile*>(file)->mapped_;
  if (mapped.empty()) return 0;
  *start = const_cast<std::byte*>(mapped.data());
  *size = mapped.size();
  return 1;
}

int TiffFile::note_error(TIFF* /*handle*/, void* file, const char* /*module*/, const char* format, va_list arguments) {
  std::array<char, 200> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  std::string& complaint = static_cast<TiffFile*>(file)->complaint_;
  if (complaint.empty()) complaint = text.data();
  return 1;  // which keeps it off stderr
}

int TiffFile::note_warning(TIFF* handle, void* file, const char* module, const char* format, va_list arguments) {
  const bool matters = module != nullptr && warns_of_lost_pixels(module, format);
  return matters ? note_error(handle, file, module, format, arguments) : 1;
}

}  // namespace anysize::image
