#include "image/geometry.h"

#include <algorithm>
#include <cmath>

namespace anysize::image {
namespace {

using FitKind = FitStep::Kind;

/// Cropping a thin picture first scales it far beyond `longest_side`, but only the part that is kept is computed.
constexpr double longest_resized_side = 1 << 30;

/// Lengths that are whole in exact arithmetic must not lose a pixel to rounding.
constexpr double slack = 1e-6;

double real(int64_t length) { return static_cast<double>(length); }

/// A size that is not yet rounded, so that steps in a row round once.
struct Extent {
  double height = 0;
  double width = 0;

  explicit Extent(Size size) : height(real(size.height)), width(real(size.width)) {}

  Extent times(double factor) const {
    Extent scaled = *this;
    scaled.height *= factor;
    scaled.width *= factor;
    return scaled;
  }
  double factor_to_fit(Size size) const { return std::min(real(size.height) / height, real(size.width) / width); }
  double factor_to_cover(Size size) const { return std::max(real(size.height) / height, real(size.width) / width); }

  Size rounded_down() const { return {whole(std::floor(height + slack)), whole(std::floor(width + slack))}; }
  Size rounded_up() const { return {whole(std::ceil(height - slack)), whole(std::ceil(width - slack))}; }
  Size rounded() const { return {whole(std::nearbyint(height)), whole(std::nearbyint(width))}; }

 private:
  static int64_t whole(double length) {
    if (length > longest_resized_side) fail<ShapeError>("the fit would make a side of {:.0f} pixels", length);
    return std::max<int64_t>(static_cast<int64_t>(length), 1);
  }
};

class Planner {
 public:
  Planner(Size picture, const Target& target, Held held) : target_(target), held_(held), extent_(picture) {}

  void take(const FitStep& step) {
    const double longer = std::max(extent_.height, extent_.width);
    switch (step.kind) {
      case FitKind::scale: scale(step.number); break;
      case FitKind::longest: scale(step.number / longer); break;
      case FitKind::shortest: scale(step.number / std::min(extent_.height, extent_.width)); break;
      case FitKind::limit: scale(std::min(step.number / longer, 1.0)); break;
      case FitKind::multiple: pad_to_multiple(static_cast<int64_t>(step.number)); break;
      case FitKind::stretch: extent_ = Extent(goal_of(step).size); break;
      case FitKind::letterbox: letterbox(goal_of(step)); break;
      case FitKind::crop: crop(goal_of(step)); break;
      case FitKind::pad: pad(goal_of(step).size); break;
    }
    is_first_step_ = false;
  }

  std::vector<FitStage> finish() {
    const Size size = extent_.rounded_down();
    if (stages_.empty() || size != stages_.back().canvas) add({size, size});
    return std::move(stages_);
  }

 private:
  struct Goal {
    Size size;
    /// Whether the step or the model fixes this size. If not, the picture is scaled only where it must be.
    bool is_fixed = true;
  };

  void scale(double factor) { extent_ = extent_.times(factor); }

  void add(const FitStage& stage) {
    check_size(held_, stage.canvas, "the fitted picture would be");
    stages_.push_back(stage);
    extent_ = Extent(stage.canvas);
  }

  void pad_to_multiple(int64_t multiple) {
    const Size size = extent_.rounded_down();
    add({size, {round_up(size.height, multiple), round_up(size.width, multiple)}});
  }

  void pad(Size canvas) {
    const Size size = extent_.rounded_down();
    if (size.height > canvas.height || size.width > canvas.width) {
      fail<ShapeError>("a picture of {} cannot be padded to {}\n  letterbox, crop and stretch also shrink a picture",
                       describe(size), describe(canvas));
    }
    add({size, canvas});
  }

  void letterbox(Goal goal) {
    const double factor = extent_.factor_to_fit(goal.size);
    const Size size = goal.is_fixed || factor < 1 ? extent_.times(factor).rounded() : extent_.rounded_down();
    add({size, goal.size, (goal.size.height - size.height) / 2, (goal.size.width - size.width) / 2});
  }

