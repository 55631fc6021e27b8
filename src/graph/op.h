// The operator interface. An operator holds its attributes and has two jobs: a shape rule and a plain kernel.
//
// The shape rule is the only place that knows an output's shape. It runs on formulas when a model is compiled, and
// again on numbers for a node whose shape the data decides. The kernel is the constant folder, the fallback of every
// back end and the oracle of their tests, so it is written to be plainly right.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "anysize/tensor.h"
#include "graph/inference.h"

namespace anysize {

struct Graph;

/// Runs the subgraphs of one node.
class SubgraphRunner {
 public:
  virtual ~SubgraphRunner() = default;
  /// `inputs` includes the captured ones. The results own their memory and may be kept.
  virtual std::vector<Tensor> run(int subgraph, std::span<const Tensor> inputs) = 0;
};

/// One run of a reference kernel. What a node leaves out is a tensor that converts to false.
struct Call {
  std::vector<Tensor> inputs;
  /// Sized by the shape rule, and not zeroed. Only an output for which the rule gave `unknown_length()` although every
  /// input was constant arrives absent, and the kernel assigns it.
  std::vector<Tensor> outputs;
  SubgraphRunner* subgraphs = nullptr;

  bool has_input(int64_t index) const { return index < ssize(inputs) && inputs[index]; }
  bool has_output(int64_t index) const { return index < ssize(outputs) && outputs[index]; }
  const Tensor& input(int64_t index) const { return inputs.at(index); }
  Tensor& output(int64_t index = 0) { return outputs.at(index); }
};

class Op {
 public:
  virtual ~Op() = default;

  /// Checks the inputs, states what it requires of their sizes, and gives each output's type and shape.
  /// Errors need not name the node; the caller does.
  virtual void infer(Inference& node) const = 0;

  /// May rely on everything that `infer` checked or required. Bad data, such as an index out of range, is an Error.
  virtual void run(Call& call) const = 0;

  /// Whether the outputs' elements are plain copies of those of this input, and of other such inputs. Size formulas
  /// then pass through the operator with no rule of its own: the kernel is run on their positions.
  virtual bool moves_input(int64_t /*index*/) const { return false; }

  /// Multiplications and additions, for the operators where they dominate.
  virtual Expr flops(const Operands& /*inputs*/, const Dims& /*output*/) const { return 0; }

  virtual std::vector<std::shared_ptr<const Graph>> subgraphs() const { return {}; }
};

}  // namespace anysize
