// Slice and Split along an axis that has been freed.
#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "ops/slice.h"
#include "ops/split.h"
#include "unfreeze/solver/repair_rules.h"

namespace anysize::unfreezer {
namespace {

using Likelihood = Candidate::Likelihood;

constexpr int64_t the_end = Interval::highest;
constexpr int64_t longest_plain_margin = 8;

Proof cuts_at_seams() { return Proof::others_mix_pixels("it cuts where a Concat joined"); }

/// The part of an axis that has this start and length.
Axis part_of(const Walk& walk, const Axis& axis, Expr start, Expr length) {
  Expr boundary = 0;
  for (const Axis& piece : axis.pieces) {
    if (boundary == start && piece.length == length) return piece;
    boundary += piece.length;
  }
  return length == axis.length ? axis : walk.structure_of(length);
}

/// The bounds of one sliced axis under one candidate.
struct SliceBounds {
  Expr start;
  Expr end;
};

class SliceRepair {
 public:
  explicit SliceRepair(Walk& walk) : walk_(walk), input_(walk.axes(0)) {}

  void repair() {
    const Operands operands = walk_.operands();
    const auto starts = operands.ints(1);
    const auto ends = operands.ints(2);
    const auto traced = Slice::axes(walk_.traced_inputs());
    if (!starts || !ends || !traced) return;
    starts_ = *starts;
    ends_ = *ends;
    Shape axes(starts_.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (operands.has_input(3)) axes = normalize_axes(operands.constant_ints(3).value_or(axes), ssize(input_));
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Slice::Axis& cut = (*traced)[axes[i]];
      if (input_[axes[i]].length.is_constant() || cut.step < 1 || !starts_[i].is_constant() || !ends_[i].is_constant())
        continue;
      const int64_t length = walk_.value_of(input_[axes[i]].length);
      const int64_t start = walk_.value_of(starts_[i]);
      const int64_t end = walk_.value_of(ends_[i]);
      const bool is_open = end < 0 || end >= std::max(2 * length, longest_image_side);
      // From before the end up to 0 is nothing at any size. Swin writes that where it does not shift.
      if ((is_open && start <= 0) || (start < 0 && end == 0)) continue;
      cuts_.push_back({i, axes[i], walk_.value_of(cut.start), end < 0 ? end + length : std::min(end, length), length,
                       cut.step, is_open});
    }
    if (!cuts_.empty()) decide();
  }

 private:
  /// A sliced axis that is free, at the export size.
  struct Cut {
    std::size_t index;
    int64_t axis;
    int64_t start;
    int64_t end;
    int64_t length;
    int64_t step;
    /// Whether its end is written so that it follows the length.
    bool is_open;
  };

  template <class BoundsOf>
  bool offer(std::string name, Likelihood likelihood, BoundsOf bounds_of) {
    Candidate candidate{std::move(name), "takes", kept_shape_, {}, likelihood};
    for (const Cut& cut : cuts_) {
      const std::optional<SliceBounds> bounds = bounds_of(cut, input_[cut.axis].length);
      if (!bounds || walk_.value_of(bounds->start) != cut.start || walk_.value_of(bounds->end) != cut.end) return false;
      candidate.shape[cut.axis] = ceil_div(bounds->end - bounds->start, cut.step);
      candidate.numbers.insert(candidate.numbers.end(), {bounds->start, bounds->end});
      candidate.meaning += fmt::format("{} {} to {} of axis {}", &cut == cuts_.data() ? "" : ",",
                                       to_string(bounds->start), to_string(bounds->end), cut.axis);
    }
    const bool is_as_written = std::all_of(cuts_.begin(), cuts_.end(), [&](const Cut& cut) {
      const SliceBounds written = as_written(cut, input_[cut.axis].length);
      const std::size_t at = 2 * (&cut - cuts_.data());
      return candidate.numbers[at] == written.start && candidate.numbers[at + 1] == written.end;
    });
    if (is_as_written) candidate.name = "keep";
    candidate.fits = [cuts = cuts_, numbers = candidate.numbers](const Export& other, const Node& counterpart) {
      const auto theirs = Slice::axes(other.trace.operands(counterpart));
      for (std::size_t i = 0; theirs && i < cuts.size(); ++i) {
        if (theirs->at(cuts[i].axis).start != evaluate(numbers[2 * i], other.symbols)) return false;
      }
      return true;
    };
    candidates_.push_back(std::move(candidate));
    return true;
  }

  SliceBounds as_written(const Cut& cut, Expr length) const {
    const bool from_the_end = walk_.value_of(starts_[cut.index]) < 0;
    return {from_the_end ? length - (cut.length - cut.start) : Expr(cut.start),
            cut.is_open ? length - (cut.length - cut.end) : Expr(cut.end)};
  }

