#include "ops/table.h"

namespace anysize {

#define OPERATOR(name, make) OpFactory make;  // NOLINT(bugprone-macro-parentheses)
#include "ops/operators.inc"
#undef OPERATOR

std::span<const OpEntry> op_table() {
  static constexpr OpEntry table[] = {
#define OPERATOR(name, make) {name, make},
#include "ops/operators.inc"
#undef OPERATOR
  };
  return table;
}

const OpEntry* find_op(std::string_view name) {
  for (const OpEntry& entry : op_table()) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

}  // namespace anysize
