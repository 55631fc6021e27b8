// RNN, GRU and LSTM. They differ only in how one step turns its gates into the next state.
#pragma once

#include "graph/op.h"
#include "ops/activation.h"

namespace anysize {

struct Recurrent final : Op {
  /// Numbered by how many gates each has. A GRU's are update, reset and candidate; an LSTM's input, output, forget
  /// and cell.
  enum class Cell { rnn = 1, gru = 3, lstm = 4 };
  enum class Direction { forward, reverse, bidirectional };
  enum Input : int64_t { x_input, w_input, r_input, bias_input, lengths_input, h_input, c_input, peephole_input };

  Cell cell = Cell::rnn;
  Direction direction = Direction::forward;
  /// Those of the forward pass, then those of the reverse one.
  std::vector<Activation> functions;
  std::optional<float> clip;
  bool batch_first = false;
  bool linear_before_reset = false;
  bool couples_forget_gate = false;

  int64_t gates() const { return static_cast<int64_t>(cell); }
  int64_t passes() const { return direction == Direction::bidirectional ? 2 : 1; }
  bool runs_backward(int64_t pass) const { return pass == 1 || direction == Direction::reverse; }
  std::span<const Activation> functions_of(int64_t pass) const {
    return std::span(functions).subspan(pass * functions.size() / passes(), functions.size() / passes());
  }

  /// Throws an Error unless a sample's `length` is within the input's `steps`.
  static void check_length(int64_t sample, int64_t length, int64_t steps);

  void infer(Inference& node) const override;
  void run(Call& call) const override;
  Expr flops(const Operands& inputs, const Dims& output) const override;
};

}  // namespace anysize
