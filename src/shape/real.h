// Floating-point arithmetic on sizes, replayed operation by operation.
//
// It is never replaced by fractions, because floor(49 * (1024 / 49)) is 1023. Operations round as double does; follow
// one with `narrow` for float32. Where no rounding can happen the result becomes a plain size again:
//
//   truncate(narrow(narrow(Real(h)) * 2.0)) == 2 * h
#pragma once

#include <optional>
#include <string>

#include "shape/expr.h"

namespace anysize {

class Real {
 public:
  /// The two whole numbers that a value is the quotient of.
  struct Quotient {
    Expr dividend;
    Expr divisor;
  };

  Real() = default;
  Real(double value) : value_(value) {}  // NOLINT(google-explicit-constructor): numbers are expressions
  explicit Real(Expr integer);

  /// For src/shape, and for code that takes formulas apart. A constant has no node.
  static Real of(const ExprNode* node);
  const ExprNode* node() const { return node_; }

  std::optional<double> constant() const { return node_ == nullptr ? std::optional(value_) : std::nullopt; }

  /// Set where this is one division of whole numbers, rounded or not, and even if it came to a constant.
  /// It is how Resize recognises a target length that an exporter spelled as a scale.
  const std::optional<Quotient>& quotient() const { return quotient_; }

  /// True means equal at every size.
  bool operator==(const Real& other) const { return node_ == other.node_ && value_ == other.value_; }

  friend Real operator/(const Real& a, const Real& b);
  friend Real narrow(const Real& a);

 private:
  const ExprNode* node_ = nullptr;
  double value_ = 0;
  std::optional<Quotient> quotient_;
};

Real operator+(const Real& a, const Real& b);
Real operator-(const Real& a, const Real& b);
Real operator*(const Real& a, const Real& b);
Real operator/(const Real& a, const Real& b);
inline Real operator-(const Real& a) { return a * -1.0; }

/// Rounds to float32.
Real narrow(const Real& a);
Real floor(const Real& a);
Real ceil(const Real& a);
/// Ties go to the even neighbour.
Real round(const Real& a);
Real sqrt(const Real& a);
Real pow(const Real& base, const Real& exponent);
Real min(const Real& a, const Real& b);
Real max(const Real& a, const Real& b);
Real select(Expr condition, const Real& if_true, const Real& if_false);

/// The cast to an integer, toward zero. Throws for a constant that has no such value.
Expr truncate(const Real& a);
Expr less(const Real& a, const Real& b);
Expr equal(const Real& a, const Real& b);

std::string to_string(const Real& real);

}  // namespace anysize