  /// A crop to `size`: from where it started, or else about the middle.
  static SliceBounds crop(const Cut& cut, Expr length, Expr size) {
    const bool is_central = cut.start > 0 && cut.start == (cut.length - (cut.end - cut.start)) / 2;
    const Expr start = is_central                               ? floor_div(length - size, 2)
                       : cut.end == cut.length && cut.start > 1 ? length - size
                                                                : Expr(cut.start);
    return {start, start + size};
  }

  Justification offer_candidates() {
    using Found = std::optional<SliceBounds>;
    const auto all = [this](auto holds) { return std::all_of(cuts_.begin(), cuts_.end(), holds); };
    const auto keep = [this](const Cut& cut, Expr length) -> Found { return as_written(cut, length); };
    // A shift or a margin of a few pixels is doubted only if the grammar has a good formula for it.
    const auto is_short = [](int64_t bound) { return std::abs(bound) <= longest_plain_margin; };
    const bool is_plain = all([&](const Cut& cut) {
      return cut.start >= cut.end ||
             (is_short(walk_.value_of(starts_[cut.index])) && (cut.is_open || is_short(cut.end)));
    });
    Justification why{.doubt = is_plain ? Doubt::slight : Doubt::strong};
    const auto offer_earlier = [this] {
      offer("earlier", Likelihood::likely, [this](const Cut& cut, Expr length) -> Found {
        const Dims known = walk_.known_lengths(cut.end - cut.start, role_of(length));
        // A crop keeps more than half. Half a side equals the next stage's side by coincidence.
        const bool is_crop = cut.step == 1 && 2 * (cut.end - cut.start) > cut.length;
        return known.empty() || !is_crop ? std::nullopt : Found(crop(cut, length, known[0]));
      });
    };
    // A crop that cuts nothing off at the export size is there for the sizes at which it does.
    if (all([this](const Cut& cut) {
          return !cut.is_open && cut.end - cut.start == cut.length && input_[cut.axis].pieces.empty();
        }))
      offer_earlier();
    const bool at_boundaries = offer("pieces", Likelihood::likely, [this](const Cut& cut, Expr) -> Found {
      const auto start = boundary_at(walk_, input_[cut.axis], cut.start);
      const auto end = boundary_at(walk_, input_[cut.axis], cut.end);
      return start && end ? Found({*start, *end}) : std::nullopt;
    });
    if (at_boundaries && all([this](const Cut& cut) { return !input_[cut.axis].pieces.empty(); })) {
      why.proof = cuts_at_seams();
    }
    // A small constant start, with an end that follows the length, is a margin that the program wrote as such.
    const bool is_margin = all([](const Cut& cut) { return cut.is_open && (cut.start <= 4 || cut.start < cut.step); });
    if (is_margin && offer("keep", Likelihood::likely, keep) &&
        all([](const Cut& c) { return 2 * c.start != c.length; })) {
      why.doubt = Doubt::none;
    }
    const LearnedConstraint* first_constraint = walk_.constraint(cuts_[0].axis);
    const bool joined = offer("joined", Likelihood::likely, [this](const Cut& cut, Expr length) -> Found {
      const LearnedConstraint* constraint = walk_.constraint(cut.axis);
      return constraint != nullptr && constraint->is_certain && cut.step == 1
                 ? Found(crop(cut, length, constraint->length))
                 : std::nullopt;
    });
    if (joined && candidates_.size() == 1 && all([](const Cut& cut) { return cut.start == 0; })) {
      why.proof = walk_.proof_by(*first_constraint);
    }
    if (all([](const Cut& cut) { return cut.start < 4 && cut.end <= 4 && 2 * cut.end < cut.length; })) {
      offer("keep", Likelihood::likely, keep);
    }
    offer_earlier();
    offer("fraction", Likelihood::likely, [](const Cut& cut, Expr length) -> Found {
      const int64_t parts = cut.length / std::gcd(cut.length, std::gcd(cut.start, cut.end));
      if (parts > 4) return std::nullopt;
      const Expr start = floor_div(length * (cut.start * parts / cut.length), parts);
      const bool is_central = cut.start + cut.end == cut.length;
      return SliceBounds{start,
                         is_central ? length - start : floor_div(length * (cut.end * parts / cut.length), parts)};
    });
    offer("margins", Likelihood::likely, [](const Cut& cut, Expr length) -> Found {
      const auto nearest = [&](int64_t at) { return 2 * at > cut.length ? length - (cut.length - at) : Expr(at); };
      return SliceBounds{nearest(cut.start), nearest(cut.end)};
    });
    offer("keep", Likelihood::likely, keep);
    offer("centre", Likelihood::fallback,
          [](const Cut& cut, Expr length) -> Found { return crop(cut, length, cut.end - cut.start); });
    return why;
  }

