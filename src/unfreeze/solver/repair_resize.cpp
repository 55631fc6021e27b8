// Resize and Upsample: constant sizes, scales that were sizes, and what the user states.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "base/convert.h"
#include "base/fail.h"
#include "ops/resize.h"
#include "unfreeze/solver/holes.h"
#include "unfreeze/solver/literals.h"
#include "unfreeze/solver/repair_rules.h"
#include "unfreeze/traced_size.h"

namespace anysize::unfreezer {
namespace {

using Likelihood = Candidate::Likelihood;

class ResizeRepair {
 public:
  explicit ResizeRepair(Walk& walk)
      : walk_(walk),
        op_(dynamic_cast<const Resize&>(*walk.node().op)),
        input_(walk.input(0).shape),
        before_(shape_at(input_, walk.problem.original.symbols)),
        after_(walk.traced_output()),
        listed_(normalize_axes(op_.axes, ssize(input_))) {
    if (listed_.empty()) {
      listed_.resize(input_.size());
      std::iota(listed_.begin(), listed_.end(), 0);
    }
    // The sides are the axes that change or come from a side, and in a map of a fixed size the last two.
    for (const int64_t axis : listed_) {
      const AxisRole role = role_of(input_[axis]);
      if (before_[axis] != after_[axis] || role == AxisRole::height || role == AxisRole::width) sides_.push_back(axis);
    }
    if (sides_.empty() && listed_.size() == 4 && to_shape(std::span(input_).last(2))) sides_ = {2, 3};
  }

  void repair() {
    const auto& statements = walk_.problem.options.resize;
    auto statement = statements.find(walk_.node().name);
    if (statement == statements.end()) statement = statements.find("*");
    if (statement != statements.end()) return follow_statement(statement->second);
    if (op_.aspect != Resize::Aspect::stretch || !op_.is_separable()) return;

    const Operands operands = walk_.operands();
    const auto is_given = [&](int64_t index) {
      return operands.has_input(index) && product(operands.shape(index)) != 0;
    };
    if (is_given(Resize::sizes_input)) {
      if (const auto sizes = operands.ints(Resize::sizes_input)) repair_sizes(spread(*sizes), false);
    } else if (const auto scales = operands.reals(Resize::scales_input)) {
      repair_scales(*scales);
    }
  }

 private:
  /// The input's shape, with these lengths along the listed axes.
  Dims spread(const Dims& lengths) const {
    Dims shape = input_;
    for (std::size_t i = 0; i < listed_.size(); ++i) shape[listed_[i]] = lengths[i];
    return shape;
  }

  AxisRole role_of_side(int64_t axis) const {
    if (!input_[axis].is_constant()) return role_of(input_[axis]);
    return axis == sides_.back() && (sides_.size() > 1 || axis == ssize(input_) - 1) ? AxisRole::width
                                                                                     : AxisRole::height;
  }

  /// `written` with `length_of(axis)` along each side that it gives as a number; nothing if there is no such length.
  template <class LengthOf>
  void offer(const std::string& name, const Dims& written, Likelihood likelihood, LengthOf length_of) {
    Dims shape = input_;
    Dims sides;
    for (const int64_t axis : sides_) {
      const std::optional<Expr> length = written[axis].is_constant() ? length_of(axis) : written[axis];
      if (!length) return;
      sides.push_back(shape[axis] = *length);
    }
    candidates_.push_back({name, "resizes to " + in_brackets(sides), shape, {}, likelihood});
  }

  Expr by_ratio(int64_t axis, bool round_up = false) const {
    const int64_t common = std::gcd(before_[axis], after_[axis]);
    const Expr scaled = input_[axis] * (after_[axis] / common);
    return round_up ? ceil_div(scaled, before_[axis] / common) : floor_div(scaled, before_[axis] / common);
  }

