// Plans pinned as text, so that a lost fusion or a new copy shows in review. ANYSIZE_DUMP writes the same form.
#include <gtest/gtest.h>

#include "back_ends.h"
#include "cpu/backend.h"
#include "lower/dump.h"
#include "runtime/compiled_model.h"

namespace anysize::test {
namespace {

class Plans : public testing::Test {
 protected:
  /// On the narrowest vectors, which every machine has, since their width decides between kernels.
  std::string plan(ValueId output, std::vector<Profile> profiles = {}) {
    graph.output(output);
    const auto backend = cpu::make_backend({.instruction_set = cpu::instruction_sets().back()});
    return "\n" + to_text(CompiledModel(graph.graph(), backend, std::move(profiles)).lowered());
  }

  ValueId picture(int64_t channels) { return graph.input(DType::float32, {"1", std::to_string(channels), "H", "W"}); }

  ValueId conv(ValueId input, int64_t inputs, int64_t outputs, int64_t side = 1, int64_t groups = 1) {
    const ValueId weights = graph.constant(random_tensor({outputs, inputs / groups, side, side}));
    return graph.add("Conv", {input, weights}, {{"pads", Shape(4, side / 2)}, {"group", groups}});
  }

  ValueId relu(ValueId input) { return graph.add("Relu", {input}); }

  GraphBuilder graph;
};

TEST_F(Plans, AnInvertedResidualIsOneChain) {
  const ValueId x = conv(picture(3), 3, 16, 3);
  const ValueId wide = relu(conv(relu(conv(x, 16, 64)), 64, 64, 3, 64));
  EXPECT_EQ(plan(graph.add("GlobalAveragePool", {graph.add("Add", {conv(wide, 64, 16), x})})), R"(
input %0: float32[1, 3, H, W]
interleave > direct  # Conv 'conv0'
  reads %0: float32[1, 3, H, W]
  writes %1: float32[1, 16, H, W] channels-last
pointwise > depthwise > pointwise > totals  # Conv 'conv1' + Relu, Conv 'conv3' + Relu, Conv 'conv5' + Add, GlobalAveragePool 'globalaveragepool7'
  reads %1: float32[1, 16, H, W] channels-last
  reads %1: float32[1, 16, H, W] channels-last
  writes %2: float32[1, 16, H, W] channels-last
  writes %3: float32[1, 16, 1, 1]
output %3: float32[1, 16, 1, 1]
)");
}

TEST_F(Plans, BranchesChainThoughTheirNodesAlternateAndWriteIntoTheirConcat) {
  const ValueId x = conv(picture(3), 3, 16, 3);
  const ValueId left = conv(x, 16, 16);
  const ValueId right = conv(x, 16, 16);
  const std::vector<ValueId> branches = {conv(left, 16, 16, 3, 16), conv(right, 16, 16, 5, 16)};
  EXPECT_EQ(plan(graph.add("GlobalAveragePool", {graph.add("Concat", branches, {{"axis", int64_t{1}}})})), R"(
input %0: float32[1, 3, H, W]
interleave > direct  # Conv 'conv0'
  reads %0: float32[1, 3, H, W]
  writes %1: float32[1, 16, H, W] channels-last
pointwise > depthwise  # Conv 'conv1', Conv 'conv3'
  reads %1: float32[1, 16, H, W] channels-last
  writes %2: float32[1, 16, H, W] strides [32*H*W, 1, 32*W, 32]
pointwise > depthwise  # Conv 'conv2', Conv 'conv4'
  reads %1: float32[1, 16, H, W] channels-last
  writes %2: float32[1, 16, H, W] strides [32*H*W, 1, 32*W, 32] at 16
reduce  # GlobalAveragePool 'globalaveragepool6'
  reads %2: float32[1, H*W, 32]
  writes %3: float32[1, 32, 1, 1]
output %3: float32[1, 32, 1, 1]
)");
}

TEST_F(Plans, ATreeOfElementwiseNodesIsOneStep) {
  const ValueId x = picture(3);
  const ValueId left = graph.add("Exp", {graph.add("Neg", {x})});
  const ValueId right = graph.add("Tanh", {x});
  EXPECT_EQ(plan(graph.add("Div", {left, graph.add("Mul", {right, right})})), R"(
input %0: float32[1, 3, H, W]
elementwise  # Tanh 'tanh2', Mul 'mul3', Neg 'neg0', Exp 'exp1', Div 'div4'
  reads %0: float32[1, 3, H, W]
  writes %1: float32[1, 3, H, W]
output %1: float32[1, 3, H, W]
)");
}

TEST_F(Plans, AStepDoesNotWaitIfThatWouldKeepMoreAlive) {
  const ValueId x = picture(3);
  const auto softmax = [&](int64_t axis) { return graph.add("Softmax", {x}, {{"axis", axis}}); };
  const ValueId first = softmax(1);
  const ValueId sum = graph.add("Add", {first, softmax(2)});
  EXPECT_EQ(plan(graph.add("Add", {sum, softmax(3)})), R"(
input %0: float32[1, 3, H, W]
softmax  # Softmax 'softmax0'
  reads %0: float32[1, 3, H*W]
  writes %1: float32[1, 3, H, W]
softmax  # Softmax 'softmax1'
  reads %0: float32[3, H, W]
  writes %2: float32[1, 3, H, W]
elementwise  # Add 'add2'
  reads %1: float32[1, 3, H, W]
  reads %2: float32[1, 3, H, W]
  writes %3: float32[1, 3, H, W]
softmax  # Softmax 'softmax3'
  reads %0: float32[3*H, W, 1]
  writes %4: float32[1, 3, H, W]
elementwise  # Add 'add4'
  reads %3: float32[1, 3, H, W]
  reads %4: float32[1, 3, H, W]
  writes %5: float32[1, 3, H, W]
output %5: float32[1, 3, H, W]
)");
}

TEST_F(Plans, WhatTheSizeAloneDecidesIsKept) {
  const ValueId x = picture(3);
  const ValueId table =
      graph.add("Resize", {graph.constant(random_tensor({1, 3, 4, 4})), absent, absent, graph.add("Shape", {x})});
  graph.output(graph.add("Softmax", {graph.add("Add", {x, graph.add("Sin", {table})})}));
  const CompiledModel model(graph.graph(), cpu::make_backend({}));
  EXPECT_EQ(model.plan().kept.steps, (std::vector{true, true, false, false}));
  EXPECT_EQ(model.plan().kept.buffers.size(), 1U);
}

TEST_F(Plans, AProfilesOptChoosesTheKernels) {
  const ValueId output = conv(picture(64), 64, 64, 3);
  const auto has_winograd = [&](int64_t side) {
    const Profile profile = {{"x0", {{1, 64, 1, 1}, {1, 64, side, side}, {1, 64, 512, 512}}}};
    return plan(output, {profile}).find("winograd") != std::string::npos;
  };
  EXPECT_TRUE(has_winograd(256));
  EXPECT_FALSE(has_winograd(2));
}

}  // namespace
}  // namespace anysize::test
