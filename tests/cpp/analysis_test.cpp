// The analysis of whole graphs: the formulas and the rules that it derives, as a user would read them.
#include "base/convert.h"
#include "expectations.h"
#include "graph_builder.h"

namespace anysize::test {
namespace {

class AnalysisTest : public testing::Test {
 protected:
  GraphBuilder g;
  ValueId x = g.input(DType::float32, {"N", "3", "H", "W"});

  const Analysis& analysis() {
    pool_ = std::make_unique<SizePool>();
    return analysis_ = analyze(g.graph(), input_facts(g.graph(), *pool_), *pool_);
  }

  std::string fact(ValueId value) { return to_string(analysis().facts[value]); }

  /// Why the sizes N, H and W are refused, if they are.
  std::string refusal(const Shape& symbols) {
    RuleSet rules;
    for (const Rule& rule : analysis().rules) rules.add(rule);
    std::vector<int64_t> scratch;
    const Rule* broken = rules.first_broken(symbols, scratch);
    return broken != nullptr ? explain(*broken, symbols) : "";
  }

  ValueId whole(double value) { return g.scalar(DType::int64, value); }
  ValueId cast(ValueId value, DType to) { return g.add("Cast", {value}, {{"to", static_cast<int64_t>(to)}}); }
  ValueId rows(ValueId value, int64_t start, int64_t end, int64_t step = 1) {
    return g.add("Slice", {value, g.ints({start}), g.ints({end}), g.ints({2}), g.ints({step})});
  }

  /// An If on `x`, whose branches are one node each with a list of integers as its second input.
  struct Branch {
    std::string type;
    std::vector<int64_t> parameter;
  };
  ValueId branch_on(ValueId condition, const Branch& then_branch, const Branch& else_branch) {
    const auto build = [](const Branch& branch) {
      GraphBuilder inner;
      inner.output(inner.add(branch.type, {inner.capture(), inner.ints(branch.parameter)}));
      return inner.subgraph();
    };
    return g.add("If", {condition, x}, {{"then_branch", build(then_branch)}, {"else_branch", build(else_branch)}});
  }