  /// Offers the length that a later join forces. Returns the proof, if it is one.
  std::optional<Proof> offer_constrained(const Dims& written) {
    std::optional<Proof> proof;
    bool is_certain = true;
    offer("joined", written, Likelihood::likely, [&](int64_t axis) -> std::optional<Expr> {
      const LearnedConstraint* constraint = walk_.constraint(axis);
      is_certain = is_certain && (constraint != nullptr ? constraint->is_certain : before_[axis] == after_[axis]);
      if (constraint == nullptr) return before_[axis] == after_[axis] ? std::optional(input_[axis]) : std::nullopt;
      proof = walk_.proof_by(*constraint);
      return constraint->length;
    });
    if (!proof) candidates_.clear();
    return is_certain && !candidates_.empty() ? proof : std::nullopt;
  }

  void offer_known_sizes(const Dims& written, Likelihood likelihood) {
    constexpr std::size_t most_offered = 3;
    for (std::size_t nth = 0; nth < most_offered; ++nth) {
      offer(nth == 0 ? "earlier" : fmt::format("earlier-{}", nth + 1), written, likelihood, [&](int64_t axis) {
        const Dims known = walk_.known_lengths(after_[axis], role_of_side(axis));
        if (nth == 0 && before_[axis] == after_[axis] && !input_[axis].is_constant()) {
          const auto changes = [this](int64_t side) { return before_[side] != after_[side]; };
          if (std::any_of(sides_.begin(), sides_.end(), changes)) return std::optional(input_[axis]);
        }
        return nth < known.size() ? std::optional(known[nth]) : std::nullopt;
      });
    }
  }

  void repair_sizes(const Dims& written, bool were_scales) {
    const auto is_frozen = [&](int64_t axis) {
      return written[axis].is_constant() && (walk_.problem.is_freed(input_[axis]) || input_[axis].is_constant());
    };
    if (!walk_.problem.is_frozen || std::none_of(sides_.begin(), sides_.end(), is_frozen)) {
      Dims shape = input_;
      for (const int64_t axis : sides_) shape[axis] = written[axis];
      if (were_scales) {
        walk_.record("takes the sizes " + in_brackets(shape) + " in place of scales",
                     Proof::others_fail_at_other_sizes("the scales are those sizes divided by the input's"));
      } else if (shape != written && walk_.problem.is_frozen) {
        walk_.record("resizes to " + in_brackets(shape), Proof::others_mix_pixels("it does not resize the other axes"));
      } else {
        return;
      }
      return write_sizes(shape);
    }
    const std::optional<Proof> proof = offer_constrained(written);
    offer_known_sizes(written, Likelihood::likely);
    const auto is_free = [this](int64_t axis) { return !input_[axis].is_constant(); };
    if (std::any_of(sides_.begin(), sides_.end(), is_free)) {
      // A ratio such as 224/300 most likely comes from a resize to a fixed size.
      const bool is_round = std::all_of(sides_.begin(), sides_.end(), [this](int64_t axis) {
        return std::min(before_[axis], after_[axis]) / std::gcd(before_[axis], after_[axis]) <= 3;
      });
      if (!is_round) offer("fixed", written, Likelihood::likely, [this](int64_t axis) { return Expr(after_[axis]); });
      offer("ratio", written, Likelihood::likely, [this](int64_t axis) { return by_ratio(axis); });
      offer("ratio-up", written, Likelihood::unlikely, [this](int64_t axis) { return by_ratio(axis, true); });
      for (Candidate& candidate : candidates_)
        candidate.is_far_fetched = !is_round && candidate.name.starts_with("ratio");
    }
    offer("fixed", written, Likelihood::likely, [this](int64_t axis) { return Expr(after_[axis]); });
    const Dims shape = walk_.choose(std::move(candidates_), {proof}).shape;
    if (shape != written || were_scales) write_sizes(shape);
    set_chosen_output(shape, written);
  }

