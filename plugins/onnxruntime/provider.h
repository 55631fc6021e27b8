// The execution provider of one session. ONNX Runtime asks which nodes it takes, fuses each group of them into one
// node, and then asks for that node's kernel.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "anysize/options.h"
#include "ort.h"
#include "subgraph.h"

namespace anysize::provider {

class Provider : public OrtEp {
 public:
  Provider(Options options, Ort::Logger logger);

 private:
  void claim(Ort::ConstGraph handle, OrtEpGraphSupportInfo* support);
  void make_kernels(std::span<const OrtNode* const> fused_nodes, OrtNodeComputeInfo** kernels);
  void log(OrtLoggingLevel level, const std::string& message) const;

  Options options_;
  Ort::Logger logger_;
  /// By the name of each output, which is how a fused node is recognised.
  std::map<std::string, std::shared_ptr<Subgraph>> claimed_;
  bool has_made_kernels_ = false;
};

}  // namespace anysize::provider
