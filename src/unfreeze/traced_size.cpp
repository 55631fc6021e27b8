#include "unfreeze/traced_size.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "ops/resize.h"

namespace anysize::unfreezer {
namespace {

constexpr int64_t smallest_picture = 16;
constexpr int64_t largest_picture = 4096;

class TracedSizeFinder {
 public:
  TracedSizeFinder(const Graph& graph, const Analysis& analysis, const SizePool& pool, const WorkingSizes& sizes)
      : graph_(graph), facts_(analysis.facts), pool_(pool), sizes_(sizes), example_(*sizes.example()) {}

  std::optional<TracedSize> find() const {
    // A model may move windows into the batch on purpose, but then its outputs have the inputs' batch again.
    const bool batch_grows = std::any_of(graph_.outputs.begin(), graph_.outputs.end(),
                                         [this](ValueId output) { return is_batch_of_pixels(output); });
    for (const Node& node : graph_.nodes) {
      if (node.outputs.empty() || node.outputs[0] == absent) continue;
      if (node.type == "Reshape" && batch_grows && is_batch_of_pixels(node.outputs[0])) {
        if (auto symbols = size_with_a_batch_of_one(node))
          return TracedSize{TracedSize::Clue::reshape, &node, *symbols};
      }
      if (is_resize(node)) {
        if (auto symbols = size_with_whole_lengths(node)) return TracedSize{TracedSize::Clue::scale, &node, *symbols};
      }
    }
    if (auto symbols = size_of_declared_outputs()) return TracedSize{TracedSize::Clue::output, nullptr, *symbols};
    return std::nullopt;
  }

 private:
  bool is_batch_of_pixels(ValueId value) const {
    const Dims& shape = facts_[value].shape;
    return shape.size() >= 2 && depends_on_side(shape[0], pool_) && to_shape(std::span(shape).subspan(1)) &&
           symbols_in(shape[0]).back() < ssize(example_);
  }

  /// The squarest size at which the Reshape gives one item, if that item is a map and not a single cell.
  std::optional<Shape> size_with_a_batch_of_one(const Node& node) const {
    const Dims& input = facts_[node.inputs[0]].shape;
    const Dims& output = facts_[node.outputs[0]].shape;
    std::vector<int> sides = symbols_in(output[0]);
    std::erase_if(sides, [this](int symbol) { return !is_height_or_width(pool_.symbols()[symbol].role); });
    if (sides.size() != 2 || input.size() < 4) return std::nullopt;
    // Where the target spells out the map's sides, they tell the size; otherwise only a square can be told.
    const auto spells_out = [&](int symbol, const Shape& at) {
      return std::all_of(input.begin(), input.end(), [&](Expr length) {
        const int64_t value = symbols_in(length) == std::vector{symbol} ? evaluate(length, at) : 0;
        return value == 0 || (value > 1 && std::find(output.begin(), output.end(), value) != output.end());
      });
    };
    std::vector<Shape> lengths(2);
    for (int64_t side = largest_picture; side >= smallest_picture; --side) {
      for (int i = 0; i < 2; ++i) {
        Shape at = example_;
        at[sides[i]] = side;
        if (spells_out(sides[i], at)) lengths[i].push_back(side);
      }
    }
    const auto gives_one = [&](const Shape& at) { return sizes_.works(at) && evaluate(output[0], at) == 1; };
    const auto place_in_output = [&](int symbol, const Shape& at) {
      const auto side =
          std::find_if(input.begin(), input.end(), [symbol](Expr l) { return symbols_in(l) == std::vector{symbol}; });
      return side == input.end() ? output.end() : std::find(output.begin(), output.end(), evaluate(*side, at));
    };
    Shape at = example_;
    for (const int64_t height : lengths[0]) {
      for (const int64_t width : lengths[1]) {
        at[sides[0]] = height;
        at[sides[1]] = width;
        if (gives_one(at) && place_in_output(sides[0], at) <= place_in_output(sides[1], at)) return at;
      }
    }
    for (int64_t side = largest_picture; side >= smallest_picture; --side) {
      at[sides[0]] = at[sides[1]] = side;
      if (gives_one(at))
        return product(std::span(input).last(2)).is_constant() || evaluate(input[2], at) > 1 ? std::optional(at)
                                                                                             : std::nullopt;
    }
    return std::nullopt;
  }

