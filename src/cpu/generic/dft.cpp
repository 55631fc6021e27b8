// DFT of floats. Two lines go through the transform side by side, one in each lane of a vector.
#include "ops/dft.h"

#include <array>

#include "base/indexing.h"
#include "cpu/conv/panels.h"
#include "cpu/lower.h"

namespace anysize::cpu {
namespace {

constexpr int64_t lines_at_once = 2;
/// Every instruction set has vectors of this length. In floats, the large terms' rounding would drown the small ones.
using TwoLines [[gnu::vector_size(lines_at_once * sizeof(double))]] = double;

/// The input and the output are [lines..., elements, parts], with any strides. The parameter is the signal's length.
class DftKernel final : public Kernel {
 public:
  DftKernel(const Machine& machine, Dft op) : machine_(machine), op_(std::move(op)) {}

  std::string name() const override { return "fft"; }

  void run(const Launch& launch) const override {
    const Array& output = launch.outputs[0];
    const Range lines = {0, element_count(output.shape.first(output.shape.size() - 2))};
    const int64_t groups = ceil_div(lines.size(), lines_at_once);
    const Fourier<TwoLines> shared(launch.parameters[0]);
    machine_.split(groups, static_cast<double>(groups * shared.operations()), [&](Range mine, int /*thread*/) {
      Fourier<TwoLines> fourier = shared;
      for (int64_t group = mine.begin; group < mine.end; ++group)
        transform(launch, lines.part(group, groups, lines_at_once), fourier);
    });
  }

 private:
  /// Some lines of an array. The last is repeated to fill the lanes.
  class Group {
   public:
    Group(const Array& array, Range lines)
        : step_(array.strides.end()[-2]), to_imaginary_(array.strides.back()), is_complex_(array.shape.back() == 2) {
      for (int64_t lane = 0; lane < lines_at_once; ++lane)
        starts_[lane] = matrix_at(array, std::min(lines.begin + lane, lines.end - 1)).data;
    }

    Complex<TwoLines> read(int64_t i) const {
      const auto at = [&](int64_t offset) { return TwoLines{starts_[0][offset], starts_[1][offset]}; };
      return {at(i * step_), is_complex_ ? at(i * step_ + to_imaginary_) : TwoLines{}};
    }

    void write(int64_t i, const Complex<TwoLines>& values) const {
      for (int64_t lane = 0; lane < lines_at_once; ++lane) {
        starts_[lane][i * step_] = static_cast<float>(values.real[lane]);
        if (is_complex_) starts_[lane][i * step_ + to_imaginary_] = static_cast<float>(values.imaginary[lane]);
      }
    }

   private:
    std::array<float*, lines_at_once> starts_ = {};
    int64_t step_;
    int64_t to_imaginary_;
    bool is_complex_;
  };

  void transform(const Launch& launch, Range lines, Fourier<TwoLines>& fourier) const {
    const Group from(launch.inputs[0], lines);
    const Group to(launch.outputs[0], lines);
    op_.transform_line(
        fourier, launch.inputs[0].shape.end()[-2], [&](int64_t i) { return from.read(i); },
        launch.outputs[0].shape.end()[-2], [&](int64_t i, const Complex<TwoLines>& values) { to.write(i, values); });
  }

  const Machine& machine_;
  Dft op_;
};

}  // namespace

bool lower_dft(const Node& node, Lowering& lowering, const Machine& machine) {
  const auto* op = op_as<Dft>(node);
  if (op == nullptr) return false;
  const Operands operands = lowering.module().analysis.operands(node);
  const auto axis = op->axis_of(operands);
  const auto length = axis ? op->signal_length(operands, *axis) : std::nullopt;
  if (!length) return false;
  const Order dense = row_major(operands.rank(0));
  Order by_lines = dense;
  std::rotate(by_lines.begin() + *axis, by_lines.begin() + *axis + 1, by_lines.end() - 1);
  lowering.emit({std::make_shared<DftKernel>(machine, *op),
                 {lowering.view(node.inputs[0]).permuted(by_lines)},
                 {lowering.allocate(node.outputs[0], dense).permuted(by_lines)},
                 {*length}});
  return true;
}

}  // namespace anysize::cpu
