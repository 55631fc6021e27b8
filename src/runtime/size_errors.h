// Telling a user why a size is refused, and which sizes would work.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shape/rule.h"

namespace anysize {

/// A model's input, with a symbol for each free axis.
struct InputSpec {
  std::string name;
  DType dtype = DType::float32;
  Dims shape;
};

struct NearestValues {
  std::optional<int64_t> below;
  std::optional<int64_t> above;
};

/// The values nearest to the present one of `moving[0]` at which `rules` hold, with all of `moving` set to that value
/// and the other symbols as they are. It looks a few thousand either way.
NearestValues nearest_values(const RuleSet& rules, const SizePool& pool, std::vector<int64_t> symbols,
                             std::span<const int> moving);

/// For `symbols` that break one of `rules`:
///
///   input 'images' is 1x3x48x192, which this model cannot take
///     Add 'fpn/add_2' joins heights 3 and 4: it needs ceil(H/16) = 2*ceil(H/32)
///     nearest heights that work: 32 and 49
std::string explain_refusal(std::span<const InputSpec> inputs, const RuleSet& rules, const SizePool& pool,
                            std::vector<int64_t> symbols);

}  // namespace anysize
