#include "unfreeze/settlement.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "shape/size_search.h"
#include "unfreeze/solver/literals.h"

namespace anysize::unfreezer {
namespace {

// A square export needs two more to tell W from both max(H, W) and min(H, W). Nothing needs three.
constexpr std::size_t most_exports_asked = 2;
constexpr std::size_t lengths_near_each_aim = 5;
constexpr int64_t usual_stride = 32;
// They bound the time. The guesses of a large model repeat block by block.
constexpr std::size_t most_rivalries_weighed = 400;

/// Two candidates of one guess. Without a second, any new size tests the first.
struct Rivalry {
  std::size_t decision = 0;
  const Candidate* one = nullptr;
  const Candidate* other = nullptr;

  bool is_settled_at(const Shape& size) const {
    if (other == nullptr) return true;
    if (one->values_at && other->values_at)
      return !std::ranges::equal(one->values_at(size), other->values_at(size), rounds_to);
    const bool differ_in_shape = !one->shape.empty() && !other->shape.empty() && one->shape != other->shape;
    return differ_in_shape ? shape_at(one->shape, size) != shape_at(other->shape, size)
                           : shape_at(one->numbers, size) != shape_at(other->numbers, size);
  }
};

std::vector<Rivalry> rivalries_of(const Walk& walk) {
  std::vector<Rivalry> rivalries;
  for (std::size_t place = 0; place < walk.decisions.size(); ++place) {
    const Decision& decision = walk.decisions[place];
    // A change that involved no choice, such as an interpolated table, has no rival to be told from.
    if (!decision.is_reported() || decision.certainty() != Edit::Certainty::guess ||
        decision.candidates[0].name.empty())
      continue;
    const std::vector<Candidate>& all = decision.candidates;
    if (all.size() == 1) rivalries.push_back({place, all.data()});
    for (std::size_t i = 0; i < all.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) rivalries.push_back({place, &all[i], &all[j]});
    }
  }
  return rivalries;
}

/// How many of the usual divisors leave a remainder of more than 1, which tells rounding up from down and from
/// adding 1.
int oddness_of(int64_t length) {
  int count = length % 2 != 0 ? 4 : 0;
  for (const int64_t divisor : {3, 4, 5, 7, 8, 16}) count += length % divisor > 1 ? 1 : 0;
  return count;
}

Dims sides_never_odd(const Walk& walk) {
  const Problem& problem = walk.problem;
  Dims sides;
  for (const auto& [height, width] : walk.known_maps()) {
    for (const Expr side : {height, width}) {
      const auto is_odd_at = [side](const Shape& size) { return evaluate(side, size) % 2 != 0; };
      const bool was_odd =
          is_odd_at(problem.original.symbols) || std::ranges::any_of(problem.others, is_odd_at, &Export::symbols);
      if (problem.is_freed(side) && !was_odd && !exact_quotient(side, 2) && std::ranges::count(sides, side) == 0)
        sides.push_back(side);
    }
  }
  return sides;
}

/// Larger than every export, so that a map that was one window shows its windows; tall ones and wide ones.
std::vector<Shape> sizes_to_weigh(const Problem& problem, const std::function<bool(const Shape&)>& works) {
  std::map<AxisRole, SymbolGroup> groups;
  int64_t longest_side = 1;
  for (int symbol = 0; symbol < ssize(problem.roles); ++symbol) {
    if (!problem.frozen[symbol] || problem.roles[symbol] == AxisRole::batch) continue;
    groups[problem.roles[symbol]].push_back(symbol);
    if (!is_height_or_width(problem.roles[symbol])) continue;
    longest_side = std::max(longest_side, problem.original.symbols[symbol]);
    for (const Export& other : problem.others) longest_side = std::max(longest_side, other.symbols[symbol]);
  }
  std::vector<Shape> sizes = {problem.original.symbols};
  for (const auto& [role, group] : groups) {
    const int64_t own = problem.original.symbols[group[0]];
    const auto moved = [&, &moving = group](Shape size, int64_t length) {
      for (const int symbol : moving) size[symbol] = length * problem.original.symbols[symbol] / own;
      return size;
    };
    const int64_t base = is_height_or_width(role) ? longest_side : own;
    Shape lengths;
    for (const int64_t aim : {base * 5 / 4 + 3, base * 7 / 4 + 3}) {
      for (const bool must_work : {true, false}) {
        const Shape near =
            lengths_near(aim, Prefer::nearest, {base + 1, 4 * base + 64}, lengths_near_each_aim,
                         [&](int64_t length) { return !must_work || works(moved(problem.original.symbols, length)); });
        std::ranges::copy_if(near, std::back_inserter(lengths),
                             [&lengths](int64_t length) { return std::ranges::count(lengths, length) == 0; });
      }
    }
    // One of these stays odd as a network halves it, whether that rounds up or down.
    for (const int64_t offset : {1, -1})
      lengths.push_back(ceil_div(base * 5 / 4, usual_stride) * usual_stride + offset);
    // Beyond height and width, one length for each axis keeps the sizes few.
    if (!is_height_or_width(role) && groups.size() > 1) lengths.resize(std::min<std::size_t>(lengths.size(), 1));
    for (const Shape& size : std::exchange(sizes, {})) {
      for (const int64_t length : lengths) sizes.push_back(moved(size, length));
    }
  }
  return groups.empty() ? std::vector<Shape>() : sizes;
}

}  // namespace