  /// For scales such as 1.923077 that limit the working sizes: the least size at which they give whole lengths.
  std::optional<Shape> size_with_whole_lengths(const Node& node) const {
    const ValueId input = node.input(Resize::scales_input);
    const Dims& shape = facts_[node.inputs[0]].shape;
    if (input == absent || !facts_[input].constant || facts_[input].constant.size() != ssize(shape))
      return std::nullopt;
    const std::vector<double> scales = read_as<double>(facts_[input].constant);
    Shape at = example_;
    bool found = false;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::vector<int> symbols = symbols_in(shape[axis]);
      if (is_round_scale(scales[axis]) || symbols.size() != 1 || symbols[0] >= ssize(at)) continue;
      const AxisSizes& working = sizes_.axes()[symbols[0]];
      if (!working.last && working.period == 1) continue;
      const auto is_whole = [&] {
        const double length = scales[axis] * static_cast<double>(evaluate(shape[axis], at));
        return std::abs(length - std::round(length)) < 1e-6 * length && sizes_.works(at);
      };
      int64_t& side = at[symbols[0]] = 2;
      while (side <= largest_picture && !is_whole()) ++side;
      if (side > largest_picture) return std::nullopt;
      found = true;
    }
    return found ? std::optional(at) : std::nullopt;
  }

  std::optional<Shape> size_of_declared_outputs() const {
    std::map<std::string, int> sides;
    for (const ValueId input : graph_.inputs) {
      for (std::size_t axis = 0; axis < facts_[input].shape.size(); ++axis) {
        const Expr length = facts_[input].shape[axis];
        if (depends_on_side(length, pool_))
          sides[graph_.values[input].declared_shape->at(axis).name] = symbols_in(length)[0];
      }
    }
    sides.erase("");
    for (const ValueId output : graph_.outputs) {
      const auto& declared = graph_.values[output].declared_shape;
      const Dims& derived = facts_[output].shape;
      Shape at = example_;
      int found = 0;
      for (std::size_t axis = 0; declared && axis < std::min(declared->size(), derived.size()); ++axis) {
        const auto side = sides.find((*declared)[axis].name);
        if (side == sides.end() || derived[axis].constant().value_or(0) < smallest_picture) continue;
        at[side->second] = *derived[axis].constant();
        ++found;
      }
      if (found == 2 && sizes_.works(at)) return at;
    }
    return std::nullopt;
  }

  const Graph& graph_;
  const std::vector<Fact>& facts_;
  const SizePool& pool_;
  const WorkingSizes& sizes_;
  const Shape& example_;
};

}  // namespace

const Rule* rule_that_ties_batch_to_sides(const WorkingSizes& sizes, const SizePool& pool) {
  constexpr int64_t most_added_pixels = 64;
  constexpr int64_t most_added_pictures = 1024;
  if (sizes.joint_rules().empty() || !sizes.example()) return nullptr;
  const auto grown = [&](int64_t pixels, int64_t pictures) {
    Shape symbols = *sizes.example();
    for (std::size_t symbol = 0; symbol < symbols.size(); ++symbol) {
      const AxisRole role = pool.symbols()[symbol].role;
      symbols[symbol] += role == AxisRole::batch ? pictures : is_height_or_width(role) ? pixels : 0;
    }
    return symbols;
  };
  for (int64_t pixels = 1; pixels <= most_added_pixels; ++pixels) {
    const Rule* rule = sizes.broken(grown(pixels, 0));
    if (rule == nullptr) continue;
    const auto is_batch = [&pool](int symbol) { return pool.symbols()[symbol].role == AxisRole::batch; };
    if (std::ranges::none_of(symbols_in(*rule), is_batch)) continue;
    for (int64_t pictures = 1; pictures <= most_added_pictures; ++pictures) {
      if (sizes.works(grown(pixels, pictures))) return rule;
    }
  }
  return nullptr;
}

bool is_round_scale(double scale) {
  const auto is_whole = [](double value) { return std::abs(value - std::round(value)) < 1e-5 * std::max(1.0, value); };
  return is_whole(scale * 20) || is_whole(scale * 8) || is_whole(scale * 3) || is_whole(1 / scale);
}

bool depends_on_side(Expr length, const SizePool& pool) {
  const std::vector<int> symbols = symbols_in(length);
  return std::any_of(symbols.begin(), symbols.end(),
                     [&pool](int symbol) { return is_height_or_width(pool.symbols()[symbol].role); });
}

std::optional<TracedSize> find_traced_size(const Graph& graph, const Analysis& analysis, const SizePool& pool,
                                           const WorkingSizes& sizes) {
  return sizes.example() ? TracedSizeFinder(graph, analysis, pool, sizes).find() : std::nullopt;
}

}  // namespace anysize::unfreezer
