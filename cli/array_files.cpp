#include "array_files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/file.h"
#include "errors.h"
#include "npy.h"
#include "zip_archive.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<std::FILE, Releaser<std::fclose>>;

/// One array of an .npz file, read from its start to its end.
class NpzMember {
 public:
  NpzMember(std::shared_ptr<zip_t> archive, const zip_stat_t& entry) : archive_(std::move(archive)) {
    // Deflate, which is all that NumPy uses, cannot do better than this. The size decides what is allocated.
    constexpr zip_uint64_t best_compression = 1032;
    const zip_uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : best_compression;
    if (entry.size / ratio > entry.comp_size)
      fail("it is damaged: {} bytes cannot hold {}", entry.comp_size, entry.size);
    file_.reset(zip_fopen_index(archive_.get(), entry.index, 0));
    if (!file_) fail("{}", zip_strerror(archive_.get()));
    header_ = read_npy_header([&](void* to, size_t count) { read_exactly(to, count); }, entry.size);
  }

  const NpyHeader& header() const { return header_; }
  size_t bytes() const { return bytes_in(header_.dtype, header_.shape); }

  Tensor read_elements() {
    Tensor tensor = read_npy_elements(header_, [&](void* to, size_t count) { read_exactly(to, count); });
    expect_end();
    return tensor;
  }

  void copy_elements(const ScratchFile& to, const Progress& progress) {
    std::vector<std::byte> buffer(std::min<size_t>(bytes(), 1 << 20));
    for (size_t done = 0; done < bytes(); done += buffer.size()) {
      buffer.resize(std::min(buffer.size(), bytes() - done));
      read_exactly(buffer.data(), buffer.size());
      to.write(done, buffer);
      progress(share_of(done, bytes()));
    }
    expect_end();
  }

 private:
  size_t read_some(void* to, size_t count) {
    const zip_int64_t got = zip_fread(file_.get(), to, count);
    if (got < 0) fail("it is damaged: {}", zip_file_strerror(file_.get()));
    return static_cast<size_t>(got);
  }

  void read_exactly(void* to, size_t count) {
    if (read_some(to, count) != count) fail("it is cut short");
  }

  /// libzip compares the checksum only once it is asked for more than there is.
  void expect_end() {
    char past_end = 0;
    if (read_some(&past_end, 1) != 0) fail("it is damaged: it unpacks to more than its stated size");
  }

  std::shared_ptr<zip_t> archive_;
  std::unique_ptr<zip_file_t, Releaser<zip_fclose>> file_;
  NpyHeader header_;
};

template <class Work>
void naming_the_array(const std::string& name, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    fail("array '{}': {}", name, error.what());
  }
}

void for_each_member(const fs::path& path, const std::function<void(const std::string& name, NpzMember)>& use) {
  const std::shared_ptr<zip_t> archive = open_archive(path, ZIP_RDONLY, "the .npz file is damaged or cut short");
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, 0, &entry) != 0) fail("{}", zip_strerror(archive.get()));
    std::string name = entry.name;
    if (name.ends_with(".pkl")) fail("it is a file from torch.save. Save the tensor with numpy.save instead");
    if (name.ends_with(member_suffix)) name.resize(name.size() - member_suffix.size());
    naming_the_array(name, [&] { use(name, NpzMember(archive, entry)); });
  }
}

OpenedArray ready_as_it_is(const SlicedArray& array) {
  return {array.dtype, array.shape, [array](const Progress& /*progress*/) { return array; }};
}

/// An archive cannot be read at any place, so a large member goes to a scratch file.
OpenedArray open_member(const std::string& name, NpzMember member, const std::optional<std::string>& scratch) {
  constexpr size_t largest_held = 64 << 10;
  if (member.bytes() <= largest_held) return ready_as_it_is(in_memory(member.read_elements()));
  const auto copy = std::make_shared<ScratchFile>(scratch, member.bytes());
  const SlicedArray array = slice_npy_elements(
      member.header(), [copy](size_t offset, std::span<std::byte> into) { copy->read(offset, into); });
  const auto packed = std::make_shared<std::optional<NpzMember>>(std::move(member));
  return {array.dtype, array.shape, [=](const Progress& progress) {
            if (*packed) naming_the_array(name, [&] { (*packed)->copy_elements(*copy, progress); });
            packed->reset();
            return array;
          }};
}

/// The file, at its start, if it is a .npy file. Null if it is an .npz file.
File open_if_npy(const fs::path& path) {
  // Opening a pipe would wait for a writer.
  if (std::error_code error; fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    fail("it is not a regular file");
  }
  File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail("{}", std::strerror(errno));

  std::string start(64, '\0');
  start.resize(std::fread(start.data(), 1, start.size(), file.get()));
  if (start.empty()) fail("it is empty");
  if (start.starts_with("PK")) return nullptr;
  if (start.starts_with("version https://git-lfs")) fail("it is a Git LFS pointer. Fetch the file with `git lfs pull`");
  if (!start.starts_with(npy_magic)) fail("it is not a .npy or .npz file; numpy.save and numpy.savez write those");
  std::rewind(file.get());
  return file;
}

ReadBytes reading_from(const File& file) {
  return [&file](void* to, size_t count) {
    if (count > 0 && std::fread(to, 1, count, file.get()) != count) fail("it cannot be read to its end");
  };
}

}  // namespace

Named<Tensor> read_arrays(const fs::path& path) {
  if (const File npy = open_if_npy(path)) {
    const ReadBytes read = reading_from(npy);
    return {{"", read_npy_elements(read_npy_header(read, fs::file_size(path)), read)}};
  }
  Named<Tensor> arrays;
  for_each_member(
      path, [&](const std::string& name, NpzMember member) { arrays.emplace_back(name, member.read_elements()); });
  return arrays;
}

Named<OpenedArray> open_arrays(const fs::path& path, const std::optional<std::string>& scratch) {
  if (const File npy = open_if_npy(path)) {
    const auto file = std::make_shared<InputFile>(path);
    const NpyHeader header = read_npy_header(reading_from(npy), file->size());
    const size_t first = file->size() - bytes_in(header.dtype, header.shape);
    SlicedArray array = slice_npy_elements(header, [file, first](size_t offset, std::span<std::byte> into) {
      if (!file->read(first + offset, into)) fail("'{}' shrank while it was read", file->path());
    });
    // It is read for as long as the run lasts.
    array.read = [file, read = array.read](const Shape& start, Tensor& piece) {
      read(start, piece);
      if (file->was_written()) fail("'{}' was changed while it was read", file->path());
    };
    return {{"", ready_as_it_is(array)}};
  }
  Named<OpenedArray> arrays;
  for_each_member(path, [&](const std::string& name, NpzMember member) {
    arrays.emplace_back(name, open_member(name, std::move(member), scratch));
  });
  return arrays;
}

}  // namespace anysize::cli
