#include "api/output_requests.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace anysize {
namespace {

void check_no_overlap(const std::string& name, const Tensor& into, const Named<Tensor>& others) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data()); };
  for (const auto& [other_name, other] : others) {
    const bool overlaps =
        std::max(start(into), start(other)) < std::min(start(into) + into.bytes(), start(other) + other.bytes());
    if (overlaps && other.gpu() == into.gpu() && &other != &into)
      fail<Error>("the memory given for output '{}' overlaps that of '{}'", name, other_name);
  }
}

}  // namespace

std::size_t index_of_output(const CompiledModel& model, std::string_view name) {
  std::vector<std::string> names;
  for (const OutputSpec& output : model.outputs()) {
    if (output.name == name) return names.size();
    names.push_back(fmt::format("'{}'", output.name));
  }
  fail<ShapeError>("the model has no output '{}'; it gives {}", name, join_in_words(names));
}

std::vector<OutputRequest> requests_for(const CompiledModel& model, const Named<Tensor>& inputs,
                                        const RunOptions& options) {
  if (options.outputs.empty() && options.out.empty()) return {};
  std::vector<OutputRequest> requests;
  for (const OutputSpec& output : model.outputs()) requests.push_back({options.outputs.empty(), {}, output.name});
  for (const std::string& name : options.outputs) requests[index_of_output(model, name)].wanted = true;
  for (const auto& [name, into] : options.out) {
    OutputRequest& request = requests[index_of_output(model, name)];
    if (!request.wanted) fail<Error>("memory is given for output '{}', which is not among those asked for", name);
    check_no_overlap(name, into, inputs);
    check_no_overlap(name, into, options.out);
    request.into = into;
  }
  return requests;
}

}  // namespace anysize
