#include "cuda/kernel_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/fail.h"

namespace anysize::cuda {
namespace {

constexpr const char* file_name = "libanysize_cuda.so";

/// That of the program, library or Python module which this code is part of.
std::string own_folder() {
  Dl_info info = {};
  link_map* object = nullptr;
  dladdr1(file_name, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool is_program = object == nullptr || object->l_name[0] == '\0';
  std::error_code ignored;
  return std::filesystem::canonical(is_program ? "/proc/self/exe" : object->l_name, ignored).parent_path();
}

std::string find_library() {
  if (const char* chosen = std::getenv("ANYSIZE_CUDA_LIBRARY")) return chosen;
  std::string folder;
  for (const char letter : own_folder()) folder += letter == '/' ? "/" : std::string{'\\', letter};
  // Beside us; then as seen from an installed command, from the build tree, and from the command of a wheel.
  for (const char* place : {".", "../lib*", "../../lib", "../lib/python3*/site-packages/anysize"}) {
    glob_t matches = {};
    const bool exists = glob(fmt::format("{}/{}/{}", folder, place, file_name).c_str(), 0, nullptr, &matches) == 0;
    std::string path = exists ? matches.gl_pathv[0] : "";
    globfree(&matches);
    if (exists) return path;
  }
  return file_name;
}

void* open_library() {
  const std::string path = find_library();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail<Error>(
        "there is a GPU, but anysize's kernels for it are missing: {}. Build them with `make cuda`, or with "
        "-DANYSIZE_CUDA=ON",
        dlerror());
  }
  const auto* version = static_cast<const char*>(dlsym(library, "anysize_cuda_interface"));
  if (version == nullptr || std::string_view(version) != ANYSIZE_CUDA_INTERFACE) {
    fail<Error>("'{}' holds the kernels of another version of anysize; build it again", path);
  }
  return library;
}

const void* find_symbol(const char* name) {
  static void* const library = open_library();
  const void* found = dlsym(library, name);
  ensure(found != nullptr, "the CUDA library is incomplete");
  return found;
}

}  // namespace

const void* image_of(Family family) {
  constexpr std::array symbols = {"anysize_cuda_common", "anysize_cuda_ampere", "anysize_cuda_hopper"};
  return find_symbol(symbols[static_cast<int>(family)]);
}

int toolkit_version() { return *static_cast<const int*>(find_symbol("anysize_cuda_toolkit")); }

}  // namespace anysize::cuda
