// Runs whose inputs or outputs are sliced arrays, and runs in pieces.
#pragma once

#include "api/engine_state.h"

namespace anysize {

/// As `EngineState::run`. It runs whole what fits, and in tiles, if the engine is tiled, what does not.
Named<Tensor> run_sliced(const EngineState& engine, Execution& execution, const Named<Tensor>& given,
                         const RunOptions& asked);

}  // namespace anysize
