// libanysize_cuda.so, which holds the compiled kernels and nothing else. Only it needs the toolkit to be built.
#pragma once

namespace anysize::cuda {

/// The kernels of one source file, for the cards from that generation on; Turing's and Hopper's are for those alone.
enum class Family { common, turing, ampere, hopper };

/// What the driver loads. Throws an Error if the library is missing or belongs to another version of anysize.
const void* image_of(Family family);

/// The CUDA that built the library, as 1000 * major + 10 * minor. A driver must have reached its major version.
int toolkit_version();

}  // namespace anysize::cuda
