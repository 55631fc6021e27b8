#include "unfreeze/solver/holes.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace anysize::unfreezer {
namespace {

using Likelihood = Candidate::Likelihood;

constexpr std::size_t most_formulas_offered = 3;
// What a formula gains by having the form of one that an earlier node took.
constexpr int familiar_form = 2;

Shape magnitudes_of(const Hole& hole) {
  Shape values;
  for (const Observation& one : hole.seen) values.push_back(std::llround(std::abs(one.value)));
  return values;
}

class HoleFiller {
 public:
  HoleFiller(Walk& walk, const Holes& holes) : walk_(walk), about_(holes), holes_(holes.all), formulas_(holes_.size()) {
    for (const Hole& hole : holes_) some_vary_ = some_vary_ || varies(hole.seen);
  }

  /// False if no hole has a formula, or one that varies has none.
  bool find_formulas() {
    for (std::size_t i = 0; i < holes_.size(); ++i) {
      const Hole& hole = holes_[i];
      if (!(some_vary_ ? varies(hole.seen) : is_suspect(hole))) continue;
      formulas_[i] = formulas_for(hole, most_suspect_cost(hole.seen));
      if (some_vary_ && formulas_[i].empty()) return false;
    }
    for (std::size_t i = 0; i + 1 < holes_.size(); ++i) {
      if (holes_[i].side == AxisRole::height && holes_[i + 1].side == AxisRole::width) pair_up(i, i + 1);
    }
    return std::ranges::any_of(formulas_, [](const auto& formulas) { return !formulas.empty(); });
  }

  int cost() const {
    int total = 0;
    for (std::size_t i = 0; i < holes_.size(); ++i)
      total += !formulas_[i].empty() ? formulas_[i][0].cost : varies(holes_[i].seen) ? any_cost : 0;
    return total;
  }

  std::optional<Dims> decide() {
    Dims written;
    for (const Hole& hole : holes_) written.emplace_back(std::llround(hole.seen[0].value));
    Candidate keep{"keep", "keeps " + in_file(written), {}, written};
    keep.fits = [is_fixed = !some_vary_](const Export&, const Node&) { return is_fixed; };
    Justification why{.doubt = Doubt::slight};
    bool is_likelier = true;
    for (std::size_t i = 0; i < holes_.size(); ++i) {
      if (formulas_[i].empty()) continue;
      const int formula = formulas_[i][0].cost;
      const int literal = literal_cost(holes_[i].seen);
      is_likelier = is_likelier && beats_literal(formula, literal, about_.bias);
      why.doubt = std::max(why.doubt, doubt_from(formula, literal));
      why.has_unlisted_rival = why.has_unlisted_rival || !is_beyond_chance(formula, literal);
    }

    std::vector<Candidate> candidates = {keep};
    bool is_contradicted = false;
    if (std::optional<Decision> own = about_.joins_the_rule ? walk_.withdraw_decision() : std::nullopt) {
      is_contradicted = own->is_contradicted;
      is_likelier = is_contradicted || own->candidates[0].is_far_fetched || (own->keeps() && is_likelier);
      if (own->is_reported()) why.doubt = std::max(why.doubt, own->doubt);
      // If the rule's own reading had no proof, nothing that the grammar adds gives it one.
      why.has_unlisted_rival = why.has_unlisted_rival || !own->is_contradicted;
      candidates = std::move(own->candidates);
    }
    // Where the rule has listed what the best formula gives, its name for that is the one to take.
    const Dims best_shape = about_.shape_with(nth_formulas(written, 0));
    const auto listed =
        std::ranges::find_if(candidates, [&](const Candidate& own) { return are_alike(own.shape, best_shape); });
    if (is_likelier && about_.shape_tells_all && !is_contradicted && listed != candidates.end() &&
        !are_alike(best_shape, about_.shape_with(written))) {
      std::rotate(candidates.begin(), listed, listed + 1);
      is_likelier = false;
    }
    std::vector<Candidate> formulas = as_candidates(written, is_contradicted ? std::vector<Candidate>() : candidates);
    for (Candidate& formula : formulas)
      formula.likelihood = is_likelier || candidates[0].name == "keep" ? Likelihood::fallback : Likelihood::unlikely;
    candidates.insert(is_likelier ? candidates.begin() : candidates.end(), formulas.begin(), formulas.end());

    const Candidate taken = walk_.choose(std::move(candidates), why);
    if (std::ranges::count(formulas, taken.name, &Candidate::name) == 0) return std::nullopt;
    for (std::size_t i = 0; i < holes_.size(); ++i) {
      const auto formula = std::ranges::find(formulas_[i], taken.numbers[i], &SizeFormula::length);
      if (formula != formulas_[i].end()) walk_.formulas_taken.push_back({magnitudes_of(holes_[i]), formula->form});
    }
    return taken.numbers;
  }