  void repair_scales(const std::vector<Real>& scales) {
    Dims targets;
    bool is_computed = false;
    bool is_whole = true;
    for (std::size_t i = 0; i < listed_.size(); ++i) {
      const int64_t axis = listed_[i];
      const auto& quotient = scales[i].quotient();
      const bool spells_size = quotient && quotient->divisor == input_[axis];
      if (!spells_size && !scales[i].constant()) return;
      if (!spells_size && scales[i].constant() == 1.0) {
        targets.push_back(input_[axis]);
        continue;
      }
      is_computed = is_computed || spells_size;
      targets.push_back(spells_size ? quotient->dividend : after_[axis]);
      const double exact = scales[i].constant().value_or(0) * static_cast<double>(before_[axis]);
      is_whole = is_whole && (spells_size || std::abs(exact - static_cast<double>(after_[axis])) < 1e-3);
    }
    if (is_computed && is_whole) return repair_sizes(spread(targets), true);
    const auto is_freed = [this](int64_t axis) { return walk_.problem.is_freed(input_[axis]) || input_[axis] == 1; };
    if (is_computed || !walk_.problem.is_frozen || std::none_of(sides_.begin(), sides_.end(), is_freed)) return;
    const auto is_round = [](const Real& scale) { return is_round_scale(scale.constant().value_or(0)); };
    if (repair_varying_scale()) return;
    const bool spreads_a_pixel =
        std::all_of(sides_.begin(), sides_.end(), [this](int64_t a) { return input_[a].is_constant(); });
    if (is_whole && (spreads_a_pixel || !std::all_of(scales.begin(), scales.end(), is_round))) {
      return repair_sizes(spread(targets), true);
    }
    repair_round_scales(spread(targets), is_whole);
  }

  /// Takes a scale that differs between the exports for a fixed length over one of the sides, if it is that in each.
  bool repair_varying_scale() {
    const auto scale_along = [this](int64_t side) {
      return observe(walk_, [&](const Export& file, const Node& node) -> std::optional<double> {
        const auto scales = file.trace.operands(node).reals(Resize::scales_input);
        const auto place = static_cast<std::size_t>(std::ranges::find(listed_, side) - listed_.begin());
        return scales && place < scales->size() ? (*scales)[place].constant() : std::nullopt;
      });
    };
    if (sides_.size() != 2) return false;
    const std::vector<Observation> seen = scale_along(sides_[0]);
    if (!varies(seen) ||
        !std::ranges::equal(seen, scale_along(sides_[1]), {}, &Observation::value, &Observation::value))
      return false;
    const Expr h = input_[sides_[0]];
    const Expr w = input_[sides_[1]];
    std::vector<Candidate> candidates;
    for (const auto& [name, side] :
         {std::pair{"longest", max(h, w)}, {"shortest", min(h, w)}, {"height", h}, {"width", w}}) {
      const double length = std::round(seen[0].value * static_cast<double>(walk_.value_of(side)));
      const auto gives = [&, &divisor = side](const Observation& one) {
        return rounds_to(length / static_cast<double>(evaluate(divisor, one.symbols)), one.value);
      };
      if (!std::ranges::all_of(seen, gives)) continue;
      candidates.push_back({name,
                            fmt::format("scales by {} / {}", length, to_string(side)),
                            scaled_in_proportion(length, side),
                            {std::llround(length), side}});
    }
    if (candidates.empty()) return false;
    const Candidate taken = walk_.choose(std::move(candidates), {.has_unlisted_rival = true});
    set_output(write_relative_scale(static_cast<double>(walk_.value_of(taken.numbers[0])), taken.numbers[1]));
    return true;
  }

  /// A scale of 2 is most likely meant as a scale. But before opset 11, sizes too had to be written as scales.
  void repair_round_scales(const Dims& targets, bool may_be_sizes) {
    walk_.infer();
    const Dims scaled = lengths_of(walk_.output_axes());
    Dims sides;
    for (const int64_t axis : sides_) sides.push_back(scaled[axis]);
    const Candidate keep{"keep", "keeps its scales, and so resizes to " + in_brackets(sides), scaled};
    const std::optional<Proof> proof = may_be_sizes ? offer_constrained(targets) : std::nullopt;
    const bool join_fits =
        candidates_.empty() || std::equal(scaled.begin(), scaled.end(), candidates_[0].shape.begin(),
                                          [this](Expr a, Expr b) { return walk_.problem.grow_alike(a, b); });
    const bool keeps =
        join_fits && (candidates_.empty() || candidates_[0].shape == scaled || walk_.problem.subject().opset() >= 11);
    candidates_.insert(keeps ? candidates_.begin() : candidates_.end(), keep);
    if (may_be_sizes) {
      offer_known_sizes(targets, Likelihood::unlikely);
      offer("fixed", targets, Likelihood::fallback, [this](int64_t axis) { return Expr(after_[axis]); });
    }
    // The scale may have been worked out from the size, as 1024 / max(H, W) is, which no single file can show.
    const Candidate taken = walk_.choose(std::move(candidates_), {proof});
    if (taken.name != "keep") write_sizes(taken.shape);
    set_chosen_output(taken.shape, may_be_sizes ? targets : input_);
  }

