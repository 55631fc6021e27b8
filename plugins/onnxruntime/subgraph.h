// A group of nodes as a model of its own, with its sizes free.
//
// One engine nearly always serves all runs. Another is compiled when an input turns out not to be as ONNX Runtime
// declared it: its rank was unknown, the file's note of its shape was stale, or it is a weight that the run replaces.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "anysize/engine.h"
#include "default_weight.h"
#include "graph.h"
#include "partition.h"

namespace anysize::provider {

class Subgraph {
 public:
  struct Input {
    DeclaredTensor declared;
    /// Null unless it is a weight that a run may replace.
    std::unique_ptr<DefaultWeight> weight;
  };

  /// Throws the Error of a group that anysize cannot compile.
  Subgraph(const Graph& graph, const Group& group, Options options);

  const std::vector<Input>& inputs() const { return inputs_; }
  const std::vector<std::string>& outputs() const { return outputs_; }

  struct Call {
    Engine engine;
    Named<Tensor> inputs;
  };

  /// The engine for a tensor for each of `inputs`, and those of them that it takes. Threads may call it at once.
  Call prepare(std::span<const Tensor> tensors);

 private:
  /// How an engine takes each input: one of these two, or else at that rank, with every axis free.
  using Forms = std::vector<int>;
  static constexpr int as_declared = -1;
  static constexpr int as_weight = -2;

  void compile_ahead();
  Engine compile(const Forms& forms) const;

  Options options_;
  std::vector<Ort::OperatorSet> opsets_;
  std::vector<Input> inputs_;
  std::vector<std::string> outputs_;
  /// The nodes, constants and outputs, in ONNX's wire format. It is dropped if no other engine can be needed.
  std::string body_;
  std::mutex mutex_;
  std::map<Forms, Engine> engines_;
};

}  // namespace anysize::provider
