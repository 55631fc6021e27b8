// Operators that leave the elements in their order and change at most the shape.
#pragma once

#include "graph/op.h"

namespace anysize {

/// Output 0 has the elements of input 0 in the same row-major order, so the two may share memory.
struct Reshaping : Op {
  void run(Call& call) const override;
  bool moves_input(int64_t index) const override { return index == 0; }
};

struct Reshape final : Reshaping {
  /// Whether a 0 in the target is a length, rather than "as the input".
  bool allow_zero = false;

  void infer(Inference& node) const override;
};

struct Flatten final : Reshaping {
  /// May count from the end.
  int64_t axis = 1;

  void infer(Inference& node) const override;
};

struct Squeeze final : Reshaping {
  void infer(Inference& node) const override;
};

struct Unsqueeze final : Reshaping {
  void infer(Inference& node) const override;
};

struct Identity final : Reshaping {
  void infer(Inference& node) const override;
};

/// As at inference: nothing is dropped, and the optional output 1 is all true.
struct Dropout final : Reshaping {
  /// Before opset 10 the mask has the data's type.
  bool boolean_mask = true;

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  bool moves_input(int64_t /*index*/) const override { return false; }
};

}  // namespace anysize
