#include "ops/depth_to_space.h"

#include "base/fail.h"
#include "base/indexing.h"
#include "ops/table.h"

namespace anysize {
namespace {

std::shared_ptr<const Op> make(const OpSpec& spec, bool to_space) {
  auto op = std::make_shared<DepthToSpace>();
  op->to_space = to_space;
  op->block = spec.attributes.get<int64_t>("blocksize");
  if (op->block < 1) fail("attribute 'blocksize' is {}; it must be at least 1", op->block);
  op->mode = spec.attributes.choice<DepthToSpace::Mode>("mode", {"DCR", "CRD"});
  return op;
}

}  // namespace

void DepthToSpace::infer(Inference& node) const {
  node.expect_rank(0, 4);
  const auto divided = [&node](Expr length, Expr divisor) {
    node.require(equal(floor_mod(length, divisor), 0), "divides a {size} of {} into blocks of {}", {length, divisor});
    return floor_div(length, divisor);
  };
  const Dims& in = node.shape(0);
  const Expr area = Expr(block) * block;
  node.set_output(0, node.dtype(0),
                  to_space ? Dims{in[0], divided(in[1], area), in[2] * block, in[3] * block}
                           : Dims{in[0], in[1] * area, divided(in[2], block), divided(in[3], block)});
}

void DepthToSpace::run(Call& call) const {
  const Tensor& input = call.input(0);
  Tensor& output = call.output();
  const Shape& deep = (to_space ? input : output).shape();
  const int64_t channels = deep[1] / (block * block);
  const int64_t plane = deep[2] * deep[3];
  // Both tensors are walked as [batch, channel, row in block, column in block, row of blocks, column of blocks].
  const Shape box = {deep[0], channels, block, block, deep[2], deep[3]};
  const int64_t step = mode == Mode::dcr ? channels * plane : plane;
  const Shape in_deep = {
      deep[1] * plane, mode == Mode::dcr ? plane : block * block * plane, block * step, step, deep[3], 1};
  const Shape in_wide = {deep[1] * plane, block * block * plane, block * deep[3], 1, block * block * deep[3], block};
  copy_box(box, size_of(input.dtype()), input.data(), to_space ? in_deep : in_wide, output.data(),
           to_space ? in_wide : in_deep);
}

std::shared_ptr<const Op> make_depth_to_space(const OpSpec& spec) { return make(spec, true); }
std::shared_ptr<const Op> make_space_to_depth(const OpSpec& spec) { return make(spec, false); }

}  // namespace anysize
