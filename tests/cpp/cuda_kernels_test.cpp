// The GPU's kernels other than the GEMMs, at the sizes and values that part their paths. No node may fall back.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "back_ends.h"
#include "base/convert.h"
#include "property.h"

namespace anysize::test {
namespace {

using cuda::Precision;

class CudaKernel : public testing::Test {
 protected:
  void SetUp() override {
    if (!tests_gpus()) GTEST_SKIP() << "needs ANYSIZE_TEST_DEVICE=cuda";
  }
};

struct GpuCase : GraphBuilder {
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  /// It lies in memory in any order. Its axes are fixed, but for `free_axis`.
  ValueId floats(const Shape& shape, int64_t free_axis = -1) {
    Shape order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = 0; i + 1 < ssize(order); ++i) std::swap(order[i], order[draw(i, ssize(order) - 1)]);
    // An input of one axis would stay on the host.
    Shape stored(shape.size() + 1, 1);
    Shape declared = stored;
    for (int64_t axis = 0; axis < ssize(shape); ++axis) {
      stored[1 + order[axis]] = shape[axis];
      declared[1 + order[axis]] = axis == free_axis ? -1 : shape[axis];
    }
    run.push_back(stored);
    return add("Transpose", {add("Squeeze", {float_input(*this, declared), ints({0})})}, {{"perm", order}});
  }

  /// A first convolution leaves its result channels-last, in the precision's own type.
  ValueId features(int64_t channels) {
    return add("Conv",
               {floats({draw(1, 2), 3, draw(5, 7), draw(13, 22)}, 3), constant(random_tensor({channels, 3, 1, 1}))});
  }
  static Precision either_storage() { return one_of({Precision::fp32, Precision::fp16}); }

  ValueId number(double value) { return scalar(DType::float32, value); }
  ValueId times(ValueId value, double factor) { return add("Mul", {value, number(factor)}); }
  ValueId cast(ValueId value, DType to) { return add("Cast", {value}, {{"to", static_cast<int64_t>(to)}}); }
  /// Between `-limit` and `limit`, without either.
  ValueId integers(const Shape& shape, int64_t limit, DType dtype) {
    return cast(times(floats(shape), static_cast<double>(limit) - 0.01), dtype);
  }
  /// With ties, both zeros, infinities and NaN.
  ValueId awkward(const Shape& shape) {
    ValueId value = add("Round", {times(floats(shape), one_of({2.0, 300.0}))});
    for (const double special : {infinity, -infinity, std::nan("")}) {
      if (draw(0, 2) == 0) value = add("Where", {add("Greater", {floats(shape), number(0.8)}), number(special), value});
    }
    return value;
  }

  void check(std::initializer_list<ValueId> results, const std::string& kernel, Precision precision = Precision::fp32,
             int gpu = 0) {
    for (const ValueId result : results) output(result);
    if (!check_gpu_kernels(graph(), {run}, gpu, precision).contains(kernel)) falsified("{} did not run", kernel);
  }

