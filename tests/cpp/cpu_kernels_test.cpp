// The kernels that are not layers against their references, on inputs in any layout.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "back_ends.h"
#include "base/convert.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "property.h"
#include "runtime/compiled_model.h"

namespace anysize::test {
namespace {

Shape draw_permutation(int64_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 0; i + 1 < rank; ++i) std::swap(order[i], order[draw(i, rank - 1)]);
  return order;
}

Shape draw_shape(int64_t rank) {
  Shape shape(rank);
  for (int64_t& length : shape) length = draw(1, 5);
  shape[draw(0, rank - 1)] = one_of({1, 7, 33, 70, 600});
  return shape;
}

/// A graph whose inputs lie in memory in random orders, with some axes fixed and the others free.
struct Problem {
  GraphBuilder graph;
  Run run;

  ValueId input(const Shape& shape) {
    const Shape order = draw_permutation(ssize(shape));
    Shape stored(shape.size());
    Shape declared(shape.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      stored[order[axis]] = shape[axis];
      declared[order[axis]] = draw(0, 1) == 0 ? shape[axis] : -1;
    }
    run.push_back(stored);
    return graph.add("Transpose", {float_input(graph, declared)}, {{"perm", order}});
  }

  std::set<std::string> check(ValueId output) {
    graph.output(output);
    return check_fast_kernels(graph.graph(), {run});
  }
};

TEST(CpuElementwise, FormulasOverBroadcastInputs) {
  for_all(120, [] {
    Problem problem;
    const Shape shape = draw_shape(draw(1, 4));
    std::vector<ValueId> values = {problem.input(shape)};
    for (int64_t steps = draw(1, 9); steps > 0; --steps) {
      Shape other(shape.begin() + draw(0, ssize(shape) - 1), shape.end());
      for (int64_t& length : other) length = draw(0, 2) == 0 ? 1 : length;
      const int64_t kind = draw(0, 3);
      const ValueId operand = kind == 0   ? problem.input(other)
                              : kind == 1 ? problem.graph.constant(random_tensor(other))
                                          : values[draw(0, ssize(values) - 1)];
      values.push_back(
          kind == 3 ? problem.graph.add(one_of({"Sigmoid", "Abs", "Erf", "Relu"}), {values.back()})
                    : problem.graph.add(one_of({"Add", "Sub", "Mul", "Max", "Min", "Mean"}), {operand, values.back()}));
    }
    problem.check(values.back());
  });
}

TEST(CpuElementwise, FunctionsHoldOverTheWholeRangeOfFloats) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<float> points = {0, infinity, -infinity, std::nanf(""), 0.5F, 1.5F, 2.5F, 1e30F, -1e30F};
  for (float x = 1e-6F; x < 200; x *= 1.07F) points.insert(points.end(), {x, -x});
  const Tensor input = make_tensor(DType::float32, {1, ssize(points)}, points);

  for (const std::string type : {"Abs",         "Ceil",      "Elu",       "Erf",      "Exp",  "Floor", "Gelu",
                                 "HardSigmoid", "HardSwish", "LeakyRelu", "Log",      "Mish", "Neg",   "Reciprocal",
                                 "Relu",        "Round",     "Sigmoid",   "Softplus", "Sqrt", "Swish", "Tanh"}) {
    GraphBuilder graph;
    graph.output(graph.add(type, {float_input(graph, {1, -1})}));
    const auto expected = read_as<double>(evaluate(graph.graph().nodes[0], {input})[0]);
    for (const std::string& set : tests_gpus() ? std::vector<std::string>{"cuda"} : cpu::instruction_sets()) {
      const CompiledModel model(graph.graph(), set == "cuda"
                                                   ? cuda::make_backend(0, cuda::Precision::fp32, cpu::make_backend({}))
                                                   : cpu::make_backend({.instruction_set = set}));
      const auto got = read_as<double>(Execution(model).run({&input, 1})[0]);
      for (std::size_t i = 0; i < points.size(); ++i) {
        const bool same = got[i] == expected[i] || (std::isnan(got[i]) && std::isnan(expected[i]));
        EXPECT_TRUE(same || std::abs(got[i] - expected[i]) <= 2e-6 * std::abs(expected[i]) + 5e-7)
            << type << "(" << points[i] << ") on " << set << " is " << got[i] << ", not " << expected[i];
      }
    }
  }
}

