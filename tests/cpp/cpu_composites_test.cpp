// Recurrent layers, and the operators that are spelled out in matrix products, against their reference kernels.
#include <gtest/gtest.h>

#include "back_ends.h"
#include "base/convert.h"
#include "property.h"

namespace anysize::test {
namespace {

TEST(Composites, Recur) {
  for_all(40, [] {
    const int64_t gates = one_of({1, 3, 4});
    const int64_t passes = draw(1, 2);
    const int64_t size = draw(1, 20);
    const int64_t hidden = draw(1, 40);
    const int64_t batch = draw(1, 8);
    const int64_t batch_first = draw(0, 1);
    constexpr int64_t steps = 4;
    GraphBuilder graph;
    const auto fixed = [&](const Shape& shape) { return graph.constant(random_tensor(shape, draw(0, 9), 0.4)); };
    const auto maybe = [&](ValueId value) { return draw(0, 1) == 0 ? absent : value; };
    Shape lengths(batch);
    for (int64_t& length : lengths) length = draw(0, steps);
    const Shape state = batch_first == 1 ? Shape{batch, passes, hidden} : Shape{passes, batch, hidden};
    const std::vector<ValueId> inputs = {float_input(graph, {-1, -1, size}),
                                         fixed({passes, gates * hidden, size}),
                                         fixed({passes, gates * hidden, hidden}),
                                         maybe(fixed({passes, 2 * gates * hidden})),
                                         maybe(graph.constant(make_tensor(DType::int32, {batch}, lengths))),
                                         maybe(fixed(state)),
                                         gates == 4 ? maybe(fixed(state)) : absent};
    const std::string direction = passes == 2 ? "bidirectional" : one_of({"forward", "reverse"});
    const Attributes attributes = {
        {"direction", direction}, {"layout", batch_first}, {"linear_before_reset", draw(0, 1)}};
    const std::string type = gates == 1 ? "RNN" : gates == 3 ? "GRU" : "LSTM";
    for (const ValueId output : graph.add(type, inputs, attributes, gates == 4 ? 3 : 2)) graph.output(output);
    check_fast_kernels(graph.graph(), {{batch_first == 1 ? Shape{batch, steps, size} : Shape{steps, batch, size}}});
  });
}

TEST(Composites, EinsumOfTwoIsAMatrixProduct) {
  for (const std::string equation : {"bchw,bkc->bkhw", "bchw,bkc->hkwb", "bchw,bkc->bchwk", "...cij,...kc->...ijk"}) {
    GraphBuilder graph;
    const ValueId a = float_input(graph, {-1, 5, -1, -1});
    graph.output(graph.add("Einsum", {a, float_input(graph, {-1, 7, 5})}, {{"equation", equation}}));
    graph.output(graph.add("Einsum", {a, graph.constant(random_tensor({1, 7, 5}))}, {{"equation", equation}}));
    check_fast_kernels(graph.graph(), {{{2, 5, 3, 4}, {2, 7, 5}}, {{1, 5, 9, 1}, {3, 7, 5}}});
  }
}

TEST(Composites, AttentionIsTwoProductsAndASoftmax) {
  GraphBuilder graph;
  const ValueId x = float_input(graph, {-1, -1, 12});
  const ValueId y = float_input(graph, {-1, 3, 5, 4});
  graph.output(graph.add("Attention", {x, graph.add("Neg", {x}), x},
                         {{"q_num_heads", int64_t{3}}, {"kv_num_heads", int64_t{3}}}));
  graph.output(graph.add("Attention", {y, y, y, graph.constant(random_tensor({5, 5}))}, {{"scale", 0.3F}}));
  check_fast_kernels(graph.graph(), {{{2, 9, 12}, {2, 3, 5, 4}}, {{1, 1, 12}, {1, 3, 5, 4}}});
}

TEST(Composites, OnnxRuntimesFusionsAreTakenApart) {
  GraphBuilder graph;
  const ValueId x = float_input(graph, {-1, -1, 6});
  const auto fixed = [&](const Shape& shape, int64_t seed) { return graph.constant(random_tensor(shape, seed)); };
  const Attributes attributes = {{"transB", int64_t{1}}, {"alpha", 0.5F}};
  graph.output(graph.add("com.microsoft.FusedMatMul", {x, x}, attributes));
  graph.output(graph.add("com.microsoft.FusedMatMul", {x, fixed({9, 6}, 0)}, attributes));
  graph.output(graph.add("com.microsoft.SkipLayerNormalization",
                         {x, graph.add("Relu", {x}), fixed({6}, 1), fixed({6}, 2), fixed({6}, 3)}));
  check_fast_kernels(graph.graph(), {{{2, 9, 6}}, {{1, 1, 6}}});
}

}  // namespace
}  // namespace anysize::test