  test::Run run;
};

void check_attention(Precision precision, int64_t longest_head, int gpu) {
  const int64_t heads = draw(1, 2);
  const int64_t queries = one_of({1, 49, 64, 70});
  const int64_t keys = one_of({1, 31, 64, 65, 150});
  const int64_t depth = draw(0, 1) == 0 ? longest_head : draw(longest_head - 31, longest_head);
  const int64_t channels = draw(0, 1) == 0 ? longest_head : draw(1, longest_head);
  GpuCase graph;
  const ValueId q = graph.floats({2, heads, queries, depth}, 2);
  const ValueId k = graph.floats({one_of({1, 2}), heads, depth, keys});
  ValueId scores = graph.times(graph.add("MatMul", {q, k}), 4 / std::sqrt(depth));
  for (int64_t masks = draw(0, 2); masks > 0; --masks) {
    const Shape shape = {one_of<int64_t>({1, heads}), 1, one_of<int64_t>({1, keys})};
    scores = graph.add("Add", {scores, graph.times(graph.floats(shape), 6)});
  }
  if (draw(0, 1) == 0) {
    // It hides the first blocks of keys whole.
    Tensor hiding(DType::float32, {keys});
    std::fill_n(hiding.values<float>().begin(), std::min<int64_t>(keys - 1, 64), -GpuCase::infinity);
    scores = graph.add("Add", {scores, graph.constant(hiding)});
  }
  const ValueId v = graph.floats({2, one_of<int64_t>({1, heads}), keys, channels});
  graph.check({graph.add("MatMul", {graph.add("Softmax", {scores}), v})}, "cuda-attention", precision, gpu);
}

TEST_F(CudaKernel, AttentionInFloat32) {
  for (const int64_t head : {32, 64}) for_all(5, [&] { check_attention(Precision::fp32, head, 0); });
}

TEST_F(CudaKernel, AttentionOnTheTensorCores) {
  // The emulator's last card is a T4, which has kernels of its own.
  for (const int gpu : std::set{0, cuda::usable_gpus() - 1}) {
    for (const int64_t head : {32, 64}) for_all(5, [&] { check_attention(Precision::fp16, head, gpu); });
  }
}

TEST_F(CudaKernel, AttentionWithLongHeadsStaysOnTheCard) {
  for_all(1, [] {
    GpuCase graph;
    const ValueId scores = graph.add("MatMul", {graph.floats({2, 5, 65}), graph.floats({2, 65, 7})});
    graph.check({graph.add("MatMul", {graph.add("Softmax", {scores}), graph.floats({2, 7, 3})})}, "cuda-softmax");
  });
}

TEST_F(CudaKernel, SoftmaxAndLayerNormOfAnyLength) {
  // On both sides of what a thread, a warp and a block can hold.
  for (const int64_t length : {1, 8, 13, 256, 257, 1024, 1030, 8192, 8193}) {
    for_all(2, [&] {
      GpuCase graph;
      const ValueId x = graph.times(graph.floats({length > 2000 ? 2 : draw(1, 11), length}), 9);
      const ValueId scale = graph.constant(random_tensor({length}, 1));
      const ValueId shift = graph.constant(random_tensor({length}, 2));
      // The logarithm shows an error in a small weight too.
      graph.check({graph.add("Log", {graph.add("Softmax", {x})}), graph.add("LayerNormalization", {x, scale, shift})},
                  "cuda-layer-norm");
    });
  }
}

TEST_F(CudaKernel, DepthwiseOnWholePacks) {
  for_all(24, [] {
    GpuCase graph;
    const int64_t channels = 8 * draw(1, 3);
    const Shape kernel = {draw(1, 3), draw(1, 7)};
    // A dilation along the row, or a stride of 3, is not for the kernel that works in strips.
    const Attributes window = {{"group", channels},
                               {"strides", Shape{draw(1, 2), one_of({1, 1, 2, 2, 3})}},
                               {"dilations", Shape{draw(1, 2), one_of({1, 1, 1, 2})}},
                               {"pads", draw_list(4, 0, 3)}};
    const ValueId weights = graph.constant(random_tensor({channels, 1, kernel[0], kernel[1]}, 1));
    const ValueId bias = graph.constant(random_tensor({channels}, 2));
    const ValueId y = graph.add("Conv", {graph.features(channels), weights, bias}, window);
    graph.check({graph.add(one_of({"Relu", "Gelu", "Tanh"}), {y})}, "cuda-depthwise", GpuCase::either_storage());
  });
}

TEST_F(CudaKernel, PoolsOnWholePacks) {
  for_all(16, [] {
    GpuCase graph;
    const Shape kernel = {draw(2, 3), draw(2, 7)};
    const Attributes window = {{"kernel_shape", kernel},
                               {"strides", draw_list(2, 1, 3)},
                               {"dilations", draw_list(2, 1, 2)},
                               {"pads", draw_list(4, 0, 1)},
                               {"ceil_mode", draw(0, 1)}};
    const ValueId y = graph.add(one_of({"MaxPool", "AveragePool"}), {graph.features(8 * draw(1, 2))}, window);
    graph.check({y}, "cuda-pool", GpuCase::either_storage());
  });
}

TEST_F(CudaKernel, ResizeOfWholePacksAndOfPlanes) {
  for_all(16, [] {
    GpuCase graph;
    const auto mode = one_of<std::string>({"nearest", "linear", "cubic"});
    const ValueId x = graph.add("Tanh", {graph.features(8 * draw(1, 2))});
    const ValueId scales =
        graph.constant(make_tensor<double>(DType::float32, {4}, {1, 1, one_of({0.6, 1.5}), one_of({0.4, 0.7, 2.0})}));
    const Attributes attributes = {{"mode", mode}, {"antialias", mode == "nearest" ? 0 : draw(0, 1)}};
    const ValueId y = graph.add("Resize", {x, absent, scales}, attributes);
    // A result that leaves the model is made in planes.
    const Attributes window = {{"kernel_shape", Shape{1, 2}}};
    graph.check({draw(0, 2) == 0 ? y : graph.add("MaxPool", {y}, window)}, "cuda-resize", GpuCase::either_storage());
  });
}

TEST_F(CudaKernel, GridSampleInEveryMode) {
  for_all(40, [] {
    GpuCase graph;
    const ValueId picture = graph.floats({2, one_of({1, 8, 11}), draw(1, 6), draw(1, 9)});
    const Shape points = {2, draw(1, 3), draw(1, 9), 2};
    const ValueId grid = draw(0, 2) == 0 ? graph.times(graph.awkward(points), 0.5)
                                         : graph.times(graph.floats(points), one_of({1.0, 4.0}));
    const Attributes attributes = {{"mode", one_of<std::string>({"linear", "nearest", "cubic"})},
                                   {"padding_mode", one_of<std::string>({"zeros", "border", "reflection"})},
                                   {"align_corners", draw(0, 1)}};
    graph.check({graph.add("GridSample", {picture, grid}, attributes)}, "cuda-grid-sample");
  });
}

TEST_F(CudaKernel, TestsAndCastsOfAwkwardFloats) {
  for_all(20, [] {
    GpuCase graph;
    const ValueId x = graph.awkward({3, 29});
    const ValueId test = graph.add(one_of({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}),
                                   {x, graph.awkward({one_of({1, 3}), 29})});
    const Attributes signs = {{"detect_negative", draw(0, 1)}, {"detect_positive", draw(0, 1)}};
    const ValueId whole = graph.add("Mod", {graph.cast(x, DType::int64), graph.scalar(DType::int64, 1009)});
    graph.check({test, graph.add("IsNaN", {x}), graph.add("IsInf", {x}, signs), graph.cast(x, DType::boolean), whole},
                "cuda-exact");
  });
}

TEST_F(CudaKernel, SineAndCosineOfAnySize) {
  for (const double scale : {3.0, 1e4, 1e30}) {
    for_all(1, [&] {
      GpuCase graph;
      const ValueId x = graph.times(graph.floats({4, 50}), scale);
      graph.check({graph.add("Sin", {x}), graph.add("Cos", {x})}, "cuda-exact");
    });
  }
}

TEST_F(CudaKernel, IntegersWrapAndLoseNoBit) {
  for_all(40, [] {
    GpuCase graph;
    const DType dtype = one_of({DType::uint8, DType::int32, DType::int64});
    const auto operand = [&](const Shape& shape) {
      const ValueId factor = graph.integers(shape, 1 << 30, dtype);
      return graph.add("Mul", {graph.add("Mul", {factor, factor}), graph.integers(shape, 99, dtype)});
    };
    const std::string type = one_of({"Add", "Sub", "Mul", "Max", "Min", "BitwiseAnd", "BitwiseOr", "BitwiseXor"});
    ValueId value = graph.add(type, {operand({3, 19}), operand({one_of({1, 3}), one_of({1, 19})})});
    if (dtype != DType::uint8) value = graph.add(one_of({"Abs", "Neg"}), {value});
    const ValueId divisor = graph.scalar(dtype, dtype == DType::uint8 ? 7 : one_of({-97, 97}));
    // Remainders show the low bits, which a comparison of large numbers would pass over.
    const auto rest = [&](ValueId of) { return graph.add("Mod", {of, divisor}, {{"fmod", draw(0, 1)}}); };
    const ValueId reduced = graph.add(one_of({"ReduceSum", "ReduceMax", "ReduceMin"}),
                                      {value, graph.ints({draw(0, 1)})}, {{"keepdims", draw(0, 1)}});
    graph.check(
        {rest(value), rest(graph.add("Div", {value, divisor})), rest(reduced), graph.cast(value, DType::float32)},
        "cuda-search");
  });
}

TEST_F(CudaKernel, RangesAndConstantsThatFollowASize) {
  for_all(9, [] {
    GpuCase graph;
    const DType dtype = one_of({DType::float32, DType::int32, DType::int64});
    const ValueId length = graph.length(graph.floats({draw(1, 700)}, 0), 0);
    const double step = dtype == DType::float32 ? 0.75 : 3;
    const ValueId range =
        graph.add("Range", {graph.scalar(dtype, -5), graph.cast(length, dtype), graph.scalar(dtype, step)});
    const ValueId filled =
        graph.add("ConstantOfShape", {graph.add("Shape", {range})}, {{"value", make_tensor<double>(dtype, {1}, {7})}});
    graph.check({range, filled, graph.add("Sub", {filled, range})}, "cuda-range");
  });
}

TEST_F(CudaKernel, GathersAndScatters) {
  for_all(60, [] {
    GpuCase graph;
    const Shape shape = draw_list(draw(1, 4), 2, 5);
    const int64_t rank = ssize(shape);
    const int64_t axis = draw(0, rank - 1);
    const DType dtype = one_of({DType::float32, DType::uint8, DType::int64});
    const auto elements = [&](const Shape& of) { return graph.integers(of, 200, dtype); };
    const auto indices = [&](const Shape& of, int64_t limit) {
      return graph.integers(of, limit, one_of({DType::int32, DType::int64}));
    };
    const ValueId data = elements(shape);
    Shape picked = shape;
    for (int64_t& length : picked) length = draw(1, length);
    // So many that a scatter meets most places more than once.
    picked[axis] = draw(1, 40);
    const int64_t depth = draw(1, rank - axis);
    switch (draw(0, 4)) {
      case 0: {
        const ValueId places = indices(draw_list(draw(1, 2), 1, 6), shape[axis]);
        return graph.check({graph.add("Gather", {data, places}, {{"axis", axis - draw(0, 1) * rank}})}, "cuda-gather");
      }
      case 1:
        return graph.check({graph.add("GatherElements", {data, indices(picked, shape[axis])}, {{"axis", axis}})},
                           "cuda-gather");
      case 2: {
        Shape tuples(shape.begin(), shape.begin() + axis);
        tuples.insert(tuples.end(), {draw(1, 6), depth});
        return graph.check({graph.add("GatherND", {data, indices(tuples, 2)}, {{"batch_dims", axis}})}, "cuda-gather");
      }
      case 3: {
        const std::vector<ValueId> inputs = {data, indices(picked, shape[axis]), elements(picked)};
        return graph.check({graph.add("ScatterElements", inputs, {{"axis", axis}})}, "cuda-scatter");
      }
      default: {
        Shape updates = {3, picked[axis]};
        updates.insert(updates.end(), shape.begin() + depth, shape.end());
        const std::vector<ValueId> inputs = {data, indices({3, picked[axis], depth}, 2), elements(updates)};
        return graph.check({graph.add("ScatterND", inputs)}, "cuda-scatter");
      }
    }
  });
}

TEST_F(CudaKernel, ArgMaxAndArgMinOfAwkwardNumbers) {
  for_all(30, [] {
    GpuCase graph;
    const Shape shape = {draw(1, 3), one_of({1, 2, 9, 200}), draw(1, 3)};
    const ValueId x = draw(0, 3) > 0 ? graph.awkward(shape) : graph.integers(shape, 5, DType::int64);
    const Attributes attributes = {{"axis", int64_t{1}}, {"keepdims", draw(0, 1)}, {"select_last_index", draw(0, 1)}};
    graph.check({graph.add(one_of({"ArgMax", "ArgMin"}), {x}, attributes)}, "cuda-search");
  });
}

TEST_F(CudaKernel, TopKOfAwkwardNumbers) {
  for_all(24, [] {
    GpuCase graph;
    const Shape shape = {draw(1, 2), one_of({1, 9, 64, 65, 1100}), draw(1, 2)};
    const int64_t kind = draw(0, 3);
    const ValueId x = kind == 0   ? graph.integers(shape, 50, DType::int32)
                      : kind == 1 ? graph.floats(shape)
                                  : graph.awkward(shape);
    const int64_t k = one_of({int64_t{1}, draw(1, shape[1]), shape[1]});
    const auto top = graph.add("TopK", {x, graph.ints({k})}, {{"axis", int64_t{1}}, {"largest", draw(0, 1)}}, 2);
    draw(0, 1) == 0 ? graph.check({top[0], top[1]}, "cuda-top-k") : graph.check({top[draw(0, 1)]}, "cuda-top-k");
  });
}

}  // namespace
}  // namespace anysize::test