TEST(CpuElementwise, GeluKeepsItsTail) {
  std::vector<float> points;
  for (int i = -20000; i < 0; ++i) points.push_back(static_cast<float>(i) / 1000);
  const Tensor input = make_tensor(DType::float32, {1, ssize(points)}, points);
  GraphBuilder graph;
  graph.output(graph.add("Gelu", {float_input(graph, {1, -1})}));
  for (const std::string& set : cpu::instruction_sets()) {
    const CompiledModel model(graph.graph(), cpu::make_backend({.instruction_set = set}));
    const auto got = read_as<double>(Execution(model).run({&input, 1})[0]);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double x = points[i];
      const double exact = x * std::erfc(-x / std::numbers::sqrt2) / 2;
      ASSERT_NEAR(got[i], exact, x >= -5 ? std::min(3e-7, -1e-4 * exact) : 1e-9) << x << " on " << set;
    }
  }
}

TEST(CpuElementwise, SpelledOutActivationsAndLayerNorm) {
  GraphBuilder graph;
  const auto number = [&](double value) { return graph.scalar(DType::float32, value); };
  const auto mean = [&](ValueId value) { return graph.add("ReduceMean", {value, graph.ints({-1})}); };
  ValueId x = float_input(graph, {-1, 37});
  const ValueId gate = graph.add("Add", {graph.add("Erf", {graph.add("Div", {x, number(std::sqrt(2))})}), number(1)});
  x = graph.add("Mul", {graph.add("Mul", {x, gate}), number(0.5)});
  x = graph.add(
      "Div",
      {graph.add("Mul", {x, graph.add("Clip", {graph.add("Add", {x, number(3)}), number(0), number(6)})}), number(6)});
  x = graph.add("Mul", {x, graph.add("Tanh", {graph.add("Softplus", {x})})});
  x = graph.add("Mul", {graph.add("Sigmoid", {graph.add("Mul", {x, number(1.702)})}), x});
  const ValueId centred = graph.add("Sub", {x, mean(x)});
  graph.output(graph.add(
      "Div",
      {centred, graph.add("Sqrt", {graph.add("Add", {mean(graph.add("Pow", {centred, number(2)})), number(1e-3)})})}));
  EXPECT_TRUE(check_fast_kernels(graph.graph(), {{{5, 37}}}).contains("layer-norm"));
}

TEST(CpuMatMul, WithConstantAndComputedMatrices) {
  for_all(60, [] {
    Problem problem;
    const int64_t depth = one_of({1, 7, 32, 420});
    Shape left = {draw(1, 3), draw(1, 2), draw(1, 2), draw(1, 20), depth};
    Shape right = {one_of<int64_t>({1, left[2]}), depth, draw(1, 80)};
    left.erase(left.begin(), left.begin() + draw(0, 3));
    right.erase(right.begin(), right.begin() + draw(0, 1));
    const ValueId a = problem.input(left);
    const ValueId b = draw(0, 1) == 0 ? problem.input(right) : problem.graph.constant(random_tensor(right));
    const ValueId biased = problem.graph.add(
        "Add", {problem.graph.add("MatMul", {a, b}), problem.graph.constant(random_tensor({right.back()}))});
    problem.check(problem.graph.add(one_of({"Identity", "Relu", "Gelu"}), {biased}));
  });
}

TEST(CpuMatMul, Gemm) {
  for_all(50, [] {
    Problem problem;
    const int64_t rows = draw(1, 9);
    const int64_t depth = draw(1, 40);
    const int64_t columns = draw(1, 70);
    const int64_t transpose_a = draw(0, 1);
    const int64_t transpose_b = draw(0, 1);
    const auto operand = [&](const Shape& shape) {
      return draw(0, 2) == 0 ? problem.input(shape) : problem.graph.constant(random_tensor(shape));
    };
    const ValueId a = problem.input(transpose_a == 1 ? Shape{depth, rows} : Shape{rows, depth});
    const ValueId b = operand(transpose_b == 1 ? Shape{columns, depth} : Shape{depth, columns});
    const ValueId c = draw(0, 3) == 0 ? absent : operand(one_of<Shape>({{columns}, {rows, 1}, {rows, columns}, {1}}));
    problem.check(problem.graph.add("Gemm", {a, b, c},
                                    {{"transA", transpose_a},
                                     {"transB", transpose_b},
                                     {"alpha", one_of({1.0F, 0.5F})},
                                     {"beta", one_of({1.0F, -2.0F})}}));
  });
}

