// JPEG and PNG. The message of a decoder's Error goes on from the file's name: "is a PNG picture that is cut short".
#pragma once

#include <csetjmp>
#include <string>

#include "anysize/tensor.h"
#include "base/file.h"

namespace anysize::image {

Tensor decode_jpeg(Bytes file);
Tensor decode_png(Bytes file);

/// `picture` is height x width x 1, 3 or 4.
std::string encode_png(const Tensor& picture);

/// Both libraries report a failure by a long jump, which skips destructors. So `calls` must own nothing.
template <class Calls>
bool completes(std::jmp_buf& escape, const Calls& calls) {
  if (setjmp(escape) != 0) return false;
  calls();
  return true;
}

}  // namespace anysize::image