 private:
  std::unique_ptr<SizePool> pool_;
  Analysis analysis_;
};

TEST_F(AnalysisTest, OpenEndedSlicesArePlain) {
  EXPECT_EQ(fact(rows(x, 0, INT64_MAX)), "float32[N, 3, H, W]");
  EXPECT_EQ(fact(rows(x, INT64_MIN, INT32_MAX)), "float32[N, 3, H, W]");
  EXPECT_EQ(fact(rows(x, -1, -INT64_MAX, -1)), "float32[N, 3, H, W]");
  EXPECT_EQ(fact(rows(x, 0, INT64_MAX, 2)), "float32[N, 3, ceil(H/2), W]");
  EXPECT_EQ(fact(rows(x, 1, INT64_MAX, 2)), "float32[N, 3, floor(H/2), W]");
  EXPECT_EQ(fact(g.add("Slice", {x, g.ints({0}), g.ints({INT32_MAX})})), "float32[N, 3, H, W]");
  EXPECT_TRUE(analysis().rules.empty());
}

TEST_F(AnalysisTest, RollingAnAxisKeepsItsLength) {
  const ValueId rolled = g.add("Concat", {rows(x, -3, INT64_MAX), rows(x, 0, -3)}, {{"axis", int64_t{2}}});
  EXPECT_EQ(fact(rolled), "float32[N, 3, H, W]");

  const ValueId cut = g.add("Mod", {g.ints({-3}), g.length(x, 2)});
  const ValueId tail = g.add("Slice", {x, cut, g.ints({INT64_MAX}), g.ints({2})});
  const ValueId head = g.add("Slice", {x, g.ints({0}), cut, g.ints({2})});
  EXPECT_EQ(fact(g.add("Concat", {tail, head}, {{"axis", int64_t{2}}})), "float32[N, 3, H, W]");
}

TEST_F(AnalysisTest, MinusOneCancelsFactors) {
  EXPECT_EQ(fact(g.add("Reshape", {x, g.ints({0, -1})})), "float32[N, 3*H*W]");
  EXPECT_EQ(fact(g.add("Reshape", {x, g.ints({-1, 3})})), "float32[N*H*W, 3]");
  EXPECT_TRUE(analysis().rules.empty());
}

TEST_F(AnalysisTest, AConstantTargetIsARule) {
  g.add("Reshape", {x, g.ints({0, 3, 400})});
  EXPECT_EQ(refusal({2, 10, 40}), "");
  EXPECT_EQ(refusal({0, 10, 41}), "");
  EXPECT_EQ(refusal({1, 10, 41}), "Reshape 'reshape0' reshapes 1230 elements into 1200: it needs H*W = 400");
}

TEST_F(AnalysisTest, SizeArithmeticBecomesFormulas) {
  const ValueId shape = g.add("Shape", {x}, {{"start", int64_t{2}}});
  const ValueId halves = g.add("Div", {cast(shape, DType::float32), g.scalar(DType::float32, 2)});
  EXPECT_EQ(fact(cast(g.add("Ceil", {halves}), DType::int64)), "int64[2] = [ceil(H/2), ceil(W/2)]");
  EXPECT_EQ(fact(g.add("ReduceProd", {shape})), "int64[1] = [H*W]");
  EXPECT_EQ(fact(g.add("ReduceMax", {shape})), "int64[1] = [max(H, W)]");
  EXPECT_EQ(fact(g.add("CumSum", {shape, whole(0)})), "int64[2] = [H, H + W]");
  EXPECT_EQ(fact(g.add("Range", {whole(0), g.length(x, 3), whole(4)})), "int64[ceil(W/4)]");
  const ValueId ones =
      g.add("ConstantOfShape", {g.add("Shape", {shape})}, {{"value", make_tensor<int64_t>(DType::int64, {1}, {1})}});
  EXPECT_EQ(fact(g.add("Where", {g.add("Equal", {shape, whole(-1)}), ones, shape})), "int64[2] = [H, W]");
  EXPECT_TRUE(analysis().nodes.empty());
}

TEST_F(AnalysisTest, AScaleFromFixedSizesIsStillAQuotient) {
  const ValueId channels = cast(g.length(x, 1), DType::float32);
  const ValueId scale = g.add("Unsqueeze", {g.add("Div", {g.scalar(DType::float32, 13), channels}), g.ints({0})});
  EXPECT_EQ(std::get<Real>(analysis().facts[scale].elements->at(0)).quotient()->dividend, 13);
}

TEST_F(AnalysisTest, BroadcastingJoinsEqualLengthsOrOne) {
  g.add("Add", {rows(x, 0, INT64_MAX, 2), rows(x, 1, INT64_MAX, 2)});
  EXPECT_EQ(refusal({1, 8, 8}), "");
  EXPECT_EQ(refusal({1, 3, 8}), "");
  EXPECT_EQ(refusal({1, 7, 8}), "Add 'add2' joins heights 4 and 3: it needs ceil(H/2) = floor(H/2)");
}

TEST_F(AnalysisTest, AConstantIndexIntoAFreeAxisIsARule) {
  g.add("Gather", {x, g.ints({2, -9})}, {{"axis", int64_t{3}}});
  EXPECT_EQ(refusal({1, 1, 9}), "");
  EXPECT_EQ(refusal({1, 1, 8}), "Gather 'gather0' uses index -9 where the width is 8: it needs W >= 9");
}

TEST_F(AnalysisTest, WhatFailsAtEverySizeNamesItsNode) {
  g.add("Squeeze", {x, g.ints({1})});
  EXPECT_EQ(error_of([&] { analysis(); }), "Squeeze 'squeeze0' removes an axis whose length is 3");
}

TEST_F(AnalysisTest, DataDecidesOnlyTheAxesThatItMayAffect) {
  const ValueId end = g.input(DType::int64, {"1"});
  const ValueId cut = g.add("Slice", {x, g.ints({0}), end, g.ints({3})});
  EXPECT_EQ(fact(cut), "float32[N, 3, H, n]");
  EXPECT_EQ(analysis().nodes.at(cut).binds, std::vector<int>{3});
}

TEST_F(AnalysisTest, AnIfThatTheShapesDecideIsFolded) {
  const ValueId y = branch_on(g.add("Equal", {g.length(x, 1), whole(1)}), {"Squeeze", {1}}, {"Unsqueeze", {0}});
  EXPECT_EQ(fact(y), "float32[1, N, 3, H, W]");
  EXPECT_TRUE(analysis().nodes.at(y).subgraphs[1].always_taken);
}

TEST_F(AnalysisTest, ARuleInABranchHoldsOnlyThere) {
  const ValueId y =
      branch_on(g.add("Less", {g.length(x, 2), whole(5)}), {"Reshape", {0, -1, 2}}, {"Reshape", {0, 3, -1}});
  EXPECT_EQ(fact(y), "float32[N, if(H <= 4, floor(3*H*W/2), 3), if(H <= 4, 2, H*W)]");
  EXPECT_EQ(refusal({1, 5, 5}), "");
  EXPECT_NE(refusal({1, 3, 5}).find("cannot divide 45 elements into pieces of 2"), std::string::npos);
}

TEST_F(AnalysisTest, ABranchThatCannotRunIsARule) {
  const ValueId y = branch_on(g.add("Less", {g.length(x, 2), whole(5)}), {"Squeeze", {1}}, {"Unsqueeze", {0}});
  EXPECT_EQ(fact(y), "float32[1, N, 3, H, W]");
  EXPECT_EQ(refusal({1, 5, 5}), "");
  EXPECT_EQ(refusal({1, 4, 5}),
            "If 'if3' would take a branch that cannot run (Squeeze 'squeeze0' removes an axis whose length is 3): "
            "it needs H >= 5");
}

TEST_F(AnalysisTest, ALoopFreesOnlyTheLengthsThatChange) {
  GraphBuilder body;
  body.input(DType::int64, {});
  body.output(body.input(DType::boolean, {}));
  const ValueId state = body.input(DType::float32, {});
  const ValueId outer = body.capture();
  body.output(body.add("Concat", {state, outer}, {{"axis", int64_t{1}}}));
  body.output(outer);
  const auto results = g.add("Loop", {g.length(x, 2), absent, x, x}, {{"body", body.subgraph()}}, 2);
  EXPECT_EQ(fact(results[0]), "float32[N, n, H, W]");
  EXPECT_EQ(fact(results[1]), "float32[H, N, 3, H, W]");
}

}  // namespace
}  // namespace anysize::test
