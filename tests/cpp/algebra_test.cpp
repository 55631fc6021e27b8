// The size algebra: random formulas against brute force, and the plain forms that messages and proofs rely on.
#include "brute_force.h"
#include "expectations.h"
#include "property.h"

namespace anysize::test {
namespace {

TEST(BruteForce, IntegersKeepTheirValueIntervalAndCongruence) {
  for_all(3000, [] {
    Domain domain;
    domain.check(domain.integer(4));
  });
}

TEST(BruteForce, RealsKeepEveryRounding) {
  for_all(3000, [] {
    Domain domain;
    domain.check(domain.real(4));
  });
}

TEST(BruteForce, AssumingLosesNothingWhereTheConditionHolds) {
  for_all(1500, [] {
    Domain domain;
    for (int round = 0; round < 2; ++round) {
      const SampledExpr condition = domain.condition(static_cast<int>(draw(0, 2)));
      domain.check(condition);
      domain.assume(condition);
      domain.check(domain.integer(3));
    }
  });
}

TEST(BruteForce, ExactQuotientUndoesAProductAndInventsNone) {
  for_all(1000, [] {
    Domain domain;
    const Expr a = domain.integer(2).formula;
    const Expr b = domain.integer(2).formula;
    if (b != 0 && exact_quotient(a * b, b) != a) falsified("({}) * ({}) was not undone", to_string(a), to_string(b));
    const auto quotient = exact_quotient(a, b);
    if (quotient && *quotient * b != a) falsified("{} does not divide {}", to_string(b), to_string(a));
  });
}

class Formulas : public testing::Test {
 protected:
  SizePool pool;
  Expr n = pool.add_symbol({.name = "N"});
  Expr h = pool.add_symbol({.name = "H", .range = {1, 1 << 20}});
  Expr w = pool.add_symbol({.name = "W", .range = {1, 1 << 20}});
};

TEST_F(Formulas, StridedLayersPrintAsOneDivision) {
  Expr length = h;
  for (int layer = 0; layer < 5; ++layer) length = floor_div(length + 2 - 3, 2) + 1;
  EXPECT_EQ(to_string(length), "ceil(H/32)");
  EXPECT_EQ(to_string(equal(ceil_div(h, 16), 2 * length)), "ceil(H/16) = 2*ceil(H/32)");
}

TEST_F(Formulas, CommonFactsAreProved) {
  EXPECT_TRUE(always(less_equal(h, 32 * ceil_div(h, 32))));
  EXPECT_TRUE(always(less_equal(h, max(h, w))));
  EXPECT_TRUE(never(equal(2 * h, 2 * w + 1)));
  EXPECT_EQ(floor_mod(h + floor_mod(7 - floor_mod(h, 7), 7), 7), 0);
  EXPECT_EQ(floor_div(n * h * w * 12, h * 4), 3 * n * w);
  EXPECT_EQ(min(h, INT64_MAX), h);
}

TEST_F(Formulas, AnAssumedConditionSimplifiesLaterFormulas) {
  EXPECT_NE(max(h - 2, 0), h - 2);
  SizePool::assume(less_equal(3, h));
  EXPECT_EQ(max(h - 2, 0), h - 2);
}

TEST_F(Formulas, FloatsAreReplayedNotReplacedByFractions) {
  const Expr side = truncate(Real(h) * (1024.0 / Real(h)));
  EXPECT_EQ(evaluate(side, Shape{1, 49, 1}), 1023);
  EXPECT_EQ(evaluate(side, Shape{1, 50, 1}), 1024);
  EXPECT_EQ(truncate(narrow(narrow(Real(h)) * 2.0)), 2 * h);
  EXPECT_EQ(truncate(floor(narrow(Real(h) / 3.0))), floor_div(h, 3));
}

TEST_F(Formulas, AQuotientRemembersItsParts) {
  EXPECT_EQ(narrow(Real(w) / Real(h)).quotient()->dividend, w);
  EXPECT_EQ(narrow(Real(13.0) / Real(11.0)).quotient()->divisor, 11);
  EXPECT_FALSE((Real(w) / Real(h) * 3.0).quotient());
}

TEST_F(Formulas, OverflowAndDivisionByZeroHaveNoValue) {
  EXPECT_EQ(evaluate(n * n, Shape{int64_t{1} << 40, 1, 1}), no_value);
  EXPECT_EQ(evaluate(floor_div(h, n) + 1, Shape{0, 5, 1}), no_value);
  EXPECT_EQ(evaluate(select(equal(n, 0), 7, floor_div(h, n)), Shape{0, 5, 1}), 7);
  EXPECT_THROW(h * INT64_MAX * 2, ModelError);
  EXPECT_EQ(error_of([&] { floor_div(h, 0); }), "a size is divided by zero");
}

}  // namespace
}  // namespace anysize::test
