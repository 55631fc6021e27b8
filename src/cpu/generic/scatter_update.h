// What a scatter's kernels do with an element and its update.
#pragma once

#include <cstring>

#include "ops/elements.h"
#include "ops/scatter.h"

namespace anysize::cpu {

/// They reduce floats, and move any four-byte type, as a gather does, for which `scatter` is null. A mean needs counts,
/// and is left to the reference kernel.
inline bool has_update(const Scatter* scatter, DType dtype) {
  const ScatterReduction reduction = scatter != nullptr ? scatter->reduction : ScatterReduction::none;
  return reduction == ScatterReduction::none ? dtype == DType::float32 || dtype == DType::int32
                                             : dtype == DType::float32 && reduction != ScatterReduction::mean;
}

/// Calls `body(update)`, where `update(element, given)` takes two pointers.
template <class Body>
void with_update(ScatterReduction reduction, const Body& body) {
  switch (reduction) {
    case ScatterReduction::add: return body([](float* element, const float* given) { *element += *given; });
    case ScatterReduction::mul: return body([](float* element, const float* given) { *element *= *given; });
    case ScatterReduction::max:
      return body([](float* element, const float* given) { *element = larger_of(*element, *given); });
    case ScatterReduction::min:
      return body([](float* element, const float* given) { *element = smaller_of(*element, *given); });
    default: return body([](float* element, const float* given) { std::memcpy(element, given, sizeof(float)); });
  }
}

}  // namespace anysize::cpu