TEST(CpuReduce, AnyAxes) {
  for_all(100, [] {
    Problem problem;
    const int64_t rank = draw(1, 4);
    Shape axes = draw_permutation(rank);
    axes.resize(draw(1, rank));
    const std::string type =
        one_of({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceSumSquare"});
    problem.check(problem.graph.add(type, {problem.input(draw_shape(rank)), problem.graph.ints(axes)},
                                    {{"keepdims", draw(0, 1)}}));
  });
}

TEST(CpuReduce, LargeMapsInChunks) {
  for_all(8, [] {
    Problem problem;
    problem.check(problem.graph.add(one_of({"GlobalAveragePool", "GlobalMaxPool"}),
                                    {problem.input({2, one_of({1, 3}), 190, 181})}));
  });
}

TEST(CpuSoftmax, AnyAxis) {
  for_all(50, [] {
    Problem problem;
    const int64_t rank = draw(1, 4);
    problem.check(problem.graph.add("Softmax", {problem.input(draw_shape(rank))}, {{"axis", draw(-rank, rank - 1)}}));
  });
}

TEST(CpuNorms, LayerInstanceGroupAndBatch) {
  for_all(60, [] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    const Shape shape = {draw(1, 2), 3 * draw(1, 8), draw(2, 6), draw(3, 20)};
    const ValueId x = problem.input(shape);
    const auto parameter = [&](Shape lengths) {
      return graph.add("Exp", {graph.constant(random_tensor(std::move(lengths), draw(0, 9)))});
    };
    const auto channels = [&] { return parameter({shape[1]}); };
    switch (draw(0, 4)) {
      case 0: problem.check(graph.add("LayerNormalization", {x, parameter({shape[3]}), parameter({shape[3]})})); break;
      case 1: problem.check(graph.add("RMSNormalization", {x, parameter({shape[3]})}, {{"axis", int64_t{2}}})); break;
      case 2: problem.check(graph.add("InstanceNormalization", {x, channels(), channels()})); break;
      case 3:
        problem.check(graph.add("GroupNormalization", {x, channels(), channels()}, {{"num_groups", int64_t{3}}}));
        break;
      default: problem.check(graph.add("BatchNormalization", {x, channels(), channels(), channels(), channels()}));
    }
  });
}

TEST(CpuCast, BytesAndHalves) {
  for_all(20, [] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    // Large enough to overflow float16, but not uint8.
    const bool halves = draw(0, 1) == 0;
    const ValueId x = graph.add(
        "Mul", {graph.add("Abs", {problem.input(draw_shape(3))}), graph.scalar(DType::float32, halves ? 0x1p17 : 128)});
    const ValueId narrow =
        graph.add("Cast", {x}, {{"to", static_cast<int64_t>(halves ? DType::float16 : DType::uint8)}});
    graph.output(graph.add("Cast", {narrow}, {{"to", static_cast<int64_t>(DType::float32)}}));
    check_back_ends(graph.graph(), {problem.run});
  });
}

TEST(CpuMasks, ComparisonsLogicAndWhereOverBroadcastInputs) {
  for_all(80, [] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    const Shape shape = draw_shape(draw(1, 4));
    const auto operand = [&] {
      Shape own = shape;
      for (int64_t& length : own) length = draw(0, 3) == 0 ? 1 : length;
      // Rounding makes ties.
      return graph.add("Round", {problem.input(own)});
    };
    const auto compare = [&](ValueId a, ValueId b) {
      return graph.add(one_of({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}), {a, b});
    };
    const auto cast = [&](ValueId x, DType to) { return graph.add("Cast", {x}, {{"to", static_cast<int64_t>(to)}}); };
    const ValueId x = operand();
    const ValueId first = compare(x, operand());
    const ValueId second = graph.add("Not", {cast(operand(), DType::boolean)});
    const DType integer = one_of({DType::uint8, DType::int32, DType::int64});
    const ValueId label = graph.add(one_of({"Add", "Sub", "Mul"}), {cast(first, integer), cast(second, integer)});
    const ValueId mask = graph.add(one_of({"And", "Or", "Xor"}), {compare(label, graph.scalar(integer, 1)), second});
    problem.check(graph.add("Where", {mask, x, cast(label, DType::float32)}));
  });
}

