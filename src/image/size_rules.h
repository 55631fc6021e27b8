// Finding, from a model's own rules, the size nearest to a picture's that it takes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "image/picture_input.h"

namespace anysize::image {

/// The side that a search tries first. It tries the other if the bounds leave nothing on that one.
enum class Prefer { larger, smaller, nearest };

/// The rules that concern some inputs and no others, for when those all have the same size and batch.
class SizeRules {
 public:
  SizeRules(std::span<const PictureInput> inputs, const CompiledModel& model);

  /// Why the rules refuse a size. Empty if they do not.
  std::string objection(Size size, int64_t batch) const;

  /// It looks a few thousand pixels each way.
  std::optional<Size> nearest(Size wanted, Prefer prefer, const Bounds& bounds, int64_t batch) const;

 private:
  class Trial;

  std::vector<PictureInput> inputs_;
  std::size_t symbol_count_;
  RuleSet all_;
  /// Most rules concern one side. Searching each side by its own spares a search of the plane.
  RuleSet without_width_;
  RuleSet without_height_;
};

/// `input`, and those of `others` that one of the model's rules ties to it, as the two views of a stereo pair are.
std::vector<PictureInput> with_tied_inputs(const PictureInput& input, std::span<const PictureInput> others,
                                           const CompiledModel& model);

}  // namespace anysize::image
