// RNN, GRU and LSTM. They differ only in how one step turns its gates into the next state.
#include <algorithm>

#include "base/convert.h"
#include "base/fail.h"
#include "ops/activation.h"
#include "ops/compose.h"
#include "ops/matrix_product.h"
#include "ops/table.h"

namespace anysize {
namespace {

/// Numbered by how many gates each has.
enum class Cell { rnn = 1, gru = 3, lstm = 4 };
enum class Direction { forward, reverse, bidirectional };

enum Input : int64_t { x_input, w_input, r_input, bias_input, lengths_input, h_input, c_input, peephole_input };

/// One direction's parameters and state.
struct Pass {
  int64_t hidden;
  std::span<const Activation> functions;
  /// For each gate, [hidden, hidden], transposed.
  std::vector<std::vector<double>> recurrence;
  const double* recurrence_bias;
  const double* peepholes;
  std::vector<double> scratch;

  /// Adds gate `gate`'s share of `state` to `sums`.
  void recur(int64_t gate, const double* state, double* sums) const {
    for (int64_t i = 0; i < hidden; ++i) sums[i] += recurrence_bias[gate * hidden + i];
    multiply_add<double>(1, hidden, hidden, {state, hidden}, recurrence[gate].data(), sums);
  }
};

struct Recurrent final : Op {
  Cell cell = Cell::rnn;
  Direction direction = Direction::forward;
  /// Those of the forward pass, then those of the reverse one.
  std::vector<Activation> functions;
  std::optional<float> clip;
  bool batch_first = false;
  bool linear_before_reset = false;
  bool couples_forget_gate = false;

  int64_t gates() const { return static_cast<int64_t>(cell); }
  int64_t directions() const { return direction == Direction::bidirectional ? 2 : 1; }
  double clipped(double x) const { return clip ? std::clamp<double>(x, -*clip, *clip) : x; }

  void infer(Inference& node) const override {
    node.expect_float(x_input);
    node.expect_rank(x_input, 3);
    node.expect_rank(r_input, 3);
    const Dims& x = node.shape(x_input);
    const Expr steps = x[batch_first ? 1 : 0];
    const Expr batch = x[batch_first ? 0 : 1];
    const Expr hidden = node.shape(r_input)[2];
    const Dims state = batch_first ? Dims{batch, directions(), hidden} : Dims{directions(), batch, hidden};
    const auto require_shape = [&node](int64_t index, const Dims& needed, std::string_view what) {
      if (index > r_input && !node.has_input(index)) return;
      node.expect_rank(index, ssize(needed));
      const std::string complaint = fmt::format("gets {} with a length of {{}} where it needs {{}}", what);
      for (std::size_t a = 0; a < needed.size(); ++a) node.require_equal(node.shape(index)[a], needed[a], complaint);
    };
    require_shape(w_input, {directions(), gates() * hidden, x[2]}, "weights");
    require_shape(r_input, {directions(), gates() * hidden, hidden}, "recurrence weights");
    require_shape(bias_input, {directions(), 2 * gates() * hidden}, "biases");
    require_shape(lengths_input, {batch}, "sequence lengths");
    require_shape(h_input, state, "an initial state");
    require_shape(c_input, state, "an initial cell state");
    require_shape(peephole_input, {directions(), 3 * hidden}, "peepholes");
    node.set_output(0, node.dtype(0),
                    batch_first ? Dims{batch, steps, directions(), hidden} : Dims{steps, directions(), batch, hidden});
    node.set_output(1, node.dtype(0), state);
    if (cell == Cell::lstm) node.set_output(2, node.dtype(0), state);
  }

  // Each step gets the input's share of its gates in `sums`.

  void rnn_step(const Pass& pass, double* sums, double* h) const {
    pass.recur(0, h, sums);
    for (int64_t i = 0; i < pass.hidden; ++i) h[i] = pass.functions[0](clipped(sums[i]));
  }