  void decide() {
    walk_.infer();
    kept_shape_ = lengths_of(walk_.output_axes());
    const Justification why = offer_candidates();
    if (candidates_.empty()) return;
    const Candidate taken = walk_.choose(std::move(candidates_), why);
    Axes axes = walk_.output_axes();
    for (std::size_t i = 0; i < cuts_.size(); ++i) {
      const Cut& cut = cuts_[i];
      const Expr length = input_[cut.axis].length;
      // A bound at a fixed distance from the end needs no computing.
      const auto shortest = [length](Expr bound) {
        const auto distance = (bound - length).constant();
        return !distance ? bound : Expr(*distance == 0 ? the_end : *distance);
      };
      starts_[cut.index] = shortest(taken.numbers[2 * i]);
      ends_[cut.index] = shortest(taken.numbers[2 * i + 1]);
      axes[cut.axis] = part_of(walk_, input_[cut.axis], taken.numbers[2 * i], taken.shape[cut.axis]);
      if (!cut.is_open && input_[cut.axis].pieces.empty() && cut.end - cut.start > 1)
        axes[cut.axis].chosen_by = {{walk_.node_index(), cut.axis}};
    }
    if (taken.name != "keep") {
      walk_.editor.set_list(1, starts_, "starts", 10);
      walk_.editor.set_list(2, ends_, "ends", 10);
    }
    walk_.set_output(0, std::move(axes));
  }

  Walk& walk_;
  Axes input_;
  Dims starts_;
  Dims ends_;
  Dims kept_shape_;
  std::vector<Cut> cuts_;
  std::vector<Candidate> candidates_;
};

}  // namespace

std::optional<Expr> boundary_at(const Walk& walk, const Axis& axis, int64_t position) {
  Expr boundary = 0;
  for (const Axis& piece : axis.pieces) {
    const int64_t inside = position - walk.value_of(boundary);
    if (inside == 0 || (inside > 0 && piece.length.is_constant() && inside < walk.value_of(piece.length)))
      return boundary + inside;
    boundary += piece.length;
  }
  if (position == 0) return 0;
  return position == walk.value_of(axis.length) ? std::optional(axis.length) : std::nullopt;
}

void repair_slice(Walk& walk) { SliceRepair(walk).repair(); }

void repair_split(Walk& walk) {
  const int64_t along = normalize_axis(dynamic_cast<const Split&>(*walk.node().op).axis, walk.input(0).rank());
  const Axes input = walk.axes(0);
  const Axis& axis = input[along];
  const auto written = walk.has_input(1) ? walk.operands().constant_ints(1) : std::nullopt;
  if (!written || written->empty() || axis.length.is_constant()) return;

  std::vector<Candidate> candidates;
  const auto offer = [&](const char* name, auto border_at) {
    Dims lengths;
    Expr start = 0;
    int64_t position = 0;
    for (const int64_t length : *written) {
      const std::optional<Expr> end = border_at(position += length);
      if (!end) return;
      lengths.push_back(*end - start);
      start = *end;
    }
    Dims shape = lengths_of(input);
    shape[along] = lengths[0];
    candidates.push_back({name, "splits into " + in_brackets(lengths), shape, lengths});
  };
  const int64_t total = walk.value_of(axis.length);
  offer("pieces", [&](int64_t position) { return boundary_at(walk, axis, position); });
  const bool at_boundaries = !candidates.empty();
  const auto longest = std::max_element(written->begin(), written->end());
  const int64_t before_longest = std::accumulate(written->begin(), longest, int64_t{0});
  const auto in_proportion = [&](int64_t position) { return ceil_div(axis.length * position, total); };
  if (std::count(written->begin(), written->end(), *longest) == ssize(*written)) offer("fraction", in_proportion);
  // Rows and columns that were concatenated as [H + W] before the export, or a few tokens before the pixels.
  offer("margins", [&](int64_t position) {
    return position <= before_longest ? Expr(position) : axis.length - (total - position);
  });
  offer("fraction", in_proportion);
  constexpr int64_t most_plain_parts = 8;
  candidates.back().is_far_fetched = total / std::gcd(total, *longest) > most_plain_parts;
  const Dims lengths =
      walk.choose(std::move(candidates), {at_boundaries ? std::optional(cuts_at_seams()) : std::nullopt}).numbers;

  Editor& editor = walk.editor;
  const bool takes_lengths = walk.problem.subject().opset() >= 13;
  if (takes_lengths) editor.set_list(1, lengths);
  Expr start = 0;
  for (std::size_t i = 0; i < lengths.size(); start += lengths[i++]) {
    Axes axes = input;
    axes[along] = part_of(walk, axis, start, lengths[i]);
    walk.set_output(i, std::move(axes));
    if (takes_lengths) continue;
    // Before opset 13 a Split's lengths are constants, so it becomes Slices.
    editor.need_opset(10);
    const std::vector<std::string> inputs = {walk.name(0), editor.list({start}), editor.list({start + lengths[i]}),
                                             editor.list({along})};
    const std::string output = walk.problem.subject().proto_of(walk.node()).outputs[i];
    if (i + 1 < lengths.size()) {
      editor.add_as(output, "Slice", inputs);
    } else {
      editor.become("Slice", inputs);
      editor.edited().outputs = {output};
    }
  }
}

}  // namespace anysize::unfreezer
