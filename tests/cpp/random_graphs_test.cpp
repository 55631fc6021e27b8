// Random networks, in which fusions, views and in-place concats meet in ways that nobody thought of.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include <cmath>

#include "back_ends.h"
#include "cpu/backend.h"
#include "property.h"
#include "tiling/tiled_model.h"

namespace anysize::test {
namespace {

/// Grows a graph of pictures that all have the input's batch, height and width, so that any two can be joined.
class Grower {
 public:
  explicit Grower(int64_t channels) { pictures_.push_back({float_input(graph_, {-1, channels, -1, -1}), channels}); }

  Graph grow(int64_t steps) {
    for (; steps > 0; --steps) pictures_.push_back(next(pick()));
    graph_.output(pictures_.back().value);
    for (int64_t more = draw(0, 2); more > 0; --more) graph_.output(pick().value);
    return graph_.graph();
  }

 private:
  struct Picture {
    ValueId value;
    int64_t channels;
  };

  /// Mostly the newest, since fusion needs neighbours.
  Picture pick() { return draw(0, 2) > 0 ? pictures_.back() : pictures_[draw(0, ssize(pictures_) - 1)]; }

  ValueId weights(Shape shape, double scale = 1) {
    return graph_.constant(random_tensor(std::move(shape), ssize(pictures_), scale));
  }

  ValueId conv(Picture x, int64_t outputs, int64_t kernel, int64_t group = 1, int64_t stride = 1) {
    const int64_t depth = x.channels / group;
    const ValueId filter =
        weights({outputs, depth, kernel, kernel}, 1.5 / std::sqrt(static_cast<double>(depth * kernel * kernel)));
    return graph_.add("Conv", {x.value, filter, weights({outputs})},
                      {{"pads", Shape(4, kernel / 2)}, {"group", group}, {"strides", Shape(2, stride)}});
  }

  /// Another picture with as many channels as `x`; it may be `x` itself.
  ValueId partner(Picture x) {
    const Picture other = pick();
    return other.channels == x.channels ? other.value : conv(other, x.channels, 1);
  }

  Picture next(Picture x) {
    const auto same = [&](ValueId value) { return Picture{value, x.channels}; };
    switch (draw(0, 11)) {
      case 0:
      case 1: {
        const int64_t outputs = one_of({3, 8, 20, 33});
        return {conv(x, outputs, one_of({1, 3})), outputs};
      }
      case 2: return same(conv(x, x.channels, 3, x.channels));
      case 3: return same(graph_.add(one_of({"Relu", "Sigmoid", "HardSwish", "Identity"}), {x.value}));
      case 4: return same(graph_.add(one_of({"Add", "Add", "Sub", "Max"}), {x.value, partner(x)}));
      case 5:
        return same(
            graph_.add(one_of({"Add", "Mul", "PRelu"}), {x.value, weights(one_of<Shape>({{}, {x.channels, 1, 1}}))}));
      case 6: {
        const Picture other = pick();
        if (x.channels + other.channels > 80) return x;
        return {graph_.add("Concat", {other.value, x.value}, {{"axis", int64_t{1}}}), x.channels + other.channels};
      }
      case 7: {
        const int64_t first = x.channels / 3;
        const int64_t step = draw(1, 2);
        return {graph_.add("Slice", {x.value, graph_.ints({first}), graph_.ints({x.channels}), graph_.ints({1}),
                                     graph_.ints({step})}),
                ceil_div(x.channels - first, step)};
      }
      case 8:
        return same(graph_.add(one_of({"MaxPool", "AveragePool"}), {x.value},
                               {{"kernel_shape", Shape{3, 3}}, {"pads", Shape(4, 1)}}));
      case 9:
        return same(
            graph_.add("Mul", {x.value, graph_.add("Sigmoid", {graph_.add("GlobalAveragePool", {partner(x)})})}));
      case 10: {
        const ValueId coarse = conv(x, x.channels, 3, 1, 2);
        return same(graph_.add("Resize", {coarse, absent, absent, graph_.add("Shape", {x.value})},
                               {{"mode", one_of<std::string>({"nearest", "linear"})}}));
      }
      default: return same(through_tokens(x));
    }
  }

  /// As a transformer block does: to [N, H*W, C], a product, and back.
  ValueId through_tokens(Picture x) {
    const auto swap = [&](ValueId value) { return graph_.add("Transpose", {value}, {{"perm", Shape{0, 2, 1}}}); };
    const ValueId tokens = swap(graph_.add("Reshape", {x.value, graph_.ints({0, 0, -1})}));
    const ValueId mixed = graph_.add("MatMul", {tokens, weights({x.channels, x.channels}, 0.3)});
    return graph_.add("Reshape",
                      {swap(graph_.add("Softmax", {mixed}, {{"axis", draw(1, 2)}})), graph_.add("Shape", {x.value})});
  }

  GraphBuilder graph_;
  std::vector<Picture> pictures_;
};

TEST(RandomGraphs, MatchTheirOperatorsAppliedOneByOne) {
  for_all(150, [] {
    const int64_t channels = one_of({1, 3, 8, 20});
    const Graph graph = Grower(channels).grow(draw(2, 12));
    check_back_ends(graph,
                    {{{draw(1, 2), channels, draw(1, 9), draw(1, 9)}}, {{1, channels, draw(1, 14), draw(1, 5)}}});
  });
}

TEST(RandomGraphs, GiveTheSameInTiles) {
  for_all(40, [] {
    const int64_t channels = one_of({1, 3, 8});
    const Graph graph = Grower(channels).grow(draw(2, 8));
    const std::vector<Tensor> inputs = {random_tensor({draw(1, 2), channels, draw(30, 45), draw(30, 60)})};
    const ThreadPool pool(2);
    Module analyzed;
    const CompiledModel model(graph, cpu::make_backend({pool.size()}), {}, &analyzed);
    Execution execution(model);
    const std::vector<Tensor> whole = execution.run(inputs);
    const tiling::TiledModel tiled(model, std::move(analyzed),
                                   std::max<std::size_t>(execution.memory_needed() / draw(2, 5), 200 << 10));
    const std::vector<Tensor> pieced = tiled.run(execution, std::vector<tiling::CallersArray>{inputs[0]},
                                                 std::vector<tiling::TiledOutput>(whole.size()), {pool});
    for (std::size_t i = 0; i < whole.size(); ++i) {
      const auto want = whole[i].values<float>();
      const float largest = std::abs(std::ranges::max(want, {}, [](float value) { return std::abs(value); }));
      const auto is_close = [&](float a, float b) { return std::abs(a - b) <= 1e-4F * largest; };
      if (!std::ranges::equal(pieced[i].values<float>(), want, is_close)) falsified("output {} differs", i);
    }
  });
}

}  // namespace
}  // namespace anysize::test