  /// As the first step it scales to cover the goal. After another step, which has chosen the scale, it only cuts.
  void crop(Goal goal) {
    const double factor = extent_.factor_to_cover(goal.size);
    if (is_first_step_ && (goal.is_fixed || factor > 1)) scale(factor);
    const Size size = extent_.rounded_down();
    // An odd pixel goes where torchvision puts it.
    const auto centre = [](int64_t spare) {
      return spare > 0 ? spare / 2 : static_cast<int64_t>(std::nearbyint(real(spare) / 2));
    };
    add({size, goal.size, centre(goal.size.height - size.height), centre(goal.size.width - size.width)});
  }

  /// The size that a step would come to within `bounds`, if the model had no other rule.
  std::pair<Size, Prefer> wish(FitKind kind, const Bounds& bounds) const {
    const bool fixes_a_side = bounds.fixes_height() || bounds.fixes_width();
    if (kind == FitKind::letterbox) {
      const double factor = extent_.factor_to_fit(bounds.most);
      return {fixes_a_side || factor < 1 ? extent_.times(factor).rounded_up() : extent_.rounded_down(), Prefer::larger};
    }
    if (kind == FitKind::crop) {
      const double factor = extent_.factor_to_cover(bounds.least);
      const bool scales = is_first_step_ && (fixes_a_side || factor > 1);
      return {extent_.times(scales ? factor : 1).rounded_down(), Prefer::smaller};
    }
    if (kind == FitKind::pad) return {extent_.rounded_down(), Prefer::larger};
    // A free side keeps its proportion to a fixed one.
    if (bounds.fixes_height())
      return {extent_.times(real(bounds.most.height) / extent_.height).rounded(), Prefer::nearest};
    if (bounds.fixes_width())
      return {extent_.times(real(bounds.most.width) / extent_.width).rounded(), Prefer::nearest};
    return {extent_.rounded_down(), Prefer::nearest};
  }

  Goal goal_of(const FitStep& step) const {
    if (step.target) return {*step.target};
    const Size now = extent_.rounded_down();
    // Among profiles, pad and letterbox prefer one that holds the whole picture. Then the nearest size wins.
    const auto cost = [&](Size size) {
      const bool shrinks = size.height < now.height || size.width < now.width;
      return std::pair(shrinks && (step.kind == FitKind::pad || step.kind == FitKind::letterbox),
                       std::abs(size.height - now.height) + std::abs(size.width - now.width));
    };
    std::optional<Goal> best;
    for (const Bounds& bounds : target_.bounds) {
      const auto [wanted, prefer] = wish(step.kind, bounds);
      const std::optional<Size> size = target_.nearest(wanted, prefer, bounds);
      if (size && (!best || cost(*size) < cost(best->size)))
        best = {*size, bounds.fixes_height() || bounds.fixes_width()};
    }
    if (!best) {
      fail<ShapeError>(
          "the model takes no size near {}\n  name one that it takes, as in letterbox:480x640; "
          "`anysize check` shows them",
          describe(now));
    }
    return *best;
  }

  const Target& target_;
  Held held_;
  Extent extent_;
  bool is_first_step_ = true;
  std::vector<FitStage> stages_;
};

}  // namespace

void check_size(Held held, Size size, std::string_view subject, int64_t channels) {
  if (held == Held::whole) return check_limits_or_advise<ShapeError>(size, subject, channels);
  check_sides<ShapeError>(size, subject);
}

std::vector<FitStage> plan_stages(Size picture, std::span<const FitStep> steps, const Target& target, Held held) {
  Planner planner(picture, target, held);
  for (const FitStep& step : steps) planner.take(step);
  return planner.finish();
}

Placement placement_of(Size picture, std::span<const FitStage> stages) {
  Placement placement;
  const auto move = [&](std::size_t axis, int64_t from, int64_t to, int64_t shift) {
    const double factor = real(to) / real(from);
    placement.scale[axis] *= factor;
    placement.offset[axis] = placement.offset[axis] * factor + real(shift);
  };
  for (const FitStage& stage : stages) {
    move(0, picture.width, stage.resized.width, stage.left);
    move(1, picture.height, stage.resized.height, stage.top);
    picture = stage.canvas;
  }
  return placement;
}

}  // namespace anysize::image
