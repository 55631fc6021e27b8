// Convolutions and pools against their reference kernels: alone, fused, and in chains.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "back_ends.h"
#include "property.h"

namespace anysize::test {
namespace {

struct ConvShape {
  int64_t inputs = 1;
  int64_t outputs = 1;
  Shape kernel = {1, 1};
  Shape strides = {1, 1};
  Shape dilations = {1, 1};
  Shape pads = {0, 0, 0, 0};
  int64_t group = 1;
};

ConvShape same_padded(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride = 1, int64_t group = 1) {
  return {inputs, outputs, {kernel, kernel}, {stride, stride}, {1, 1}, Shape(4, kernel / 2), group};
}

ValueId add_conv(GraphBuilder& graph, ValueId x, const ConvShape& conv, const std::string& type = "Conv") {
  Shape shape =
      type == "Conv" ? Shape{conv.outputs, conv.inputs / conv.group} : Shape{conv.inputs, conv.outputs / conv.group};
  shape.insert(shape.end(), conv.kernel.begin(), conv.kernel.end());
  const int64_t fan_in = conv.inputs / conv.group * conv.kernel[0] * conv.kernel.back();
  const ValueId weights = graph.constant(random_tensor(shape, x, 2 / std::sqrt(static_cast<double>(fan_in))));
  const ValueId bias = conv.outputs % 3 == 0 ? absent : graph.constant(random_tensor({conv.outputs}, x));
  return graph.add(
      type, {x, weights, bias},
      {{"strides", conv.strides}, {"dilations", conv.dilations}, {"pads", conv.pads}, {"group", conv.group}});
}

ValueId add_activation(GraphBuilder& graph, ValueId x) {
  const auto number = [&](double value) { return graph.scalar(DType::float32, value); };
  switch (draw(0, 9)) {
    case 0: return x;
    case 1: return graph.add("Relu", {x});
    case 2: return graph.add("Clip", {x, number(-0.5), number(0.75)});
    case 3: return graph.add("LeakyRelu", {x}, {{"alpha", one_of({0.1F, 1.5F})}});
    case 4: return graph.add("Add", {graph.add("Mul", {graph.add("HardSwish", {x}), number(1.5)}), number(0.25)});
    case 5: return graph.add("Mul", {x, graph.add("Sigmoid", {x})});
    case 6: return graph.add("Mul", {graph.add("Relu", {x}), number(-2)});
    case 7: return graph.add("HardSwish", {x});
    case 8: return graph.add("Gelu", {x});
    default: return graph.add("Tanh", {x});
  }
}

/// A residual, before or after an activation, which follows the size because it is made from the same input.
ValueId add_epilogue(GraphBuilder& graph, ValueId x, const ConvShape& conv, const std::string& type = "Conv") {
  const int64_t form = draw(0, 2);
  const ValueId residual = form == 0 ? absent : add_conv(graph, graph.add("Neg", {x}), conv, type);
  const ValueId sum = add_conv(graph, x, conv, type);
  if (form == 0) return add_activation(graph, sum);
  return form == 1 ? add_activation(graph, graph.add("Add", {sum, residual}))
                   : graph.add("Add", {residual, add_activation(graph, sum)});
}

std::vector<Run> draw_pictures(int64_t channels, int64_t longest, bool channels_last = false) {
  std::vector<Run> runs;
  for (int i = 0; i < 2; ++i) {
    const Shape sides = draw_list(2, 1, longest);
    const int64_t batch = draw(1, 2);
    runs.push_back(
        {channels_last ? Shape{batch, sides[0], sides[1], channels} : Shape{batch, channels, sides[0], sides[1]}});
  }
  return runs;
}

std::set<std::string> check_conv(const ConvShape& conv, int64_t longest, const std::string& type = "Conv") {
  GraphBuilder graph;
  const bool channels_last = draw(0, 1) == 1;
  const ValueId x = channels_last ? channels_last_input(graph, {-1, -1, -1, conv.inputs})
                                  : float_input(graph, {-1, conv.inputs, -1, -1});
  const ValueId y = add_epilogue(graph, x, conv, type);
  // Transposed, the convolution writes straight into the guarded output.
  graph.output(draw(0, 1) == 1 ? graph.add("Transpose", {y}, {{"perm", Shape{0, 2, 3, 1}}}) : y);
  return check_fast_kernels(graph.graph(), draw_pictures(conv.inputs, longest, channels_last));
}

ConvShape draw_window(int64_t inputs, int64_t outputs, int64_t group) {
  return {inputs, outputs, draw_list(2, 1, 4), draw_list(2, 1, 3), draw_list(2, 1, 2), draw_list(4, 0, 2), group};
}

TEST(CpuConv, DenseAndGrouped) {
  for_all(60, [] {
    const int64_t group = one_of({1, 1, 2, 3});
    check_conv(draw_window(group * draw(1, 14), group * draw(1, 70 / group), group), 12);
  });
}

TEST(CpuConv, Pointwise) {
  for_all(25, [] { check_conv(same_padded(one_of({1, 5, 16, 40, 450}), draw(1, 140), 1, draw(1, 2)), 9); });
}

TEST(CpuConv, PointwiseInWholeVectorsWithEveryLastTile) {
  for_all(40, [] {
    const ConvShape conv = same_padded(one_of({4, 12}), one_of({16, 24, 40}), 1);
    GraphBuilder graph;
    const ValueId y = add_epilogue(graph, channels_last_input(graph, {-1, -1, -1, conv.inputs}), conv);
    graph.output(graph.add("Transpose", {y}, {{"perm", Shape{0, 2, 3, 1}}}));
    // Swish and GELU wait for up to 96 pixels.
    check_fast_kernels(graph.graph(), {{{1, 1, draw(1, 12), conv.inputs}}, {{1, 1, draw(94, 108), conv.inputs}}});
  });
}

TEST(CpuChains, SwishAfterEachRowOfADepthwiseLayer) {
  for (const int64_t channels : {24, 53, 200}) {
    GraphBuilder graph;
    const ValueId wide = add_conv(graph, channels_last_input(graph, {-1, -1, -1, 8}), same_padded(8, channels, 1));
    ConvShape depthwise = same_padded(channels, channels, 3, 1, channels);
    depthwise.dilations = {1, channels == 53 ? 2 : 1};
    const ValueId sum = add_conv(graph, wide, depthwise);
    graph.output(graph.add("Mul", {sum, graph.add("Sigmoid", {sum})}));
    check_fast_kernels(graph.graph(), {{{1, 19, 43, 8}}});
  }
}

TEST(CpuConv, FirstLayer) {
  for_all(25, [] { check_conv(same_padded(draw(1, 5), draw(2, 40), one_of({3, 5, 7}), draw(1, 2)), 24); });
}

TEST(CpuConv, Depthwise) {
  for_all(70, [] {
    const int64_t channels = draw(1, 45);
    ConvShape conv = same_padded(channels, channels, one_of({3, 5, 7}), draw(1, 2), channels);
    conv.dilations = draw_list(2, 1, one_of({1, 3}));
    check_conv(draw(0, 2) == 0 ? draw_window(channels, channels, channels) : conv, 26);
  });
}

TEST(CpuConv, DepthwiseInWholeVectorsAtEveryWidth) {
  for_all(12, [] {
    const int64_t kernel = one_of({3, 5});
    const int64_t dilation = draw(1, 2);
    const ConvShape conv = {24, 24, {kernel, kernel}, {1, 1}, Shape(2, dilation), Shape(4, kernel / 2 * dilation), 24};
    GraphBuilder graph;
    const ValueId y = add_activation(graph, add_conv(graph, channels_last_input(graph, {-1, -1, -1, 24}), conv));
    graph.output(graph.add("Transpose", {y}, {{"perm", Shape{0, 2, 3, 1}}}));
    std::vector<test::Run> runs;
    for (int64_t width = 11; width < 27; ++width) runs.push_back({{1, kernel * dilation, width * dilation - 1, 24}});
    check_fast_kernels(graph.graph(), runs);
  });
}

TEST(CpuConv, WideDepthwiseInSlabs) {
  for_all(3, [] {
    const int64_t channels = draw(260, 400);
    ConvShape conv = same_padded(channels, channels, 3, draw(1, 2), channels);
    conv.dilations = draw_list(2, 1, 2);
    GraphBuilder graph;
    graph.output(add_epilogue(graph, channels_last_input(graph, {-1, -1, -1, channels}), conv));
    check_fast_kernels(graph.graph(), {{{1, 20, 180, channels}}});
  });
}

TEST(CpuConv, Winograd) {
  std::set<std::string> kernels;
  for_all(25, [&] {
    ConvShape conv = same_padded(draw(17, 40), draw(17, 70), 3);
    conv.dilations = draw_list(2, 1, one_of({1, 1, 3}));
    conv.pads = draw_list(4, 0, 2);
    kernels.merge(check_conv(conv, 14));
  });
  EXPECT_TRUE(kernels.contains("winograd-f4"));
}

TEST(CpuConv, WideLayersOnSmallMapsShareOutTheirWeights) {
  for (const auto& [side, kernel] : {std::pair(9, "winograd-f2"), std::pair(3, "direct")}) {
    GraphBuilder graph;
    graph.output(add_conv(graph, float_input(graph, {-1, 130, side, side}), same_padded(130, 136, 3)));
    EXPECT_TRUE(check_fast_kernels(graph.graph(), {{{1, 130, side, side}}}).contains(kernel));
  }
}

TEST(CpuConv, Strassen) {
  for_all(8, [] {
    // One slice of the depth or several, of one tap, several, or a part of one.
    const auto [inputs, kernel] = one_of<std::pair<int64_t, int64_t>>({{128, 1}, {544, 1}, {32, 2}, {64, 3}});
    ConvShape conv = same_padded(inputs, one_of({384, 416}), kernel, kernel == 3 ? 2 : draw(1, 2));
    conv.dilations = draw_list(2, 1, 2);
    if (!check_conv(conv, 7).contains("strassen")) falsified("it ran directly");
  });
}

TEST(CpuConv, StrassenWithEveryEpilogueAndLastTile) {
  for_all(30, [] {
    const ConvShape conv = same_padded(one_of({96, 96, 416}), 384, 1);
    GraphBuilder graph;
    const ValueId y = add_epilogue(graph, channels_last_input(graph, {-1, -1, -1, conv.inputs}), conv);
    graph.output(graph.add("Transpose", {y}, {{"perm", Shape{0, 2, 3, 1}}}));
    if (!check_fast_kernels(graph.graph(), {{{1, 1, draw(1, 26), conv.inputs}}}).contains("strassen"))
      falsified("it ran directly");
  });
}

TEST(CpuChains, StrassenKeepsItsPairsInBandsAndStrips) {
  GraphBuilder graph;
  const ValueId x = add_conv(graph, channels_last_input(graph, {-1, -1, -1, 2}), same_padded(2, 128, 1));
  const ValueId wide = add_conv(graph, graph.add("HardSwish", {x}), same_padded(128, 384, 1));
  graph.output(graph.add("MaxPool", {wide}, {{"kernel_shape", Shape{3, 3}}}));
  EXPECT_TRUE(check_fast_kernels(graph.graph(), {{{1, 37, 21, 2}}, {{1, 5, 211, 2}}})
                  .contains("pointwise > strassen > max-pool"));
}

TEST(CpuChains, SlabsShareStrassensOperands) {
  for_all(10, [] {
    GraphBuilder graph;
    const ConvShape widening = same_padded(96, one_of({384, 400}), 1, one_of({1, 1, 2}));
    const ValueId wide = add_conv(graph, channels_last_input(graph, {-1, -1, -1, 96}), widening);
    ConvShape depthwise = same_padded(widening.outputs, widening.outputs, one_of({3, 5}), draw(1, 2), widening.outputs);
    depthwise.dilations = Shape(2, draw(1, 2));
    graph.output(add_conv(graph, add_activation(graph, wide), depthwise));
    // Bands end within tiles, and the narrowest pictures have less than a tile in two rows.
    const int64_t width = draw(3, 17);
    const auto kernels = check_fast_kernels(graph.graph(), {{{draw(1, 2), 300 / width + draw(0, 1), width, 96}}});
    // 400 columns end in a narrow strip, or with AVX-512 have no halves.
    if (widening.outputs == 384 && !kernels.contains("strassen > depthwise")) falsified("they are no chain");
  });
}

TEST(CpuConv, SkipsZerosAfterARelu) {
  for_all(16, [] {
    // Whole slices of the depth and short ones, and one tile of panels or several.
    const int64_t kernel = one_of({1, 1, 2, 3});
    ConvShape conv = same_padded(one_of({32, 80, 144}), one_of({128, 192, 320}), kernel, kernel == 3 ? 2 : draw(1, 2));
    conv.dilations = draw_list(2, 1, 2);
    GraphBuilder graph;
    const ValueId shift = graph.scalar(DType::float32, one_of({-0.8, 0.0, 0.4}));
    const ValueId x = graph.add("Add", {channels_last_input(graph, {-1, -1, -1, conv.inputs}), shift});
    const ValueId y = add_epilogue(graph, graph.add("Relu", {x}), conv);
    graph.output(graph.add("Transpose", {y}, {{"perm", Shape{0, 2, 3, 1}}}));
    if (!check_fast_kernels(graph.graph(), draw_pictures(conv.inputs, kernel == 1 ? 12 : 7, true)).contains("sparse"))
      falsified("it did not look for zeros");
  });
}

TEST(CpuChains, SkipZerosInRingsAndSlabs) {
  for (const int64_t channels : {64, 80, 112, 384}) {
    GraphBuilder graph;
    // Only a chain's first layer goes in slabs.
    const int64_t inputs = channels == 384 ? 32 : 2;
    ValueId x = channels_last_input(graph, {-1, -1, -1, inputs});
    if (inputs == 2) x = add_conv(graph, x, same_padded(2, 32, 1));
    const ValueId wide = add_conv(graph, graph.add("Relu", {x}), same_padded(32, channels, 1));
    const ValueId slopes = graph.constant(random_tensor({channels, 1, 1}));
    graph.output(add_conv(graph, graph.add("PRelu", {wide, slopes}), same_padded(channels, channels, 3, 1, channels)));
    const auto kernels = check_fast_kernels(graph.graph(), {{{1, 23, 41, inputs}}});
    if (channels == 384) {
      EXPECT_TRUE(kernels.contains("sparse > depthwise"));
    }
  }
}

TEST(CpuConv, Transposed) {
  for_all(50, [] {
    const int64_t group = one_of({1, 1, 2});
    check_conv(draw_window(group * draw(1, 12), group * draw(1, 20), group), 8, "ConvTranspose");
  });
}

TEST(CpuConv, TransposedIntoBlocks) {
  for_all(15, [] {
    const Shape block = draw_list(2, 1, 3);
    check_conv({draw(1, 20), draw(1, 20), block, block}, 8, "ConvTranspose");
  });
}

TEST(CpuConv, NarrowTransposedIntoCroppedBlocks) {
  for_all(30, [] {
    GraphBuilder graph;
    const ConvShape conv = {3, draw(1, 2), draw_list(2, 4, 7), draw_list(2, 2, 4), {1, 1}, draw_list(4, 0, 4)};
    graph.output(add_activation(graph, add_conv(graph, float_input(graph, {-1, 3, -1, -1}), conv, "ConvTranspose")));
    // The wide one goes in strips.
    const auto kernels = check_fast_kernels(graph.graph(), {{{2, 3, draw(4, 20), draw(4, 9)}}, {{1, 3, 4, 90}}});
    if (conv.outputs == 1 && kernels.contains("transposed")) falsified("it ran phase by phase");
  });
}

TEST(CpuConv, APReluJoinsTheEpilogue) {
  for_all(20, [] {
    GraphBuilder graph;
    const auto conv = one_of({same_padded(6, draw(2, 40), 1), same_padded(20, 21, 3), same_padded(21, 21, 3, 1, 21),
                              same_padded(6, 10, 1, 1, 2), same_padded(544, 384, 1)});
    const ValueId sums = add_conv(graph, float_input(graph, {-1, conv.inputs, -1, -1}), conv);
    graph.output(graph.add("PRelu", {sums, graph.constant(random_tensor({conv.outputs, 1, 1}, 0, 2))}));
    for (const std::string& kernel :
         check_fast_kernels(graph.graph(), draw_pictures(conv.inputs, conv.inputs > 99 ? 3 : 12))) {
      if (kernel.ends_with("prelu")) falsified("it is a layer of its own");
    }
  });
}

TEST(CpuConv, OneDimensional) {
  for_all(20, [] {
    const int64_t channels = draw(1, 20);
    const ConvShape conv = {channels,
                            channels,
                            {draw(1, 5)},
                            {draw(1, 2)},
                            {draw(1, 2)},
                            draw_list(2, 0, 2),
                            one_of<int64_t>({1, channels})};
    GraphBuilder graph;
    graph.output(add_epilogue(graph, float_input(graph, {-1, channels, -1}), conv, one_of({"Conv", "ConvTranspose"})));
    check_fast_kernels(graph.graph(), {{{2, channels, draw(1, 40)}}, {{0, channels, 20}}});
  });
}

TEST(CpuConv, ThreeDimensional) {
  for_all(25, [] {
    const int64_t group = one_of({1, 1, 3});
    const ConvShape conv = {group * draw(1, 9),
                            group * draw(1, 9),
                            draw_list(3, 1, 3),
                            draw_list(3, 1, 2),
                            draw_list(3, 1, 2),
                            draw_list(6, 0, 2),
                            group};
    GraphBuilder graph;
    graph.output(add_epilogue(graph, float_input(graph, {-1, conv.inputs, -1, -1, -1}), conv));
    check_fast_kernels(graph.graph(), {{{draw(1, 2), conv.inputs, draw(1, 7), draw(3, 7), draw(3, 7)}}});
  });
}

TEST(CpuConv, WeightsThatARunComputes) {
  for_all(25, [] {
    const int64_t group = one_of({1, 2, 10});
    const Shape filter = {group * one_of({1, 3}), one_of({1, 5}), draw(1, 3), draw(1, 3)};
    const bool transposed = draw(0, 2) == 0;
    const int64_t channels = transposed ? filter[0] : group * filter[1];
    GraphBuilder graph;
    const ValueId x = float_input(graph, {-1, channels, -1, -1});
    const ValueId sums = graph.add(transposed ? "ConvTranspose" : "Conv", {x, float_input(graph, filter)},
                                   {{"group", group}, {"strides", draw_list(2, 1, 2)}, {"pads", draw_list(4, 0, 1)}});
    graph.output(add_activation(graph, sums));
    check_fast_kernels(graph.graph(), {{{draw(1, 2), channels, draw(3, 9), draw(3, 9)}, filter}});
  });
}

TEST(CpuPool, ThreeDimensional) {
  for_all(40, [] {
    GraphBuilder graph;
    graph.output(graph.add(one_of({"MaxPool", "AveragePool"}), {float_input(graph, {-1, 5, -1, -1, -1})},
                           {{"kernel_shape", draw_list(3, 2, 3)},
                            {"strides", draw_list(3, 1, 3)},
                            {"pads", draw_list(6, 0, 1)},
                            {"ceil_mode", draw(0, 1)},
                            {"count_include_pad", draw(0, 1)}}));
    check_fast_kernels(graph.graph(), {{{draw(1, 2), 5, draw(3, 8), draw(3, 8), draw(3, 8)}}});
  });
}

ValueId add_pool(GraphBuilder& graph, ValueId x) {
  const Shape kernel = draw_list(2, 1, 4);
  const Shape pads = {draw(0, kernel[0] / 2), draw(0, kernel[1] / 2), draw(0, kernel[0] / 2), draw(0, kernel[1] / 2)};
  return graph.add(one_of({"MaxPool", "AveragePool"}), {x},
                   {{"kernel_shape", kernel},
                    {"strides", draw_list(2, 1, 3)},
                    {"pads", pads},
                    {"ceil_mode", draw(0, 1)},
                    {"count_include_pad", draw(0, 1)}});
}

TEST(CpuPool, MaxAndAverage) {
  for_all(60, [] {
    const int64_t channels = draw(1, 85);
    GraphBuilder graph;
    graph.output(add_pool(graph, float_input(graph, {-1, -1, -1, -1})));
    check_fast_kernels(graph.graph(), draw_pictures(channels, 12));
  });
}

TEST(CpuPool, OneChannelInLongRows) {
  for_all(30, [] {
    GraphBuilder graph;
    const Shape kernel = draw_list(2, 1, 5);
    graph.output(graph.add(one_of({"MaxPool", "AveragePool"}), {float_input(graph, {-1, 1, -1, -1})},
                           {{"kernel_shape", kernel},
                            {"dilations", draw_list(2, 1, 2)},
                            {"pads", Shape{kernel[0] / 2, kernel[1] / 2, kernel[0] / 2, draw(0, kernel[1] / 2)}},
                            {"count_include_pad", draw(0, 1)}}));
    check_fast_kernels(graph.graph(), {{{draw(1, 2), 1, 9, draw(9, 150)}}});
  });
}

TEST(CpuChains, AWideningAndADepthwiseLayerGoInSlabsOfChannels) {
  for_all(12, [] {
    GraphBuilder graph;
    const int64_t channels = draw(100, 260);
    const ValueId wide = add_conv(graph, channels_last_input(graph, {-1, -1, -1, 8}), same_padded(8, channels, 1));
    ConvShape depthwise = same_padded(channels, channels, one_of({3, 4, 5}), draw(1, 2), channels);
    depthwise.dilations = Shape(2, draw(1, 2));
    const ValueId result = add_activation(graph, add_conv(graph, add_activation(graph, wide), depthwise));
    graph.output(graph.add("ReduceSum", {result, graph.ints({2, 3})}));
    graph.output(result);
    if (!check_fast_kernels(graph.graph(), {{{draw(1, 2), draw(9, 20), draw(30, 70), 8}}})
             .contains("pointwise > depthwise > totals"))
      falsified("they are no chain");
  });
}

TEST(CpuChains, TotalsCountEachOutputOnceWhereBlocksOverlap) {
  for (const int64_t dilation : {1, 2}) {
    for (const int64_t kernel : {3, 5}) {
      GraphBuilder graph;
      const ValueId wide = add_conv(graph, channels_last_input(graph, {-1, -1, -1, 8}), same_padded(8, 72, 1));
      ConvShape depthwise = same_padded(72, 72, kernel, 1, 72);
      depthwise.dilations = Shape(2, dilation);
      depthwise.pads = Shape(4, kernel / 2 * dilation);
      graph.output(graph.add("GlobalAveragePool", {graph.add("HardSwish", {add_conv(graph, wide, depthwise)})}));
      std::vector<test::Run> runs;
      for (const int64_t width : {9, 10, 13, 15, 17, 23}) runs.push_back({{1, 40, width * dilation - dilation / 2, 8}});
      EXPECT_TRUE(check_fast_kernels(graph.graph(), runs).contains("pointwise > depthwise > totals"));
    }
  }
}

TEST(CpuChains, GiveTheSameResultInBandsAsWhole) {
  std::set<std::string> kernels;
  for_all(14, [&] {
    GraphBuilder graph;
    int64_t channels = 16;
    ValueId x = add_conv(graph, float_input(graph, {-1, 3, -1, -1}), same_padded(3, channels, 3));
    for (int64_t layers = draw(1, 4); layers > 0; --layers) {
      const int64_t kind = draw(0, 4);
      const int64_t wider = kind == 0 ? draw(12, 24) : channels;
      x = kind == 0   ? add_conv(graph, x, same_padded(channels, wider, 1))
          : kind == 1 ? add_conv(graph, x, same_padded(channels, channels, one_of({3, 5}), draw(1, 2), channels))
          : kind == 2 ? add_conv(graph, x, same_padded(channels, channels, 3))
          : kind == 3 ? add_pool(graph, x)
                      : add_conv(graph, x, {channels, channels, {2, 1}, {2, 1}}, "ConvTranspose");
      x = add_activation(graph, x);
      channels = wider;
    }
    graph.output(x);
    // The first is large enough to run in bands, and the second is not.
    kernels.merge(
        check_fast_kernels(graph.graph(), {{{draw(1, 2), 3, draw(150, 190), draw(41, 47)}}, {{1, 3, 21, 20}}}));
  });
  const auto is_long_chain = [](const std::string& name) { return std::count(name.begin(), name.end(), '>') >= 3; };
  EXPECT_TRUE(std::any_of(kernels.begin(), kernels.end(), is_long_chain));
}

TEST(CpuChains, SqueezeAndExciteAroundAnInvertedResidual) {
  GraphBuilder graph;
  const ValueId x = channels_last_input(graph, {-1, -1, -1, 8});
  const ValueId wide =
      add_conv(graph, graph.add("Relu", {add_conv(graph, x, same_padded(8, 40, 1))}), same_padded(40, 40, 3, 1, 40));
  const ValueId gate =
      graph.add("HardSigmoid", {add_conv(graph, graph.add("GlobalAveragePool", {wide}), same_padded(40, 40, 1))});
  graph.output(graph.add("Add", {x, add_conv(graph, graph.add("Mul", {gate, wide}), same_padded(40, 8, 1))}));
  const auto kernels = check_fast_kernels(graph.graph(), {{{2, 45, 37, 8}}, {{1, 5, 7, 8}}, {{1, 3, 200, 8}}});
  EXPECT_TRUE(kernels.contains("pointwise > depthwise > totals"));
  EXPECT_TRUE(kernels.contains("scale > pointwise"));
}

TEST(CpuChains, ScaleTheWeightsOfEachImageOrElseItsPixels) {
  for_all(12, [] {
    const int64_t group = one_of({1, 1, 2});
    const ConvShape conv = draw_window(group * draw(8, 20), group * draw(1, 30), group);
    GraphBuilder graph;
    const ValueId x = channels_last_input(graph, {-1, -1, -1, conv.inputs});
    const ValueId scales = graph.add("GlobalAveragePool", {x});
    graph.output(add_activation(graph, add_conv(graph, graph.add("Mul", {x, scales}), conv)));
    check_fast_kernels(graph.graph(), {{{3, 29, 23, conv.inputs}}, {{2, 7, 7, conv.inputs}}});
  });
}

TEST(CpuChains, StrassenTakesTheScalesOfEachImage) {
  for (const ConvShape& conv : {same_padded(416, 384, 1), same_padded(32, 384, 2)}) {
    GraphBuilder graph;
    const ValueId x = channels_last_input(graph, {-1, -1, -1, conv.inputs});
    graph.output(add_conv(graph, graph.add("Mul", {x, graph.add("GlobalAveragePool", {x})}), conv));
    // Only an image that is larger than the weights hands its scales over.
    const int64_t width = conv.inputs == 32 ? 221 : 57;
    EXPECT_TRUE(check_fast_kernels(graph.graph(), {{{2, 7, width, conv.inputs}}}).contains("scale > strassen"));
  }
}

TEST(CpuFusion, ProducersWriteIntoTheirConcat) {
  GraphBuilder graph;
  const ValueId x = channels_last_input(graph, {-1, -1, -1, 20});
  const ValueId first = add_conv(graph, x, same_padded(20, 19, 3));
  const ValueId inner =
      graph.add("Concat", {first, add_conv(graph, first, same_padded(19, 5, 1))}, {{"axis", int64_t{1}}});
  const ValueId outer =
      graph.add("Concat", {add_conv(graph, inner, same_padded(24, 24, 3, 1, 24)), inner}, {{"axis", int64_t{1}}});
  graph.output(graph.add("Transpose", {outer}, {{"perm", Shape{0, 2, 3, 1}}}));
  EXPECT_FALSE(check_fast_kernels(graph.graph(), {{{2, 9, 11, 20}}, {{1, 1, 1, 20}}}).contains("copy"));
}

TEST(CpuFusion, PadsAndScalesFoldIntoTheConvolution) {
  for (const std::string type : {"Conv", "ConvTranspose"}) {
    GraphBuilder graph;
    const auto per_channel = [&](Shape shape, int64_t seed) {
      return graph.constant(random_tensor(std::move(shape), seed));
    };
    ValueId x = channels_last_input(graph, {-1, -1, -1, 8});
    if (type == "Conv") x = graph.add("Pad", {x, graph.ints({0, 0, 0, 1, 0, 0, 2, 1})});
    x = add_conv(graph, x, same_padded(8, 10, 2, 2, 2), type);
    x = graph.add("BatchNormalization", {x, per_channel({10}, 1), per_channel({10}, 2), per_channel({10}, 3),
                                         graph.add("Exp", {per_channel({10}, 4)})});
    x = graph.add("Sub", {per_channel({10, 1, 1}, 5), graph.add("Div", {x, graph.scalar(DType::float32, 3)})});
    graph.output(graph.add("Transpose", {x}, {{"perm", Shape{0, 2, 3, 1}}}));
    EXPECT_EQ(check_fast_kernels(graph.graph(), {{{2, 7, 6, 8}}}).size(), 1U);
  }
}

}  // namespace
}  // namespace anysize::test
