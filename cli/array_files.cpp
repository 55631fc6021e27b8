#include "array_files.h"

#include <zip.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <deque>

#include "errors.h"
#include "npy.h"

namespace anysize::cli {
namespace {

namespace fs = std::filesystem;

template <auto release>
struct Releaser {
  void operator()(auto* handle) const { release(handle); }
};

using File = std::unique_ptr<std::FILE, Releaser<std::fclose>>;
using Archive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using Member = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;

constexpr std::string_view member_suffix = ".npy";

Archive open_archive(const fs::path& path, int flags, std::string_view failure) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code));
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("{}: {}", failure, cause);
}

Tensor read_member(zip_t* archive, const zip_stat_t& entry) {
  // Deflate, which is all that NumPy uses, cannot do better than this. The size decides what is allocated.
  constexpr zip_uint64_t best_compression = 1032;
  const zip_uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : best_compression;
  if (entry.size / ratio > entry.comp_size) fail("it is damaged: {} bytes cannot hold {}", entry.comp_size, entry.size);
  const Member member(zip_fopen_index(archive, entry.index, 0));
  if (!member) fail("{}", zip_strerror(archive));
  const auto read = [&](void* to, size_t count) {
    const zip_int64_t got = zip_fread(member.get(), to, count);
    if (got < 0) fail("it is damaged: {}", zip_file_strerror(member.get()));
    return static_cast<size_t>(got);
  };
  const auto read_exactly = [&](void* to, size_t count) {
    if (read(to, count) != count) fail("it is cut short");
  };
  Tensor tensor = read_npy(read_exactly, entry.size);
  // libzip compares the checksum only once it is asked for more than there is.
  char past_end = 0;
  if (read(&past_end, 1) != 0) fail("it is damaged: it unpacks to more than its stated size");
  return tensor;
}

Named<Tensor> read_npz(const fs::path& path) {
  const Archive archive = open_archive(path, ZIP_RDONLY, "the .npz file is damaged or cut short");
  Named<Tensor> arrays;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, 0, &entry) != 0) fail("{}", zip_strerror(archive.get()));
    std::string name = entry.name;
    if (name.ends_with(".pkl")) fail("it is a file from torch.save. Save the tensor with numpy.save instead");
    if (name.ends_with(member_suffix)) name.resize(name.size() - member_suffix.size());
    try {
      arrays.emplace_back(name, read_member(archive.get(), entry));
    } catch (const Error& error) {
      fail("array '{}': {}", name, error.what());
    }
  }
  return arrays;
}

Tensor in_a_numpy_type(const Tensor& tensor) {
  if (tensor.dtype() != DType::bfloat16) return tensor;
  Tensor wide(DType::float32, tensor.shape());
  const auto* bits = static_cast<const uint16_t*>(tensor.data());
  for (float& value : wide.values<float>()) value = std::bit_cast<float>(uint32_t{*bits++} << 16);
  return wide;
}

/// libzip reads `header` and `tensor` only when the archive is closed.
bool add_member(zip_t* archive, const std::string& name, std::string& header, Tensor& tensor) {
  const std::array<zip_buffer_fragment_t, 2> parts = {{
      {reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
      {static_cast<zip_uint8_t*>(tensor.data()), tensor.bytes()},
  }};
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), tensor.bytes() == 0 ? 1 : 2, 0);
  if (!source) return false;
  const zip_int64_t index = zip_file_add(archive, (name + std::string(member_suffix)).c_str(), source, 0);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

}  // namespace

Named<Tensor> read_arrays(const fs::path& path) {
  // Opening a pipe would wait for a writer.
  if (std::error_code error; fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    fail("it is not a regular file");
  }
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail("{}", std::strerror(errno));

  std::string start(64, '\0');
  start.resize(std::fread(start.data(), 1, start.size(), file.get()));
  if (start.empty()) fail("it is empty");
  if (start.starts_with("PK")) return read_npz(path);
  if (start.starts_with("version https://git-lfs")) fail("it is a Git LFS pointer. Fetch the file with `git lfs pull`");
  if (!start.starts_with(npy_magic)) fail("it is not a .npy or .npz file; numpy.save and numpy.savez write those");

  std::rewind(file.get());
  const auto read = [&](void* to, size_t count) {
    if (count > 0 && std::fread(to, 1, count, file.get()) != count) fail("it cannot be read to its end");
  };
  return {{"", read_npy(read, fs::file_size(path))}};
}

void write_npz(const fs::path& path, const Named<Tensor>& arrays) {
  const std::string failure = fmt::format("cannot write '{}'", path.string());
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE, failure);
  std::deque<std::pair<std::string, Tensor>> members;
  for (const auto& [name, array] : arrays) {
    const Tensor stored = in_a_numpy_type(array);
    auto& [header, tensor] = members.emplace_back(npy_header(stored), stored);
    if (!add_member(archive.get(), name, header, tensor)) fail("{}: {}", failure, zip_strerror(archive.get()));
  }
  // This writes a temporary file and renames it. It frees the archive only if it succeeds.
  if (zip_close(archive.get()) != 0) fail("{}: {}", failure, zip_strerror(archive.get()));
  [[maybe_unused]] const zip_t* freed = archive.release();
}

}  // namespace anysize::cli
