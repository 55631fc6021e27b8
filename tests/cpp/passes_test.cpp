// Each pass alone: the nodes that it leaves, and the near misses that it must leave alone. That results stay the same
// is tested with the kernels.
#include "passes/passes.h"

#include <gtest/gtest.h>

#include <functional>

#include "back_ends.h"
#include "base/convert.h"
#include "base/text.h"
#include "passes/quantization.h"

namespace anysize::test {
namespace {

class Passes : public testing::Test {
 protected:
  /// The types of the nodes that work, once the graph is folded and `pass` has run, as "Conv+Relu Add".
  std::string after(const std::function<void(Module&)>& pass, ValueId output) {
    Graph copy = graph.graph();
    copy.outputs = {output};
    SizePool pool;
    Analysis analysis = analyze(copy, input_facts(copy, pool), pool);
    const std::vector<int64_t> typical(pool.symbols().size(), 64);
    Module module{std::move(copy), std::move(analysis), {typical}};
    fold(module);
    pass(module);
    verify(module.graph);
    std::vector<std::string> types;
    for (const Node& node : module.graph.nodes) {
      if (is_known(node, module) && module.analysis.of(node) == nullptr) continue;
      types.push_back(node.type);
      for (const std::string& type : node.absorbed) types.back() += "+" + type;
    }
    return join(types, " ");
  }

  ValueId number(double value) { return graph.scalar(DType::float32, value); }
  ValueId weights(const Shape& shape) { return graph.constant(random_tensor(shape)); }
  ValueId conv(ValueId input) { return graph.add("Conv", {input, weights({4, 4, 1, 1})}); }
  ValueId quantize(ValueId value) {
    return graph.add("QuantizeLinear", {value, number(0.1), graph.scalar(DType::uint8, 128)});
  }
  ValueId dequantize(ValueId value) {
    return graph.add("DequantizeLinear", {value, number(0.1), graph.scalar(DType::uint8, 128)});
  }
  ValueId int8_weights() { return graph.constant(converted(random_tensor({4, 4, 1, 1}, 0, 100), DType::int8)); }

  static void nothing(Module& /*module*/) {}
  static bool takes_all(const Node& /*node*/, const Module& /*module*/) { return true; }
  static bool takes_none(const Node& /*node*/, const Module& /*module*/) { return false; }

