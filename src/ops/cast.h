#pragma once

#include "graph/op.h"

namespace anysize {

/// Cast and CastLike.
struct Cast final : Op {
  /// Where it is not set, the type of input 1, whose elements are never read.
  std::optional<DType> to;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