  void gru_step(Pass& pass, double* sums, double* h) const {
    const int64_t n = pass.hidden;
    double* update = sums;
    double* reset = sums + n;
    double* candidate = sums + 2 * n;
    pass.recur(0, h, update);
    pass.recur(1, h, reset);
    for (int64_t i = 0; i < 2 * n; ++i) sums[i] = pass.functions[0](clipped(sums[i]));
    if (linear_before_reset) {
      pass.scratch.assign(n, 0);
      pass.recur(2, h, pass.scratch.data());
      for (int64_t i = 0; i < n; ++i) candidate[i] += reset[i] * pass.scratch[i];
    } else {
      for (int64_t i = 0; i < n; ++i) reset[i] *= h[i];
      pass.recur(2, reset, candidate);
    }
    for (int64_t i = 0; i < n; ++i)
      h[i] = (1 - update[i]) * pass.functions[1](clipped(candidate[i])) + update[i] * h[i];
  }

  /// The gates are in the order input, output, forget, cell.
  void lstm_step(const Pass& pass, double* sums, double* h, double* c) const {
    const int64_t n = pass.hidden;
    for (int64_t gate = 0; gate < 4; ++gate) pass.recur(gate, h, sums + gate * n);
    for (int64_t i = 0; i < n; ++i) {
      const auto open = [&](int64_t gate) {
        return pass.functions[0](clipped(sums[gate * n + i] + pass.peepholes[gate * n + i] * c[i]));
      };
      const double in = open(0);
      c[i] = (couples_forget_gate ? 1 - in : open(2)) * c[i] + in * pass.functions[1](clipped(sums[3 * n + i]));
      h[i] = open(1) * pass.functions[2](c[i]);
    }
  }

  /// An optional input or zeros, with its batch axis second if it `has_batch`.
  std::vector<double> read(const Call& call, int64_t index, int64_t size, bool has_batch = false) const {
    if (!call.has_input(index)) return std::vector<double>(size);
    return read_as<double>(has_batch && batch_first ? permuted(call.input(index), {1, 0, 2}) : call.input(index));
  }

  void write(Call& call, int64_t index, const Shape& shape, const std::vector<double>& values) const {
    if (!call.has_output(index)) return;
    const Tensor result = make_tensor(DType::float64, shape, values);
    convert(batch_first ? permuted(result, moving_axis(ssize(shape), ssize(shape) - 2, 0)) : result,
            call.output(index));
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(x_input).shape();
    const int64_t steps = shape[batch_first ? 1 : 0];
    const int64_t batch = shape[batch_first ? 0 : 1];
    const int64_t hidden = call.input(r_input).shape()[2];
    const int64_t width = gates() * hidden;
    const auto x = read(call, x_input, 0, true);
    const auto w = read(call, w_input, 0);
    const auto r = read(call, r_input, 0);
    const auto bias = read(call, bias_input, directions() * 2 * width);
    const auto peepholes = read(call, peephole_input, directions() * 3 * hidden);
    const Shape lengths =
        call.has_input(lengths_input) ? read_as<int64_t>(call.input(lengths_input)) : Shape(batch, steps);
    auto h = read(call, h_input, directions() * batch * hidden, true);
    auto c = read(call, c_input, directions() * batch * hidden, true);
    std::vector<double> y(checked_multiply(steps, ssize(h)));

    for (int64_t d = 0; d < directions() && !h.empty(); ++d) {
      const int64_t count = ssize(functions) / directions();
      Pass pass{hidden,
                std::span(functions).subspan(d * count, count),
                {},
                &bias[(2 * d + 1) * width],
                &peepholes[d * 3 * hidden]};
      for (int64_t gate = 0; gate < gates(); ++gate) {
        pass.recurrence.push_back(transposed(&r[(d * width + gate * hidden) * hidden], hidden, hidden));
      }
      std::vector<double> sums(steps * batch * width);
      for (int64_t row = 0; row < steps * batch; ++row) std::copy_n(&bias[2 * d * width], width, &sums[row * width]);
      multiply_add<double>(steps * batch, width, shape[2], {x.data(), shape[2]},
                           transposed(w.data() + d * width * shape[2], width, shape[2]).data(), sums.data());
      for (int64_t b = 0; b < batch; ++b) {
        if (lengths[b] < 0 || lengths[b] > steps) fail<Error>("sequence {} is {} steps of {}", b, lengths[b], steps);
        const int64_t state = (d * batch + b) * hidden;
        for (int64_t i = 0; i < lengths[b]; ++i) {
          const int64_t t = d == 1 || direction == Direction::reverse ? lengths[b] - 1 - i : i;
          double* own_sums = &sums[(t * batch + b) * width];
          switch (cell) {
            case Cell::rnn: rnn_step(pass, own_sums, &h[state]); break;
            case Cell::gru: gru_step(pass, own_sums, &h[state]); break;
            case Cell::lstm: lstm_step(pass, own_sums, &h[state], &c[state]); break;
          }
          std::copy_n(&h[state], hidden, &y[t * ssize(h) + state]);
        }
        // An empty sequence has no last state.
        if (lengths[b] == 0) std::fill_n(&h[state], hidden, 0);
        if (lengths[b] == 0) std::fill_n(&c[state], hidden, 0);
      }
    }
    write(call, 0, {steps, directions(), batch, hidden}, y);
    write(call, 1, {directions(), batch, hidden}, h);
    write(call, 2, {directions(), batch, hidden}, c);
  }

