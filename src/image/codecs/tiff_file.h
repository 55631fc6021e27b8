// An open TIFF file: libtiff's handle, with its input and its complaints in our hands.
#pragma once

#include <tiffio.h>

#include <functional>
#include <memory>
#include <string>

#include "image/codecs/byte_source.h"

namespace anysize::image {

/// What libtiff calls, with the client's pointer, in place of the system and of stderr.
struct TiffCallbacks {
  static tmsize_t refuse(thandle_t /*client*/, void* /*data*/, tmsize_t /*count*/) { return -1; }

  TIFFReadWriteProc read = refuse;
  TIFFReadWriteProc write = refuse;
  TIFFSeekProc seek = nullptr;
  TIFFSizeProc size = nullptr;
  TIFFMapFileProc map = nullptr;
  TIFFErrorHandlerExtR error = nullptr;
  TIFFErrorHandlerExtR warning = nullptr;
};

/// Null on failure.
TIFF* open_tiff_handle(const char* mode, void* client, const TiffCallbacks& callbacks);

/// For one thread at a time. It starts at the first page.
class TiffFile {
 public:
  /// libtiff reads all of a strip's bytes before it decodes a row, unless it is given the same file `mapped`.
  explicit TiffFile(ByteSource source, Bytes mapped = {});
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* handle() const { return handle_.get(); }
  std::size_t size() const { return source_.size; }

  /// A tag of the current page, or its default, or else 0. `T` must be the type that libtiff gives that tag.
  template <class T>
  T tag(std::uint32_t number) const {
    T value{};
    TIFFGetFieldDefaulted(handle(), number, &value);
    return value;
  }

  /// Throws an Error that gives the cause if `step` returns false, or if libtiff made up pixels to finish it.
  void expect(const std::function<bool()>& step);

 private:
  static tmsize_t read(thandle_t file, void* to, tmsize_t count);
  static toff_t seek(thandle_t file, toff_t offset, int whence);
  static int map(thandle_t file, void** start, toff_t* size);
  static int note_error(TIFF* handle, void* file, const char* module, const char* format, va_list arguments);
  static int note_warning(TIFF* handle, void* file, const char* module, const char* format, va_list arguments);

  ByteSource source_;
  Bytes mapped_;
  std::size_t position_ = 0;
  bool ran_out_ = false;
  /// The first since `expect` began.
  std::string complaint_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> handle_{nullptr, TIFFClose};
};

}  // namespace anysize::image
