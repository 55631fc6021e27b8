#pragma once

#include "passes/module.h"

namespace anysize::tiling {

/// Writes the operators that cannot work on a piece as several that can. A norm over the whole picture becomes two
/// means and some arithmetic, and a wrapping Pad a Concat of Slices. All of the module's lengths are numbers.
void spell_out(Module& module);

}  // namespace anysize::tiling
