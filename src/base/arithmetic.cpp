#include "base/arithmetic.h"

#include "base/fail.h"

namespace anysize {

void fail_overflow() { fail("a size overflows 64 bits"); }

}  // namespace anysize