  void set_chosen_output(const Dims& shape, const Dims& written) {
    set_output(shape);
    for (const int64_t axis : sides_) {
      if (written[axis].is_constant()) walk_.output_axes()[axis].chosen_by = {{walk_.node_index(), axis}};
    }
  }

  void set_output(const Dims& shape) {
    Axes axes = walk_.axes(0);
    for (const int64_t axis : sides_) axes[axis] = {shape[axis]};
    walk_.set_output(0, std::move(axes));
  }

  void write(const std::string& scales, const std::string& sizes) {
    Editor& editor = walk_.editor;
    if (walk_.problem.subject().opset() < 11) spell_out_old_resize(editor.edited(), after_ < before_);
    editor.need_opset(11);
    const std::string roi = walk_.has_input(Resize::roi_input) ? walk_.name(Resize::roi_input) : editor.nothing();
    std::vector<std::string> inputs = {walk_.name(0), roi, sizes.empty() ? scales : editor.nothing()};
    if (!sizes.empty()) inputs.push_back(sizes);
    editor.edited().inputs = std::move(inputs);
  }

  void write_sizes(const Dims& shape) {
    Dims sizes;
    for (const int64_t axis : listed_) sizes.push_back(shape[axis]);
    write("", walk_.editor.list(sizes));
    set_output(shape);
  }

  Dims scaled_in_proportion(double length, Expr reference) const {
    Dims shape = input_;
    for (const int64_t axis : sides_) shape[axis] = truncate(Real(input_[axis]) * (Real(length) / Real(reference)));
    return shape;
  }

  /// Scales by `length` over `reference`, as PyTorch would: the size comes from the product in double,
  /// and the samples from the scale. ONNX has one float32 for both, so that is moved by a last bit where it must be.
  Dims write_relative_scale(double length, Expr reference) {
    Editor& editor = walk_.editor;
    Dims lengths;
    for (const int64_t axis : listed_) {
      // The other axes count as 1 long, so that their scale stays a plain 1.
      const bool is_side = std::count(sides_.begin(), sides_.end(), axis) != 0;
      lengths.push_back(is_side ? input_[axis] : 1);
    }
    const auto wide = [&editor](const Dims& values) { return editor.cast(editor.list(values), DType::float64); };
    const std::string scale = editor.add("Div", {editor.real(length, DType::float64), wide({reference})});
    std::vector<std::string> parts;
    const std::string one = editor.constant(make_tensor(DType::float64, {1}, std::vector{1.0}));
    for (const int64_t axis : listed_)
      parts.push_back(std::count(sides_.begin(), sides_.end(), axis) != 0 ? scale : one);
    const std::string exact = editor.add("Concat", parts, {attribute("axis", int64_t{0})});
    const std::string wanted = editor.cast(editor.add("Mul", {wide(lengths), exact}), DType::int64);
    std::string scales = editor.cast(exact, DType::float32);
    for (int step = 0; step < 2; ++step) {
      const std::string product = editor.add("Mul", {editor.cast(editor.list(lengths), DType::float32), scales});
      const std::string lack =
          editor.cast(editor.add("Sub", {wanted, editor.cast(product, DType::int64)}), DType::float32);
      scales = editor.add(
          "Mul", {scales, editor.add("Add", {editor.add("Mul", {lack, editor.real(0x1p-23)}), editor.real(1)})});
    }
    write(scales, "");
    return scaled_in_proportion(length, reference);
  }

