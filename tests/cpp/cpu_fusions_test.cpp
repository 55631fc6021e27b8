// What the passes fuse or reorder, against the graph's own nodes run one by one.
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "back_ends.h"
#include "base/convert.h"
#include "cpu/backend.h"
#include "property.h"
#include "runtime/compiled_model.h"

namespace anysize::test {
namespace {

bool draw_flag() { return draw(0, 1) == 1; }

struct Fusion : GraphBuilder {
  ValueId fixed(const Shape& shape, double scale = 1) { return constant(random_tensor(shape, draw(0, 99), scale)); }
  ValueId number(double value) { return scalar(DType::float32, value); }
  ValueId transpose(ValueId value, const Shape& order) { return add("Transpose", {value}, {{"perm", order}}); }
  ValueId reshape(ValueId value, const Shape& shape) { return add("Reshape", {value, ints(shape)}); }
  ValueId conv(ValueId value, int64_t inputs, int64_t outputs) {
    return add("Conv", {value, fixed({outputs, inputs, 1, 1}, 0.5), draw_flag() ? fixed({outputs}) : absent});
  }

  /// Throws unless some kernel has `part` in its name.
  void check(ValueId result, const std::vector<Run>& runs, std::string_view part) {
    output(result);
    const std::set<std::string> kernels = check_fast_kernels(graph(), runs);
    if (std::none_of(kernels.begin(), kernels.end(),
                     [&](const std::string& name) { return name.find(part) != std::string::npos; }))
      falsified("no kernel is '{}'", part);
  }
};

/// For some queries, it hides the keys of a whole block, or all of them.
Tensor hiding_mask(int64_t queries, int64_t keys, bool hides_all) {
  Tensor mask(DType::float32, {queries, keys});
  for (int64_t query = 0; query < queries; query += 2) {
    const int64_t hidden = hides_all && query % 4 == 0 ? keys : std::min<int64_t>(keys - 1, 100);
    std::fill_n(mask.values<float>().begin() + query * keys, hidden, -std::numeric_limits<float>::infinity());
  }
  return mask;
}

TEST(CpuAttention, AnyScaleMaskAndLayout) {
  for_all(60, [] {
    const int64_t batch = draw(1, 2);
    const int64_t heads = draw(1, 3);
    const int64_t queries = one_of({1, 5, 17, 70});
    const int64_t keys = one_of({1, 7, 96, 110, 200});
    const int64_t depth = one_of({1, 10, 32});
    const int64_t channels = one_of({1, 7, 20});
    Fusion graph;
    std::vector<Shape> run;
    const auto by_head = [&](int64_t tokens, int64_t size, const Shape& order) {
      run.push_back({batch, tokens, heads, size});
      return graph.transpose(float_input(graph, {batch, tokens, heads, draw_flag() ? size : -1}), order);
    };
    const auto maybe_scaled = [&](ValueId value) {
      return draw_flag() ? value : graph.add(one_of({"Mul", "Div"}), {value, graph.number(one_of({-0.7, 2.0}))});
    };
    const ValueId q = maybe_scaled(by_head(queries, depth, {0, 2, 1, 3}));
    const ValueId k = maybe_scaled(by_head(keys, depth, {0, 2, 3, 1}));
    ValueId scores = maybe_scaled(graph.add("MatMul", {q, k}));
    if (draw_flag()) scores = graph.add("Mul", {scores, graph.fixed({heads, 1, 1})});
    if (draw_flag()) scores = graph.add("Add", {graph.fixed({heads, queries, keys}, 8), scores});
    if (draw_flag()) {
      run.push_back({batch, 1, one_of({int64_t{1}, queries}), keys});
      scores = graph.add("Add", {scores, float_input(graph, run.back())});
    }
    const ValueId hiding = graph.constant(hiding_mask(queries, keys, draw_flag()));
    if (draw_flag()) {
      scores = draw_flag() ? graph.add("Add", {scores, hiding})
                           : graph.add("Where", {graph.add("IsInf", {hiding}), graph.number(-3e38), scores});
    }
    ValueId weights = graph.add("Softmax", {scores});
    if (draw_flag()) weights = graph.add("Where", {graph.add("IsNaN", {weights}), graph.number(0), weights});
    const ValueId result =
        draw_flag()
            ? graph.add("MatMul", {weights, by_head(keys, channels, {0, 2, 1, 3})})
            : graph.add("MatMul", {by_head(keys, channels, {0, 2, 3, 1}), graph.transpose(weights, {0, 1, 3, 2})});
    graph.check(result, {run}, "attention");
  });
}

TEST(CpuAttention, ManyQueriesAndScoresThatRiseFromBlockToBlock) {
  // By less than the peak's slack in each block, or by so much that weights would overflow if the peak stayed.
  for (const double slope : {0.03, 0.4}) {
    const int64_t keys = 300;
    std::vector<double> ramp(keys);
    for (int64_t key = 0; key < keys; ++key) ramp[key] = slope * static_cast<double>(key - keys);
    GraphBuilder graph;
    const auto by_head = [&](int64_t tokens, int64_t size, const Shape& order) {
      return graph.add("Transpose", {float_input(graph, {1, tokens, 2, size})}, {{"perm", order}});
    };
    const ValueId scores = graph.add("MatMul", {by_head(-1, 4, {0, 2, 1, 3}), by_head(keys, 4, {0, 2, 3, 1})});
    const ValueId biased = graph.add("Add", {scores, graph.constant(make_tensor(DType::float32, {keys}, ramp))});
    graph.output(graph.add("MatMul", {graph.add("Softmax", {biased}), by_head(keys, 5, {0, 2, 1, 3})}));
    EXPECT_TRUE(
        check_fast_kernels(graph.graph(), {{{1, 790, 2, 4}, {1, keys, 2, 4}, {1, keys, 2, 5}}}).contains("attention"));
  }
}

TEST(CpuAttention, ProjectionsOfOneInputAreOneGemm) {
  for_all(8, [] {
    Fusion graph;
    const ValueId x = float_input(graph, {-1, -1, 10});
    const auto project = [&](ValueId input, int64_t depth, const Shape& order) {
      ValueId value = graph.add("MatMul", {input, graph.fixed({10, 2 * depth})});
      if (draw_flag()) value = graph.add("Add", {value, graph.fixed({2 * depth})});
      return graph.transpose(graph.reshape(value, {0, 0, 2, depth}), order);
    };
    const bool is_cross = draw_flag();
    const ValueId scores = graph.add(
        "MatMul", {project(is_cross ? graph.add("Relu", {x}) : x, 3, {0, 2, 1, 3}), project(x, 3, {0, 2, 3, 1})});
    graph.check(graph.add("MatMul", {graph.add("Softmax", {scores}), project(x, 7, {0, 2, 1, 3})}), {{{2, 19, 10}}},
                "attention");
    const CompiledModel model(graph.graph(), cpu::make_backend({}));
    const auto is_gemm = [](const Step& step) { return step.kernel->name() == "pointwise"; };
    if (std::ranges::count_if(model.lowered().stages[0].steps, is_gemm) != (is_cross ? 2 : 1))
      falsified("they are apart");
  });
}

TEST(CpuAttention, TheOperatorGivesZerosWhereItsMaskHidesEveryKey) {
  for_all(6, [] {
    Fusion graph;
    const ValueId x = float_input(graph, {-1, 2, 9, 6});
    const ValueId hiding = graph.add("Add", {graph.constant(hiding_mask(9, 9, true)), float_input(graph, {9, 9})});
    const ValueId mask = draw_flag() ? hiding : graph.add("Greater", {hiding, graph.number(0.2)});
    graph.check(graph.add("Attention", {x, graph.add("Neg", {x}), x, mask}), {{{2, 2, 9, 6}, {9, 9}}}, "attention");
  });
}

TEST(CpuFusion, ConvolutionsWithOneFilterShareItOnlyIfTheyAreAlike) {
  for_all(20, [] {
    Fusion graph;
    const ValueId weights = graph.fixed({8, 8, 3, 3}, 0.2);
    const ValueId bias = graph.fixed({8});
    ValueId value = float_input(graph, {1, 8, -1, -1});
    for (int turn = 0; turn < 4; ++turn) {
      const Attributes window = {
          {"pads", Shape(4, 2)}, {"strides", draw_list(2, 1, 2)}, {"dilations", Shape{1, draw(1, 2)}}};
      value = graph.add("Conv", {value, weights, draw_flag() ? bias : absent}, window);
      if (draw_flag()) value = graph.add("LeakyRelu", {value}, {{"alpha", one_of({0.1F, 0.2F})}});
    }
    graph.check(value, {{{1, 8, 19, 14}}}, "");
  });
}

TEST(CpuAttention, WindowsWithAMaskForEach) {
  for_all(4, [] {
    Fusion graph;
    const ValueId x = float_input(graph, {-1, 2, 16, 6});
    const ValueId scores =
        graph.add("Add", {graph.add("MatMul", {x, graph.transpose(x, {0, 1, 3, 2})}), graph.fixed({1, 2, 16, 16})});
    const ValueId masked =
        graph.add("Add", {graph.reshape(scores, {-1, 3, 2, 16, 16}), graph.fixed({3, 1, 16, 16}, 50)});
    const ValueId weights = graph.add("Softmax", {graph.reshape(masked, {-1, 2, 16, 16})});
    graph.check(graph.add("MatMul", {weights, x}), {{{3, 2, 16, 6}}, {{6, 2, 16, 6}}}, "attention");
  });
}

TEST(CpuFusion, EpiloguesReachThroughTransposesAndReshapes) {
  for_all(60, [] {
    const int64_t channels = one_of({3, 6, 20});
    Fusion graph;
    // All lengths are alike in some cases, so that a wrong axis would pass every check of shapes.
    const Shape shape = {2, channels, one_of({int64_t{5}, channels}), channels};
    const ValueId x = float_input(graph, shape);
    ValueId value =
        draw_flag() ? graph.conv(x, channels, channels) : graph.add("MatMul", {x, graph.fixed({channels, channels})});
    Shape now = shape;
    for (int64_t steps = draw(1, 6); steps > 0; --steps) {
      switch (draw(0, 5)) {
        case 0: {
          Shape order = {0, 1, 2, 3};
          std::rotate(order.begin() + 1, order.begin() + draw(2, 3), order.end());
          now = {now[0], now[order[1]], now[order[2]], now[order[3]]};
          value = graph.transpose(value, order);
          break;
        }
        case 1:
          now = draw_flag() ? Shape{now[0], now[1], 1, now[2] * now[3]} : Shape{now[0], now[2], now[1], now[3]};
          value = graph.reshape(value, now);
          break;
        case 2: value = graph.add(one_of({"Relu", "Gelu", "Sigmoid"}), {value}); break;
        case 3: value = graph.add("Add", {value, graph.reshape(x, now)}); break;
        case 4:
          value = graph.add(one_of({"Mul", "Add"}),
                            {value, graph.fixed(draw_flag() ? Shape{now[3]} : Shape{now[1], 1, 1})});
          break;
        default:
          value = draw_flag() ? graph.conv(value, now[1], now[1])
                              : graph.add("MatMul", {value, graph.fixed({now[3], now[3]}, 0.5)});
      }
    }
    graph.check(value, {{shape}}, "pointwise");
  });
}

TEST(CpuFusion, PointwiseConvolutionsMoveAheadOfResizes) {
  for_all(40, [] {
    Fusion graph;
    std::vector<Shape> run;
    std::vector<ValueId> parts;
    int64_t total = 0;
    for (int64_t count = draw(1, 3); count > 0; --count) {
      const int64_t channels = one_of({9, 24});
      const int64_t zoom = parts.empty() ? 2 : one_of({1, 2, 4});
      run.push_back({2, channels, 8 / zoom, 12 / zoom});
      const ValueId x = float_input(graph, {-1, channels, -1, -1});
      const Attributes mode = {{"mode", std::string(one_of({"nearest", "linear", "cubic"}))}};
      const ValueId scales = graph.constant(make_tensor(DType::float32, {4}, Shape{1, 1, zoom, zoom}));
      const ValueId sizes = graph.add("Concat", {graph.add("Shape", {x}, {{"end", int64_t{2}}}), graph.ints({8, 12})},
                                      {{"axis", int64_t{0}}});
      parts.push_back(zoom == 1     ? x
                      : draw_flag() ? graph.add("Resize", {x, absent, scales}, mode)
                                    : graph.add("Resize", {x, absent, absent, sizes}, mode));
      total += channels;
    }
    std::rotate(parts.begin(), parts.begin() + draw(0, ssize(parts) - 1), parts.end());
    const int64_t outputs = one_of({3, 8});
    ValueId result = graph.conv(graph.add("Concat", parts, {{"axis", int64_t{1}}}), total, outputs);
    const int64_t residual_place = draw(0, 2);
    const auto add_residual = [&] {
      run.push_back({2, outputs, 8, 12});
      result = graph.add("Add", {result, float_input(graph, run.back())});
    };
    if (residual_place == 1) add_residual();
    if (draw_flag()) result = graph.add(one_of({"Relu", "Tanh"}), {result});
    if (draw_flag()) result = graph.add("Mul", {result, graph.number(3)});
    if (residual_place == 2) add_residual();
    graph.check(result, {run}, "resize");
  });
}

TEST(CpuFusion, ARestorersBlockIsChainsOfLayers) {
  for_all(6, [] {
    const int64_t channels = one_of({6, 16, 20});
    Fusion graph;
    const ValueId x = graph.conv(float_input(graph, {-1, 3, -1, -1}), 3, channels);
    const ValueId centred = graph.add("Sub", {x, graph.add("ReduceMean", {x, graph.ints({1})})});
    const ValueId variance = graph.add("ReduceMean", {graph.add("Mul", {centred, centred}), graph.ints({1})});
    const ValueId unit =
        graph.add("Div", {centred, graph.add("Sqrt", {graph.add("Add", {variance, graph.number(1e-3)})})});
    const ValueId normal =
        graph.add("Add", {graph.add("Mul", {graph.fixed({1, channels, 1, 1}), unit}), graph.fixed({channels, 1, 1})});
    const auto halves = graph.add("Split", {graph.conv(normal, channels, 2 * channels)},
                                  {{"axis", int64_t{1}}, {"num_outputs", int64_t{2}}}, 2);
    const ValueId mixed = graph.conv(graph.add("Mul", halves), channels, channels);
    graph.check(graph.add("PRelu", {mixed, graph.fixed({channels, 1, 1}, 2)}), {{{2, 3, 5, 7}}, {{1, 3, 150, 131}}},
                "layer-norm > pointwise > gate");
  });
}

TEST(CpuGridSample, AnyModeInsideAndOutside) {
  for_all(60, [] {
    Fusion graph;
    const Shape shape = {draw(1, 2), one_of({1, 3, 8, 21}), draw(1, 6), draw(1, 9)};
    const ValueId picture = float_input(graph, {-1, shape[1], -1, -1});
    const ValueId grid = graph.add("Mul", {float_input(graph, {-1, -1, -1, 2}), graph.number(one_of({1.0, 4.0}))});
    const Attributes attributes = {{"mode", std::string(one_of({"linear", "nearest"}))},
                                   {"padding_mode", std::string(one_of({"zeros", "border", "reflection"}))},
                                   {"align_corners", draw(0, 1)}};
    graph.check(graph.add("GridSample", {picture, grid}, attributes), {{shape, {shape[0], draw(1, 5), draw(1, 20), 2}}},
                "grid-sample");
  });
}

TEST(CpuRoiAlign, BoxesInsideOutsideAndReversed) {
  for_all(50, [] {
    Fusion graph;
    const Shape shape = {2, one_of({1, 3, 8, 21}), draw(1, 14), draw(1, 14)};
    const int64_t count = draw(1, 5);
    const ValueId picture = float_input(graph, {-1, -1, -1, -1});
    const ValueId boxes = graph.add("Add", {graph.fixed({count, 4}, 16), graph.number(8)});
    const Attributes attributes = {
        {"output_height", draw(1, 3)},
        {"output_width", draw(1, 3)},
        {"sampling_ratio", draw(0, 3)},
        {"spatial_scale", one_of({1.0F, 0.5F})},
        {"coordinate_transformation_mode", std::string(one_of({"half_pixel", "output_half_pixel"}))}};
    graph.check(graph.add("RoiAlign", {picture, boxes, graph.ints(draw_list(count, 0, 1))}, attributes), {{shape}},
                "roi-align");
  });
}

TEST(CpuDeformConv, AnyWindowAndGroupsWithAndWithoutAMask) {
  for_all(30, [] {
    Fusion graph;
    const int64_t groups = one_of({1, 2});
    const int64_t offset_groups = one_of({1, 3});
    const int64_t channels = groups * offset_groups * draw(1, 5);
    const Shape kernel = draw_list(2, 1, 3);
    const Shape strides = draw_list(2, 1, 2);
    const Shape dilations = draw_list(2, 1, 2);
    const Shape pads = draw_list(4, 0, 2);
    const Shape input = {draw(1, 2), channels, draw(5, 20), one_of({5, 70})};
    Shape fields = {input[0], offset_groups * kernel[0] * kernel[1]};
    for (const int axis : {0, 1})
      fields.push_back((input[2 + axis] + pads[axis] + pads[2 + axis] - (kernel[axis] - 1) * dilations[axis] - 1) /
                           strides[axis] +
                       1);
    const int64_t outputs = groups * draw(1, 20);
    const ValueId x = float_input(graph, {-1, channels, -1, -1});
    const ValueId offsets = graph.add("Mul", {float_input(graph, {-1, 2 * fields[1], -1, -1}), graph.number(3)});
    const ValueId mask = float_input(graph, {-1, fields[1], -1, -1});
    const ValueId result = graph.add("DeformConv",
                                     {x, graph.fixed({outputs, channels / groups, kernel[0], kernel[1]}), offsets,
                                      draw_flag() ? graph.fixed({outputs}) : absent, draw_flag() ? mask : absent},
                                     {{"group", groups},
                                      {"offset_group", offset_groups},
                                      {"strides", strides},
                                      {"dilations", dilations},
                                      {"pads", pads}});
    graph.check(result, {{input, {fields[0], 2 * fields[1], fields[2], fields[3]}, fields}}, "deform > pointwise");
  });
}

}  // namespace
}  // namespace anysize::test
