#pragma once

#include "graph/op.h"

namespace anysize {

struct Transpose final : Op {
  /// Where it is not set, the axes are reversed.
  std::optional<std::vector<int64_t>> perm;

  /// For each axis of the output, the axis of the input that it is.
  std::vector<int64_t> permutation(int64_t rank) const;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t /*index*/) const override { return true; }
};

}  // namespace anysize