 private:
  bool is_suspect(const Hole& hole) const {
    return std::abs(hole.seen[0].value) >= about_.smallest_suspect &&
           (hole.along == 1 || walk_.problem.is_freed(hole.along));
  }

  /// A program uses a formula again and again, and a number that it has worked out all the more.
  std::vector<SizeFormula> formulas_for(const Hole& hole, int most_cost) const {
    std::vector<SizeFormula> formulas = integer_formulas(
        terms_in_scope(walk_,
                       lengths_at_hand(walk_, about_.measured != absent ? about_.measured : walk_.node().input(0)),
                       hole.side),
        hole.seen, most_cost);
    const Shape values = magnitudes_of(hole);
    const auto rank = [&](const SizeFormula& formula) {
      int gain = 0;
      for (const TakenFormula& taken : walk_.formulas_taken) {
        if (taken.form == formula.form) gain = std::max(gain, taken.values == values ? any_cost : familiar_form);
      }
      return formula.cost - gain;
    };
    std::ranges::stable_sort(formulas, {}, rank);
    return formulas;
  }

  /// A program treats the height as it does the width, so forms that fit both holes come first. That may show a
  /// formula for a hole that never changed, such as the 0 after the longer side of a picture padded to a square.
  void pair_up(std::size_t height, std::size_t width) {
    if (formulas_[height].empty()) std::swap(height, width);
    std::vector<SizeFormula>& leading = formulas_[height];
    std::vector<SizeFormula>& following = formulas_[width];
    if (leading.empty() || !(holes_[width].along == 1 || walk_.problem.is_freed(holes_[width].along))) return;
    // Sharing a form makes up for no more than naming a second one costs.
    const int most_cost = leading[0].cost + (following.empty() ? familiar_form : following[0].cost + familiar_form);
    const std::vector<SizeFormula> theirs = following.empty() ? formulas_for(holes_[width], most_cost) : following;
    std::vector<SizeFormula> shared[2];
    for (const SizeFormula& formula : leading) {
      const auto twin = std::ranges::find(theirs, formula.form, &SizeFormula::form);
      if (twin == theirs.end() || formula.cost > most_cost) continue;
      shared[0].push_back(formula);
      shared[1].push_back(*twin);
    }
    if (shared[0].empty()) return;
    if (following.empty()) {
      // The other readings may leave that hole as it is.
      const SizeFormula as_written{std::llround(holes_[width].seen[0].value), 0};
      following.assign(leading.size(), as_written);
    }
    leading.insert(leading.begin(), shared[0].begin(), shared[0].end());
    following.insert(following.begin(), shared[1].begin(), shared[1].end());
  }