  Expr flops(const Operands& inputs, const Dims& /*output*/) const override {
    const Dims& x = inputs.shape(x_input);
    return 2 * x[0] * x[1] * (product(inputs.shape(w_input)) + product(inputs.shape(r_input)));
  }
};

/// The functions that take parameters use up `activation_alpha` and `activation_beta` in turn.
std::vector<Activation> read_functions(const Attributes& attributes, const std::vector<std::string>& names) {
  auto alphas = attributes.get<std::vector<float>>("activation_alpha", {});
  auto betas = attributes.get<std::vector<float>>("activation_beta", {});
  const auto take = [](std::vector<float>& list, float& parameter) {
    if (list.empty()) return;
    parameter = list.front();
    list.erase(list.begin());
  };
  std::vector<Activation> functions;
  for (const std::string& name : names) {
    Activation f = name == "Affine" ? Activation() : Activation::named(name);
    if (name == "Affine") take(alphas, f.scale);
    if (name == "Affine") take(betas, f.shift);
    if (f.alpha != 0) take(alphas, f.alpha);
    if (f.beta != 0) take(betas, f.beta);
    functions.push_back(f);
  }
  return functions;
}

std::shared_ptr<const Op> make(Cell cell, const OpSpec& spec, std::vector<std::string> names) {
  const Attributes& attributes = spec.attributes;
  auto op = std::make_shared<Recurrent>();
  op->cell = cell;
  op->direction = attributes.choice<Direction>("direction", {"forward", "reverse", "bidirectional"});
  op->clip = attributes.find<float>("clip");
  if (op->clip && !(*op->clip > 0)) fail("clip is {}; it must be positive", *op->clip);
  op->batch_first = attributes.flag("layout");
  op->linear_before_reset = attributes.flag("linear_before_reset");
  op->couples_forget_gate = attributes.flag("input_forget");
  const std::vector<std::string> defaults = names;
  if (op->directions() == 2) names.insert(names.end(), defaults.begin(), defaults.end());
  op->functions = read_functions(attributes, attributes.get("activations", names));
  if (op->functions.size() < names.size())
    fail("it has {} activations and needs {}", op->functions.size(), names.size());
  op->functions.resize(names.size());
  return op;
}

}  // namespace

std::shared_ptr<const Op> make_rnn(const OpSpec& spec) { return make(Cell::rnn, spec, {"Tanh"}); }
std::shared_ptr<const Op> make_gru(const OpSpec& spec) { return make(Cell::gru, spec, {"Sigmoid", "Tanh"}); }
std::shared_ptr<const Op> make_lstm(const OpSpec& spec) { return make(Cell::lstm, spec, {"Sigmoid", "Tanh", "Tanh"}); }

}  // namespace anysize
