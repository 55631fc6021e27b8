#include "provider.h"

#include <fmt/core.h>

#include "claims.h"
#include "kernel.h"

namespace anysize::provider {

Provider::Provider(Options options, Ort::Logger logger) : OrtEp{}, options_(std::move(options)), logger_(logger) {
  ort_version_supported = api_version;
  GetName = [](const OrtEp*) noexcept { return provider_name; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** fused_nodes, size_t count, OrtNodeComputeInfo** kernels,
               OrtNode**) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->make_kernels({fused_nodes, count}, kernels); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Kernel*>(kernel);
  };
}

void Provider::claim(Ort::ConstGraph handle, OrtEpGraphSupportInfo* support) {
  // The body of an If or a Loop is offered before its node, which could not be taken whole once the body was fused.
  // The main graph is offered again after functions are expanded, and 1.24 would then reuse its fused nodes' names.
  if (handle.GetParentNode() != nullptr || has_made_kernels_) return;

  claimed_.clear();
  const Graph graph(handle);
  const Claims claims = claim_nodes(graph, options_);
  std::size_t taken = 0;
  for (const auto& [group, subgraph] : claims.subgraphs) {
    std::vector<const OrtNode*> nodes;
    for (const std::size_t place : group) nodes.push_back(graph.nodes[place].handle);
    const OrtNodeFusionOptions fusion{.ort_version_supported = api_version, .drop_constant_initializers = true};
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
    for (const std::string& output : subgraph->outputs()) claimed_[output] = subgraph;
    taken += nodes.size();
  }

  const std::size_t parts = claims.subgraphs.size();
  const std::string summary = fmt::format("anysize takes {} of {} nodes, in {} subgraph{}", taken, graph.nodes.size(),
                                          parts, parts == 1 ? "" : "s");
  const std::string declined = describe_declined(graph, claims);
  if (declined.empty()) return log(ORT_LOGGING_LEVEL_INFO, summary);
  log(ORT_LOGGING_LEVEL_WARNING, summary + ". It declines:" + declined);
}

void Provider::make_kernels(std::span<const OrtNode* const> fused_nodes, OrtNodeComputeInfo** kernels) {
  has_made_kernels_ = true;
  for (const OrtNode* each : fused_nodes) {
    const Ort::ConstNode fused(each);
    *kernels++ = new Kernel(claimed_.at(fused.GetOutputs().at(0).GetName()), fused);
  }
}

void Provider::log(OrtLoggingLevel level, const std::string& message) const {
  Ort::ThrowOnError(logger_.LogMessage(level, __FILE__, __LINE__, "anysize", printable_lines(message).c_str()));
}

}  // namespace anysize::provider