Settlement find_settlement(const Walk& walk, const std::function<bool(const Shape&)>& works) {
  Settlement settlement{.sides_never_odd = sides_never_odd(walk)};
  std::vector<Rivalry> open = rivalries_of(walk);
  if (open.empty()) return settlement;
  const Problem& problem = walk.problem;
  const std::vector<Shape> sizes = sizes_to_weigh(problem, works);
  const auto worth_of = [&](const Shape& size) {
    int settled = 0;
    for (std::size_t i = 0; i < open.size(); i += 1 + open.size() / most_rivalries_weighed)
      settled += open[i].is_settled_at(size) ? 1 : 0;
    const auto side = [&](AxisRole role, const Shape& at) { return evaluate(problem.side(role).value_or(0), at); };
    const auto tallness = [&](const Shape& at) { return side(AxisRole::height, at) - side(AxisRole::width, at); };
    // Formulas that were too dear to list are told apart by odd sides, with the other one the longer.
    const bool is_turned = 8 * std::abs(tallness(size)) > side(AxisRole::width, size) &&
                           tallness(size) * tallness(problem.original.symbols) <= 0;
    const auto made_odd =
        std::ranges::count_if(settlement.sides_never_odd, [&](Expr length) { return evaluate(length, size) % 2 != 0; });
    return std::tuple(settled, works(size), is_turned, made_odd,
                      oddness_of(side(AxisRole::height, size)) + oddness_of(side(AxisRole::width, size)));
  };
  while (!sizes.empty() && !open.empty() && settlement.exports.size() < most_exports_asked) {
    std::vector<decltype(worth_of(sizes[0]))> worths;
    std::ranges::transform(sizes, std::back_inserter(worths), worth_of);
    const Shape& best = sizes[std::ranges::max_element(worths) - worths.begin()];
    const std::size_t settled = std::erase_if(open, [&](const Rivalry& rivalry) {
      if (!rivalry.is_settled_at(best)) return false;
      std::vector<std::size_t>& needs = settlement.needs[rivalry.decision];
      if (needs.empty() || needs.back() != settlement.exports.size()) needs.push_back(settlement.exports.size());
      return true;
    });
    if (settled == 0) break;
    settlement.exports.push_back(problem.shapes_at(best));
  }
  return settlement;
}

}  // namespace anysize::unfreezer
