// A sum of terms, open for editing: the form in which expressions are added, multiplied and divided.
#pragma once

#include <vector>

#include "shape/pool.h"

namespace anysize {

struct Polynomial {
  int64_t constant = 0;
  /// In order of node id. Each `value` is a coefficient other than 0, and no node is a sum.
  std::vector<ExprOperand> terms;

  Polynomial() = default;
  explicit Polynomial(Expr expr);

  /// Adds `factor * other`. On overflow it returns false and leaves the polynomial unusable.
  [[nodiscard]] bool try_add(const Polynomial& other, int64_t factor);
  void add(const Polynomial& other, int64_t factor);

  /// The greatest common divisor of the coefficients; 0 with no terms.
  int64_t content() const;

  /// Divides by a divisor of `content()`, and rounds the constant down.
  void divide(int64_t divisor);

  Expr to_expr() const;
};

}  // namespace anysize