  Dims write_scale(double scale) {
    Dims shape = input_;
    std::vector<double> scales;
    for (const int64_t axis : listed_) {
      scales.push_back(std::count(sides_.begin(), sides_.end(), axis) != 0 ? scale : 1);
      shape[axis] = truncate(narrow(narrow(Real(input_[axis])) * narrow(Real(scales.back()))));
    }
    write(walk_.editor.constant(make_tensor(DType::float32, {ssize(scales)}, scales)), "");
    return shape;
  }

  /// The numbers in "224x320" or "1024"; none unless the text is just positive numbers.
  static std::vector<double> parse_numbers(std::string_view text) {
    std::vector<double> numbers;
    for (const char* at = text.data();; ++at) {
      const auto [end, error] = std::from_chars(at, text.data() + text.size(), numbers.emplace_back());
      if (error != std::errc() || !(numbers.back() > 0 && numbers.back() <= longest_image_side)) return {};
      if ((at = end) == text.data() + text.size()) return numbers;
      if (*at != 'x') return {};
    }
  }

  std::optional<Dims> stated_sizes(const std::string& kind, const std::string& argument) const {
    const std::vector<double> numbers = parse_numbers(argument);
    const Axes* model = kind == "like" ? walk_.axes_named(argument) : nullptr;
    if (kind == "like" && (model == nullptr || model->size() != input_.size())) {
      fail<Error>("no tensor '{}' of rank {} is computed before {}", argument, input_.size(), describe(walk_.node()));
    }
    Dims shape = input_;
    for (std::size_t i = 0; i < sides_.size(); ++i) {
      Expr& length = shape[sides_[i]];
      if (kind == "like") {
        length = (*model)[sides_[i]].length;
      } else if (kind == "input" && argument.empty()) {
        length = walk_.problem.side(role_of_side(sides_[i])).value_or(after_[sides_[i]]);
      } else if (kind == "size" && numbers.size() == sides_.size()) {
        length = static_cast<int64_t>(numbers[i]);
      } else {
        return std::nullopt;
      }
    }
    return shape;
  }

  void follow_statement(const std::string& statement) {
    if (sides_.empty())
      fail<Error>("{} resizes no axis, so '{}' cannot apply to it", describe(walk_.node()), statement);
    const std::string kind = statement.substr(0, statement.find(':'));
    const std::string argument = statement.substr(std::min(kind.size() + 1, statement.size()));
    const std::vector<double> numbers = parse_numbers(argument);
    const bool is_relative = kind == "longest" || kind == "shortest";
    Dims shape;
    if (is_relative && numbers.size() == 1) {
      Expr reference = input_[sides_[0]];
      for (const int64_t axis : sides_)
        reference = kind == "longest" ? max(reference, input_[axis]) : min(reference, input_[axis]);
      shape = write_relative_scale(numbers[0], reference);
    } else if (kind == "scale" && numbers.size() == 1) {
      shape = write_scale(numbers[0]);
    } else if (const auto sizes = stated_sizes(kind, argument)) {
      write_sizes(shape = *sizes);
    } else {
      fail<Error>(
          "'{}' does not say what a Resize does. The forms are longest:1024, shortest:256, scale:2, "
          "size:224x320, input and like:TENSOR",
          statement);
    }
    if (const Shape now = shape_at(shape, walk_.problem.original.symbols);
        walk_.problem.has_export_size() && now != after_) {
      fail("'{}' cannot be what {} does: at the export size that gives {}, and the file gives {}", statement,
           describe(walk_.node()), in_brackets(to_dims(now)), in_brackets(to_dims(after_)));
    }
    set_output(shape);
    walk_.record_stated(is_relative ? fmt::format("scales its {} side to {}", kind, numbers[0])
                                    : "resizes to " + in_brackets(shape));
  }

  Walk& walk_;
  const Resize& op_;
  Dims input_;
  /// The input's shape and the output's, at the export size.
  Shape before_;
  Shape after_;
  Shape listed_;
  Shape sides_;
  std::vector<Candidate> candidates_;
};

}  // namespace

void repair_resize(Walk& walk) { ResizeRepair(walk).repair(); }

}  // namespace anysize::unfreezer