TEST(CpuMasks, ArgMaxAndArgMinWithTies) {
  for_all(60, [] {
    Problem problem;
    const int64_t rank = draw(1, 4);
    const ValueId x = problem.graph.add("Round", {problem.input(draw_shape(rank))});
    problem.check(problem.graph.add(
        one_of({"ArgMax", "ArgMin"}), {x},
        {{"axis", draw(-rank, rank - 1)}, {"keepdims", draw(0, 1)}, {"select_last_index", draw(0, 1)}}));
  });
}

TEST(CpuTopK, AnyAxisWithTiesAndNaN) {
  for_all(60, [] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    const Shape shape = draw_shape(draw(1, 3));
    const int64_t axis = draw(0, ssize(shape) - 1);
    const ValueId x = graph.add("Round", {graph.add("Mul", {problem.input(shape), graph.scalar(DType::float32, 9)})});
    const auto results = graph.add("TopK",
                                   {graph.add(one_of({"Identity", "Sqrt", "Reciprocal"}), {x}),
                                    graph.ints({draw(0, std::min(shape[axis], one_of<int64_t>({3, 99})))})},
                                   {{"axis", axis}, {"largest", draw(0, 1)}}, 2);
    graph.output(results[0]);
    problem.check(results[1]);
  });
}

TEST(CpuCumSum, AnyAxisAndDirection) {
  for_all(40, [] {
    Problem problem;
    const int64_t rank = draw(1, 4);
    problem.check(problem.graph.add("CumSum",
                                    {problem.input(draw_shape(rank)),
                                     problem.graph.scalar(DType::int64, static_cast<double>(draw(-rank, rank - 1)))},
                                    {{"exclusive", draw(0, 1)}, {"reverse", draw(0, 1)}}));
  });
}

std::string draw_reduction() { return one_of<std::string>({"none", "add", "mul", "max", "min"}); }

TEST(CpuIndexedElements, IndicesFromEitherEndThatMayBeExpanded) {
  for_all(80, [] {
    Problem problem;
    const Shape shape = draw_shape(draw(1, 4));
    const int64_t axis = draw(0, ssize(shape) - 1);
    Shape picked;
    for (const int64_t length : shape) picked.push_back(draw(1, std::min<int64_t>(length, 9)));
    picked[axis] = draw(1, 7);
    Shape stored = picked;
    stored[draw(0, ssize(shape) - 1)] = 1;
    GraphBuilder& graph = problem.graph;
    const ValueId places =
        graph.add("Mul", {problem.input(stored), graph.scalar(DType::float32, static_cast<double>(shape[axis]) - 0.5)});
    const ValueId indices = graph.add(
        "Expand", {graph.add("Cast", {graph.add("Floor", {places})}, {{"to", int64_t{7}}}), graph.ints(picked)});
    const bool gathers = draw(0, 1) == 0;
    const ValueId data = problem.input(shape);
    graph.output(gathers ? graph.add("GatherElements", {data, indices}, {{"axis", axis}})
                         : graph.add("ScatterElements", {data, indices, problem.input(picked)},
                                     {{"axis", axis}, {"reduction", draw_reduction()}}));
    if (!check_back_ends(graph.graph(), {problem.run}).contains(gathers ? "gather" : "scatter"))
      falsified("it fell back");
  });
}

