#include "recipes/formula.h"

#include <algorithm>

#include "recipes/primitives.h"

namespace anysize {

std::optional<Formula> Formula::of(const Step& step) {
  const auto* kernel = dynamic_cast<const FormulaKernel*>(step.kernel.get());
  if (kernel == nullptr) return std::nullopt;
  Formula formula;
  formula.inputs_ = step.inputs;
  formula.operations_ = kernel->operations();
  return formula;
}

Formula::Term Formula::read(const View& view) {
  const auto index = static_cast<int>(std::find(inputs_.begin(), inputs_.end(), view) - inputs_.begin());
  if (index == ssize(inputs_)) inputs_.push_back(view);
  return {true, index};
}

Step Formula::step(const Primitives& primitives, const View& output) const {
  Step step{primitives.formula(operations_), {}, {output}};
  for (const View& input : inputs_) step.inputs.push_back(input.broadcast_to(output.shape));
  return step;
}

}  // namespace anysize
