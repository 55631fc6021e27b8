// Runs a subgraph in place of the node that ONNX Runtime fused from it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ort.h"
#include "subgraph.h"

namespace anysize::provider {

class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(std::shared_ptr<Subgraph> subgraph, Ort::ConstNode fused);

 private:
  void compute(Ort::KernelContext context) const;

  std::shared_ptr<Subgraph> subgraph_;
  /// The places of the subgraph's inputs and outputs among those of the fused node.
  std::vector<std::size_t> input_places_;
  std::vector<std::size_t> output_places_;
};

}  // namespace anysize::provider
