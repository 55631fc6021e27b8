#include "cuda/kernel_library.h"

#include <array>
#include <cstdlib>
#include <string>

#include "base/fail.h"
#include "base/os.h"

namespace anysize::cuda {
namespace {

constexpr const char* file_name = "libanysize_cuda.so";

std::string find_library() {
  if (const char* chosen = std::getenv("ANYSIZE_CUDA_LIBRARY")) return chosen;
  // Beside us; then as seen from an installed command, from the build tree, and from the command of a wheel.
  for (const char* place : {".", "../lib*", "../../lib", "../lib/python3*/site-packages/anysize"}) {
    if (const auto path = os::find_beside_binary(fmt::format("{}/{}", place, file_name))) return *path;
  }
  return file_name;
}

void* open_library() {
  const std::string path = find_library();
  std::string reason;
  void* library = os::load_library(path, reason);
  if (library == nullptr) {
    fail<Error>(
        "there is a GPU, but anysize's kernels for it are missing: {}. Build them with `make cuda`, or with "
        "-DANYSIZE_CUDA=ON",
        reason);
  }
  const auto* version = static_cast<const char*>(os::find_symbol(library, "anysize_cuda_interface"));
  if (version == nullptr || std::string_view(version) != ANYSIZE_CUDA_INTERFACE) {
    fail<Error>("'{}' holds the kernels of another version of anysize; build it again", path);
  }
  return library;
}

const void* find_symbol(const char* name) {
  static void* const library = open_library();
  const void* found = os::find_symbol(library, name);
  ensure(found != nullptr, "the CUDA library is incomplete");
  return found;
}

}  // namespace

const void* image_of(Family family) {
  constexpr std::array symbols = {"anysize_cuda_common", "anysize_cuda_turing", "anysize_cuda_ampere",
                                  "anysize_cuda_hopper"};
  return find_symbol(symbols[static_cast<int>(family)]);
}

int toolkit_version() { return *static_cast<const int*>(find_symbol("anysize_cuda_toolkit")); }

}  // namespace anysize::cuda
