// From trtexec's flags to an engine and its inputs.
#pragma once

#include "trtexec_flags.h"

namespace anysize::cli {

/// On a GPU if one is usable. A fixed file that is asked for other shapes is unfrozen, if every edit is proved.
Engine make_engine(const TrtexecFlags& flags);

/// Those of --loadInputs, and random ones for the rest.
Named<Tensor> make_inputs(const TrtexecFlags& flags, const Engine& engine);

}  // namespace anysize::cli
