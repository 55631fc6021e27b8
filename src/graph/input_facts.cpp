// Symbols for the free axes of a model's inputs, named so that formulas and messages read well.
#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "graph/analysis.h"
#include "graph/analyzer.h"

namespace anysize {
namespace {

constexpr int64_t longest_other_axis = int64_t{1} << 40;

/// Whether a person chose the name, rather than an exporter: "p2o.DynamicDimension.1", "unk__383", "s77", "?".
bool is_readable(const std::string& name) {
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || name.size() > 16 || is_digit(name[0]) || name.starts_with("unk_") || name == "None") return false;
  const bool numbered = name.size() > 1 && name[0] == 's' && std::all_of(name.begin() + 1, name.end(), is_digit);
  return !numbered && std::all_of(name.begin(), name.end(), is_word);
}

Symbol symbol_for(const std::vector<DeclaredDim>& shape, int64_t axis) {
  const int64_t rank = ssize(shape);
  if (axis == 0 && rank > 1) return {"N", "batch size", {0, longest_other_axis}};
  if (rank < 4) return {"L", "length", {0, longest_other_axis}};

  const auto is_few = [](const DeclaredDim& dim) { return dim.length && *dim.length <= 4; };
  const bool channels_last = is_few(shape.back()) && !is_few(shape[1]);
  const int64_t width_axis = channels_last ? rank - 2 : rank - 1;
  const Interval side = {1, longest_image_side};
  if (axis == width_axis) return {"W", "width", side};
  if (axis == width_axis - 1) return {"H", "height", side};
  if (axis == 1 && !channels_last) return {"C", "channel count", side};
  return {"D", "depth", side};
}

}  // namespace

std::vector<Fact> input_facts(const Graph& graph, SizePool& pool) {
  std::vector<Fact> facts;
  for (const ValueId input : graph.inputs) {
    const Value& value = graph.values[input];
    if (!value.declared_dtype) fail("input '{}' has no data type in the file", value.name);
    if (!value.declared_shape) {
      fail("input '{}' has no shape in the file, not even a rank; give it a profile, which states one", value.name);
    }
    if (ssize(*value.declared_shape) > highest_rank) {
      fail("input '{}' has {} axes; the limit is {}", value.name, value.declared_shape->size(), highest_rank);
    }
    Fact& fact = facts.emplace_back();
    fact.dtype = *value.declared_dtype;
    for (const DeclaredDim& dim : *value.declared_shape) {
      if (dim.length) {
        fact.shape.emplace_back(*dim.length);
        continue;
      }
      Symbol symbol = symbol_for(*value.declared_shape, fact.rank());
      if (is_readable(dim.name)) symbol.name = dim.name;
      fact.shape.push_back(pool.add_symbol(std::move(symbol)));
    }
  }
  return facts;
}

}  // namespace anysize