  /// Those of `values` whose holes have a formula.
  Dims changed(const Dims& values) const {
    if (about_.operands_with) return about_.operands_with(values);
    Dims some;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!formulas_[i].empty()) some.push_back(values[i]);
    }
    return some;
  }

  std::string in_file(const Dims& written) const {
    return in_brackets(to_dims(shape_at(changed(written), walk_.problem.original.symbols)));
  }

  bool are_alike(const Dims& a, const Dims& b) const {
    return std::ranges::equal(a, b, [this](Expr x, Expr y) { return !walk_.problem.differ_somewhere(x, y); });
  }

  Dims nth_formulas(Dims values, std::size_t nth) const {
    for (std::size_t i = 0; i < holes_.size(); ++i) {
      if (!formulas_[i].empty()) values[i] = formulas_[i][nth < formulas_[i].size() ? nth : 0].length;
    }
    return values;
  }

  /// The best formula of each hole, then the second best, and so on; but none that gives what one of `others` does.
  std::vector<Candidate> as_candidates(const Dims& written, const std::vector<Candidate>& others) const {
    const Dims kept_shape = about_.shape_with(written);
    std::size_t longest = 0;
    for (const auto& formulas : formulas_) longest = std::max(longest, formulas.size());
    std::vector<Candidate> candidates;
    for (std::size_t nth = 0; nth < longest && candidates.size() < most_formulas_offered; ++nth) {
      const Dims values = nth_formulas(written, nth);
      if (std::ranges::any_of(candidates, [&](const Candidate& known) { return are_alike(known.numbers, values); }))
        continue;
      const Dims shape = about_.shape_with(values);
      const auto has_that_shape = [&](const Candidate& other) { return are_alike(other.shape, shape); };
      if (about_.shape_tells_all && !are_alike(shape, kept_shape) && std::ranges::any_of(others, has_that_shape))
        continue;
      candidates.push_back({candidates.empty() ? "formula" : fmt::format("formula-{}", candidates.size() + 1),
                            fmt::format("uses {} in place of {}", in_brackets(changed(values)), in_file(written)),
                            shape, values});
    }
    return candidates;
  }

  Walk& walk_;
  const Holes& about_;
  const std::vector<Hole>& holes_;
  /// For each hole, likeliest first.
  std::vector<std::vector<SizeFormula>> formulas_;
  bool some_vary_ = false;
};

}  // namespace

std::vector<Observation> observe(const Walk& walk,
                                 const std::function<std::optional<double>(const Export&, const Node&)>& read) {
  const Export& own = walk.problem.original;
  std::vector<Observation> seen = {{own.symbols, read(own, walk.node()).value()}};
  for (const Export& other : walk.problem.others) {
    const Node* counterpart = other.counterparts[walk.node_index()];
    if (const auto value = counterpart != nullptr ? read(other, *counterpart) : std::nullopt)
      seen.push_back({other.symbols, *value});
    if (other.has_dropped(walk.node())) seen.push_back({other.symbols, 0});
  }
  return seen;
}

int cost_of_filling(Walk& walk, const Holes& holes) {
  HoleFiller filler(walk, holes);
  filler.find_formulas();
  return filler.cost();
}

std::optional<Dims> fill_holes(Walk& walk, const Holes& holes) {
  if (const Decision* own = walk.own_decision(); holes.joins_the_rule && own != nullptr && !own->is_contradicted) {
    const bool is_forced = own->proof ? !(own->keeps() && own->proof->rests_on_exports()) : own->by_elimination;
    if (own->is_stated || is_forced) return std::nullopt;
  }
  HoleFiller filler(walk, holes);
  return filler.find_formulas() ? filler.decide() : std::nullopt;
}

bool has_rival_formula(const Walk& walk, const Candidate& candidate) {
  const Problem& problem = walk.problem;
  const Dims& input = walk.input(0).shape;
  const Shape output = walk.traced_output();
  const bool is_square = output.size() > 2 && std::adjacent_find(output.begin() + 1, output.end()) != output.end();
  const auto has_rival = [&](Expr length) {
    if (!problem.is_freed(length)) return false;
    std::vector<Observation> seen = {{problem.original.symbols, static_cast<double>(problem.value_of(length))}};
    for (const Export& other : problem.others)
      seen.push_back({other.symbols, static_cast<double>(evaluate(length, other.symbols))});
    return std::ranges::any_of(integer_formulas(terms_in_scope(walk, input), seen), [&](const SizeFormula& rival) {
      // The longer side in place of the height makes sense only where it stands for the width too.
      const bool swaps_sides = is_height_or_width(role_of(length)) && role_of(rival.length) == AxisRole::other;
      return (is_square || !swaps_sides) && problem.differ_somewhere(rival.length, length);
    });
  };
  // A length that only passes through is no choice. But one that a Resize asks for is, even if it changes nothing.
  const auto is_chosen_and_has_rival = [&](Expr length) {
    return (is_resize(walk.node()) || std::ranges::count(input, length) == 0) && has_rival(length);
  };
  return std::ranges::any_of(candidate.shape, is_chosen_and_has_rival) ||
         std::ranges::any_of(candidate.numbers, has_rival);
}

}  // namespace anysize::unfreezer