  GraphBuilder graph;
  const ValueId x = graph.input(DType::float32, {"1", "4", "H", "W"});
};

TEST_F(Passes, FoldRemovesSizeArithmeticNoOpsAndDeadNodes) {
  graph.add("Exp", {x});
  const ValueId same = graph.add("Reshape", {x, graph.add("Shape", {x})});
  const ValueId shift = graph.add("Mul", {number(2), number(3)});
  EXPECT_EQ(after(nothing, graph.add("Add", {graph.add("Identity", {same}), shift})), "Add");
}

TEST_F(Passes, FoldInlinesOnlyAnIfThatTheShapesDecide) {
  const auto branch = [](const std::string& type) {
    GraphBuilder inner;
    inner.output(inner.add(type, {inner.capture()}));
    return inner.subgraph();
  };
  const auto choice = [&](int64_t axis) {
    const ValueId condition = graph.add("Equal", {graph.length(x, axis), graph.scalar(DType::int64, 4)});
    return graph.add("If", {condition, x}, {{"then_branch", branch("Relu")}, {"else_branch", branch("Tanh")}});
  };
  EXPECT_EQ(after(nothing, choice(1)), "Relu");
  EXPECT_EQ(after(nothing, choice(2)), "If");
}

TEST_F(Passes, ExpandCompositesSpellsOutAnEinsumButNotADiagonal) {
  const auto einsum = [&](const std::string& equation) {
    return graph.add("Einsum", {x, weights({4, 4})}, {{"equation", equation}});
  };
  EXPECT_EQ(after(expand_composites, einsum("nchw,kc->nkhw")), "Transpose Reshape MatMul Reshape Transpose");
  EXPECT_EQ(after(expand_composites, einsum("nchw,cc->nchw")), "Einsum");
}

TEST_F(Passes, WidenHalfFloatsCastsOnlyAtTheEndsOfARun) {
  const ValueId half = graph.input(DType::float16, {"N", "8"});
  const ValueId moved = graph.add("Transpose", {graph.add("Relu", {half})});
  EXPECT_EQ(after(widen_half_floats, graph.add("Exp", {moved})), "Cast Relu Transpose Exp Cast");
  EXPECT_EQ(after(widen_half_floats, graph.add("Transpose", {half})), "Transpose");
}

TEST_F(Passes, ExpandQuantizedSpellsOutWhatTheBackEndLacks) {
  const ValueId zero = graph.scalar(DType::uint8, 128);
  const ValueId result =
      graph.add("QLinearConv", {graph.input(DType::uint8, {"1", "4", "H", "W"}), number(0.1), zero, int8_weights(),
                                number(0.1), graph.scalar(DType::int8, 0), number(0.1), zero});
  EXPECT_EQ(after([](Module& module) { expand_quantized(module, takes_all); }, result), "QLinearConv");
  EXPECT_EQ(after([](Module& module) { expand_quantized(module, takes_none); }, result),
            "DequantizeLinear QLinearConv QuantizeLinear");
}

TEST_F(Passes, HoistQuantizationPassesMaxPoolsButNotAverages) {
  const Attributes window = {{"kernel_shape", Shape{2, 2}}};
  const auto pooled = [&](const std::string& type) {
    return quantize(graph.add("Transpose", {graph.add(type, {x}, window)}));
  };
  EXPECT_EQ(after(hoist_quantization, pooled("MaxPool")), "QuantizeLinear MaxPool Transpose");
  EXPECT_EQ(after(hoist_quantization, pooled("AveragePool")), "AveragePool QuantizeLinear Transpose");
}

TEST_F(Passes, FuseQuantizedMergesThePairsAroundWhatTheBackEndTakes) {
  const ValueId filter = graph.add("DequantizeLinear", {int8_weights(), number(0.1)});
  const ValueId result = quantize(graph.add("Relu", {graph.add("Conv", {dequantize(quantize(x)), filter})}));
  EXPECT_EQ(after([](Module& module) { fuse_quantized(module, takes_all); }, result),
            "QuantizeLinear Conv+Relu+QuantizeLinear");
  EXPECT_EQ(after([](Module& module) { fuse_quantized(module, takes_none); }, result),
            "QuantizeLinear DequantizeLinear Conv Relu QuantizeLinear");
}

TEST_F(Passes, RecognizeActivationsNeedsTheRightConstants) {
  const auto gelu = [&](double root) {
    const ValueId gate = graph.add("Add", {graph.add("Erf", {graph.add("Div", {x, number(root)})}), number(1)});
    return graph.add("Mul", {graph.add("Mul", {x, gate}), number(0.5)});
  };
  EXPECT_EQ(after(recognize_activations, gelu(1.4142135)), "Gelu");
  EXPECT_EQ(after(recognize_activations, gelu(1.4)), "Div Erf Add Mul Mul");
  EXPECT_EQ(after(recognize_activations, graph.add("Mul", {graph.add("Sigmoid", {x}), x})), "Swish");
  EXPECT_EQ(after(recognize_activations, graph.add("Mul", {graph.add("Sigmoid", {x}), conv(x)})), "Sigmoid Conv Mul");
}

TEST_F(Passes, RecognizeLayerNormsNeedsBothMeansOverOneAxis) {
  const auto norm = [&](int64_t first, int64_t second) {
    const ValueId centred = graph.add("Sub", {x, graph.add("ReduceMean", {x, graph.ints({first})})});
    const ValueId variance = graph.add("ReduceMean", {graph.add("Pow", {centred, number(2)}), graph.ints({second})});
    return graph.add("Div", {centred, graph.add("Sqrt", {graph.add("Add", {variance, number(1e-5)})})});
  };
  EXPECT_EQ(after(recognize_layer_norms, norm(-1, 3)), "LayerNormalization");
  EXPECT_EQ(after(recognize_layer_norms, graph.add("Mul", {norm(1, 1), weights({4, 1, 1})})),
            "Transpose LayerNormalization+Mul Transpose");
  EXPECT_EQ(after(recognize_layer_norms, norm(3, 2)), "ReduceMean Sub Pow ReduceMean Add Sqrt Div");
}

TEST_F(Passes, FusePadsTakesOnlyZerosAndNotIntoAMaxPool) {
  const auto padded = [&](double value) {
    return graph.add("Pad", {x, graph.ints({0, 0, 1, 1, 0, 0, 1, 2}), number(value)});
  };
  const Attributes window = {{"kernel_shape", Shape{3, 3}}};
  EXPECT_EQ(after(fuse_pads, conv(padded(0))), "Conv+Pad");
  EXPECT_EQ(after(fuse_pads, conv(padded(1))), "Pad Conv");
  EXPECT_EQ(after(fuse_pads, graph.add("AveragePool", {padded(0)}, window)), "AveragePool+Pad");
  EXPECT_EQ(after(fuse_pads, graph.add("MaxPool", {padded(0)}, window)), "Pad MaxPool");
}

TEST_F(Passes, FuseEpiloguesTakesWhatNothingElseReads) {
  const auto pass = [](Module& module) {
    fuse_epilogues(module, [](Function function) { return function == Function::relu; });
  };
  const ValueId scaled = graph.add("Mul", {conv(x), weights({4, 1, 1})});
  EXPECT_EQ(after(pass, graph.add("Relu", {graph.add("Add", {scaled, x})})), "Conv+Mul+Add+Relu");
  EXPECT_EQ(after(pass, graph.add("Tanh", {conv(x)})), "Conv Tanh");
  const ValueId shared = conv(x);
  EXPECT_EQ(after(pass, graph.add("Sub", {graph.add("Relu", {shared}), shared})), "Conv Relu Sub");
}

TEST_F(Passes, FuseEpiloguesSeesThroughATranspose) {
  const auto pass = [](Module& module) { fuse_epilogues(module, [](Function) { return true; }); };
  const ValueId pixels = graph.add("Transpose", {x}, {{"perm", Shape{0, 2, 3, 1}}});
  const ValueId mixed =
      graph.add("Transpose", {graph.add("MatMul", {pixels, weights({4, 4})})}, {{"perm", Shape{0, 3, 1, 2}}});
  EXPECT_EQ(after(pass, graph.add("Add", {graph.add("Mul", {mixed, weights({4, 1, 1})}), x})),
            "Transpose Transpose MatMul+Mul+Add Transpose");
}

TEST_F(Passes, FuseAttentionNeedsPrivateScoresAndNoScaleAfterAMask) {
  const auto scores = [&] {
    return graph.add("MatMul", {x, graph.add("Transpose", {x}, {{"perm", Shape{0, 1, 3, 2}}})});
  };
  const auto attend = [&](ValueId given, int64_t axis = -1) {
    return graph.add("MatMul", {graph.add("Softmax", {given}, {{"axis", axis}}), x});
  };
  const auto masked = [&](ValueId given) { return graph.add("Add", {given, weights({4, 1, 1})}); };
  const auto halved = [&](ValueId given) { return graph.add("Div", {given, number(2)}); };
  EXPECT_EQ(after(fuse_attention, attend(masked(halved(scores())))), "Transpose Attention");
  EXPECT_EQ(after(fuse_attention, attend(halved(masked(scores())))), "Transpose MatMul Add Div Softmax MatMul");
  EXPECT_EQ(after(fuse_attention, attend(scores(), 2)), "Transpose MatMul Softmax MatMul");
  const ValueId shared = scores();
  EXPECT_EQ(after(fuse_attention, graph.add("Sub", {attend(shared), graph.add("ReduceMax", {shared})})),
            "Transpose MatMul Softmax MatMul ReduceMax Sub");
}

TEST_F(Passes, ConvolveBeforeEnlargingLeavesAShrinkingResize) {
  const auto resized = [&](float scale) {
    return graph.add("Resize",
                     {x, absent, graph.constant(make_tensor<float>(DType::float32, {4}, {1, 1, scale, scale}))});
  };
  EXPECT_EQ(after(convolve_before_enlarging, conv(resized(2))), "Conv Resize");
  EXPECT_EQ(after(convolve_before_enlarging, conv(resized(0.5))), "Resize Conv");
}

TEST_F(Passes, ConvolveBeforeEnlargingAddsAResidualAfterTheResize) {
  const auto pass = [](Module& module) {
    fuse_epilogues(module, [](Function) { return true; });
    convolve_before_enlarging(module);
  };
  const auto doubled = [&] {
    return graph.add("Resize", {x, absent, graph.constant(make_tensor<float>(DType::float32, {4}, {1, 1, 2, 2}))});
  };
  const ValueId residual = doubled();
  EXPECT_EQ(after(pass, graph.add("Add", {conv(doubled()), residual})), "Resize Conv Resize Add");
  EXPECT_EQ(after(pass, graph.add("Add", {graph.add("Relu", {conv(doubled())}), residual})),
            "Resize Resize Conv+Relu+Add");
}

TEST_F(Passes, MergeLinearLayersLeavesABottleneck) {
  const auto through = [&](int64_t middle) {
    return graph.add("Conv", {graph.add("Conv", {x, weights({middle, 4, 1, 1})}), weights({4, middle, 1, 1})});
  };
  EXPECT_EQ(after(merge_linear_layers, through(8)), "Conv+Conv");
  EXPECT_EQ(after(merge_linear_layers, through(1)), "Conv Conv");
}

TEST_F(Passes, MergeDuplicatesGoesByTheOperatorAndTheValuesOfItsInputs) {
  const auto pass = [](Module& module) {
    // As the importer does for nodes that are alike.
    for (Node& node : module.graph.nodes) node.op = node.type == "Mul" ? module.graph.nodes.front().op : node.op;
    merge_duplicates(module);
  };
  const auto times = [&](double factor) { return graph.add("Mul", {x, number(factor)}); };
  EXPECT_EQ(after(pass, graph.add("Max", {times(2), times(3), times(2)})), "Mul Mul Max");
}

TEST_F(Passes, FlattenVolumesMakesAConvolutionForEachTapInDepth) {
  const ValueId volume = graph.input(DType::float32, {"1", "4", "D", "H", "W"});
  const std::string nodes = after(flatten_volumes, graph.add("Conv", {volume, weights({4, 4, 2, 3, 3})}));
  EXPECT_EQ(nodes, "Slice Transpose Reshape Conv Slice Transpose Reshape Conv Reshape Transpose");
  EXPECT_EQ(after(flatten_volumes, conv(x)), "Conv");
}

TEST_F(Passes, SplitResizeLengthsBindsScalesFromTheDataApart) {
  const ValueId ones = graph.constant(make_tensor<float>(DType::float32, {2}, {1, 1}));
  const auto resized = [&](ValueId sides) {
    return graph.add("Resize", {x, absent, graph.add("Concat", {ones, sides}, {{"axis", int64_t{0}}})});
  };
  EXPECT_EQ(after(split_resize_lengths, resized(graph.constant(make_tensor<float>(DType::float32, {2}, {2, 2})))),
            "Resize");
  EXPECT_EQ(after(split_resize_lengths, resized(graph.input(DType::float32, {"2"}))), "Concat Resize Resize");
}

}  // namespace
}  // namespace anysize::test
