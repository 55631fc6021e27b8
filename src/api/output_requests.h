// From the outputs that a caller names to what the runtime is asked for.
#pragma once

#include <string_view>
#include <vector>

#include "anysize/engine.h"
#include "runtime/compiled_model.h"

namespace anysize {

/// Throws a ShapeError that lists the model's outputs if none has this name.
std::size_t index_of_output(const CompiledModel& model, std::string_view name);

/// One for each of the model's outputs, or none if all are wanted in new memory. Memory that overlaps is refused.
std::vector<OutputRequest> requests_for(const CompiledModel& model, const Named<Tensor>& inputs,
                                        const RunOptions& options);

}  // namespace anysize