TEST(CpuIndexedSlices, GathersAndScattersWithRepeatedIndices) {
  for_all(40, [] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    const Shape shape = draw_list(draw(1, 4), 1, 9);
    const std::string type = one_of({"Gather", "GatherND", "ScatterND"});
    const int64_t first = type == "Gather" ? draw(0, ssize(shape) - 1) : 0;
    const int64_t axes = type == "Gather" ? 1 : draw(1, ssize(shape));
    const int64_t count = draw(2, 30);
    Shape places;
    for (int64_t i = 0; i < count * axes; ++i)
      places.push_back(draw(-shape[first + i % axes], shape[first + i % axes] - 1));
    std::vector inputs = {problem.input(shape), graph.constant(make_tensor(DType::int64, {count, axes}, places))};
    Shape updates(shape.begin() + axes - 1, shape.end());
    updates[0] = count;
    if (type == "ScatterND") inputs.push_back(problem.input(updates));
    const Attributes attributes = type == "Gather"      ? Attributes{{"axis", first}}
                                  : type == "ScatterND" ? Attributes{{"reduction", draw_reduction()}}
                                                        : Attributes{};
    problem.check(graph.add(type, inputs, attributes));
  });
}

TEST(CpuDft, AnyLengthAndAxisInBothDirections) {
  for_all(60, [] {
    Problem problem;
    Shape shape = draw_shape(draw(1, 3));
    const int64_t axis = draw(0, ssize(shape) - 1);
    shape[axis] = one_of({2, 3, 8, 30, 64, 67});
    const int64_t inverse = draw(0, 1);
    const int64_t onesided = draw(0, 1);
    shape.push_back(onesided == 1 ? 1 + inverse : draw(1, 2));
    GraphBuilder& graph = problem.graph;
    const auto number = [&](int64_t value) { return graph.scalar(DType::int64, static_cast<double>(value)); };
    problem.check(graph.add("DFT", {problem.input(shape), draw(0, 1) == 0 ? absent : number(draw(1, 40)), number(axis)},
                            {{"inverse", inverse}, {"onesided", onesided}}));
  });
}

TEST(CpuElementwise, AnglesAndPowers) {
  for_all(20, [] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    const Shape shape = draw_shape(draw(1, 3));
    const ValueId wave = graph.add(one_of({"Sin", "Cos", "Tan", "Atan"}), {problem.input(shape)});
    const ValueId exponent = draw(0, 1) == 0 ? graph.add("Abs", {problem.input({shape.back()})})
                                             : graph.scalar(DType::float32, one_of({2.2, 4.0}));
    problem.check(graph.add("Pow", {wave, exponent}));
  });
}

TEST(CpuElementwise, AnglesOfAnySize) {
  for_all(12, [] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    const ValueId angles =
        graph.add("Mul", {problem.input({3, 37}), graph.scalar(DType::float32, one_of({64.0, 65536.0, 0x1p80}))});
    problem.check(graph.add(one_of({"Sin", "Cos"}), {angles}));
  });
}

TEST(CpuElementwise, ClipBetweenComputedBounds) {
  for_all(12, [] {
    Problem problem;
    const ValueId x = problem.input(draw_shape(3));
    const auto bound = [&](const char* type) { return problem.graph.add(type, {x}, {{"keepdims", int64_t{0}}}); };
    const int64_t sides = draw(1, 3);
    problem.check(problem.graph.add("Clip", {problem.graph.add("Add", {x, x}), sides != 1 ? bound("ReduceMin") : absent,
                                             sides != 2 ? bound("ReduceMax") : absent}));
  });
}

TEST(Folding, ASplitOfAConstantMayLeaveAPieceUnread) {
  GraphBuilder graph;
  const auto pieces = graph.add("Split", {graph.constant(random_tensor({6})), graph.ints({2, 4})}, {}, 2);
  graph.output(graph.add("Add", {float_input(graph, {-1, 4}), pieces[1]}));
  EXPECT_EQ(check_fast_kernels(graph.graph(), {{{3, 4}}}).size(), 1U);
}

