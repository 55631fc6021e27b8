#pragma once

#include "graph/op.h"
#include "ops/fourier.h"

namespace anysize {

/// The Fourier transform along one axis. The last axis holds a real number, or a real and an imaginary part.
struct Dft final : Op {
  static constexpr int64_t length_input = 1;
  static constexpr int64_t axis_input = 2;

  int64_t default_axis = -2;
  bool inverse = false;
  /// The spectrum is a real signal's, and only its first half is given or taken.
  bool onesided = false;

  bool gives_reals() const { return inverse && onesided; }

  /// Both give nothing where the data decides.
  std::optional<int64_t> axis_of(const Operands& inputs) const;
  std::optional<Expr> signal_length(const Operands& inputs, int64_t axis) const;

  /// Calls `read(i)` for those of a line's `inputs` elements that it needs, and `write(i, value)` for all `outputs`.
  template <class Number, class Read, class Write>
  void transform_line(Fourier<Number>& fourier, int64_t inputs, const Read& read, int64_t outputs,
                      const Write& write) const {
    const std::span<Complex<Number>> line = fourier.line();
    const int64_t length = ssize(line);
    std::fill(line.begin(), line.end(), Complex<Number>());
    // The inverse is the forward transform between two conjugations.
    for (int64_t i = 0; i < std::min(inputs, gives_reals() ? length / 2 + 1 : length); ++i) {
      line[i] = inverse ? read(i).conjugate() : read(i);
      if (gives_reals() && i > 0) line[length - i] = line[i].conjugate();
    }
    const std::span<const Complex<Number>> spectrum = fourier.transform();
    const double share = 1 / static_cast<double>(length);
    for (int64_t i = 0; i < outputs; ++i) write(i, inverse ? spectrum[i].conjugate().scaled(share) : spectrum[i]);
  }

  void infer(Inference& node) const override;
  void run(Call& call) const override;
};

}  // namespace anysize
