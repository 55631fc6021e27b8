// Tiles need lengths that the input's size decides. From the first node whose lengths the data decides, such as a
// NonMaxSuppression, a model runs whole: that is its tail, and the rest its head.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "passes/module.h"

namespace anysize::tiling {

struct HeadAndTail {
  /// With no outputs yet, since each run asks for its own.
  Module head;
  /// Its inputs are values of the head, and its outputs some of the model's. Both modules number values as the model.
  std::optional<Module> tail;
  std::vector<ValueId> outputs;
};

/// The symbols below `input_symbols` are those of the model's inputs.
HeadAndTail split_off_tail(Module module, int input_symbols);

/// Marks the branch that each If takes at this size, where the sizes decide that, and adds the choices to `taken`.
/// False if there was none. Folding then inlines them, which may bring further ones to light.
bool take_branches(Module& module, std::span<const int64_t> symbols, std::vector<bool>& taken);

}  // namespace anysize::tiling