TEST(CpuResize, PlanesAndPixels) {
  std::set<std::string> kernels;
  for_all(120, [&] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    const std::string mode = one_of({"nearest", "linear", "cubic"});
    const Attributes attributes = {
        {"mode", mode},
        {"antialias", mode == "nearest" ? 0 : draw(0, 1)},
        {"axes", one_of<Shape>({{2, 3}, {2, 3}, {1, 2}})},
        {"coordinate_transformation_mode", one_of<std::string>({"half_pixel", "align_corners", "asymmetric"})}};
    const ValueId x = problem.input({draw(1, 2), one_of({4, 9, 21}), draw(4, 12), one_of({5, 19, 150})});
    const std::vector<float> scales = {one_of({0.3F, 1.0F, 1.7F, 2.0F}), one_of({0.26F, 0.5F, 1.0F, 2.3F})};
    const ValueId y =
        draw(0, 1) == 0
            ? graph.add("Resize", {x, absent, graph.constant(make_tensor(DType::float32, {2}, scales))}, attributes)
            : graph.add("Resize", {x, absent, absent, graph.ints({draw(1, 20), draw(1, 40)})}, attributes);
    kernels.merge(
        problem.check(draw(0, 1) == 0 ? y : graph.add("Concat", {y, graph.add("Neg", {y})}, {{"axis", int64_t{1}}})));
  });
  EXPECT_TRUE(kernels.contains("resize-planes") && kernels.contains("resize-pixels"));
}

ValueId rearrange(GraphBuilder& graph, ValueId x, const Shape& shape) {
  const int64_t rank = ssize(shape);
  const int64_t axis = draw(0, rank - 1);
  Shape per_axis(rank, 1);
  switch (draw(0, 7)) {
    case 0: return graph.add("Transpose", {x}, {{"perm", draw_permutation(rank)}});
    case 1:
      return graph.add("Slice",
                       {x, graph.ints({-1}), graph.ints({-999}), graph.ints({axis}), graph.ints({-draw(1, 2)})});
    case 2:
      return graph.add(
          "Slice", {x, graph.ints({shape[axis] / 3}), graph.ints({999}), graph.ints({axis}), graph.ints({draw(1, 3)})});
    case 3: return graph.add("Concat", {graph.add("Neg", {x}), x}, {{"axis", axis}});
    case 4: return graph.add("Flatten", {x}, {{"axis", axis}});
    case 5: per_axis[axis] = 2; return graph.add("Tile", {x, graph.ints(per_axis)});
    case 6:
      return graph.add("Pad", {x, graph.ints({draw(0, 2), draw(0, 2)}), absent, graph.ints({axis})},
                       {{"mode", one_of<std::string>({"constant", "edge", "reflect"})}});
    default:
      return graph.add("Gather", {graph.add("Unsqueeze", {x, graph.ints({0})}), graph.scalar(DType::int64, -1)},
                       {{"axis", axis + 1}});
  }
}

TEST(Rearrangements, ComposeAsViewsAndCopies) {
  for_all(150, [] {
    Problem problem;
    Shape shape = draw_shape(draw(2, 4));
    ValueId x = problem.input(shape);
    for (int64_t steps = draw(1, 4); steps > 0; --steps) {
      x = rearrange(problem.graph, x, shape);
      SizePool pool;
      const Graph& graph = problem.graph.graph();
      shape = to_shape(analyze(graph, {Fact{DType::float32, to_dims(problem.run[0])}}, pool).facts[x].shape).value();
    }
    problem.graph.output(draw(0, 3) == 0 ? problem.graph.add("Cast", {x}, {{"to", int64_t{11}}}) : x);
    check_back_ends(problem.graph.graph(), {problem.run});
  });
}

TEST(Rearrangements, PixelAndChannelShuffles) {
  for_all(30, [] {
    Problem problem;
    GraphBuilder& graph = problem.graph;
    const int64_t block = draw(2, 3);
    const Shape shape = {draw(1, 2), block * block * draw(1, 9), draw(1, 5), draw(1, 20)};
    ValueId x = problem.input(shape);
    x = graph.add("Reshape", {x, graph.ints({0, block, -1, shape[2], shape[3]})});
    x = graph.add("Reshape", {graph.add("Transpose", {x}, {{"perm", Shape{0, 2, 1, 3, 4}}}), graph.ints(shape)});
    x = graph.add("DepthToSpace", {x}, {{"blocksize", block}, {"mode", one_of<std::string>({"DCR", "CRD"})}});
    problem.check(draw(0, 1) == 0 ? x : graph.add("SpaceToDepth", {x}, {{"blocksize", block}}));
  });
}

}  // namespace
}  // namespace anysize::test
