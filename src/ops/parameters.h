// Reading the inputs that steer an operator, which may be constants, formulas, or known only at run time.
#pragma once

#include "graph/inference.h"

namespace anysize {

/// 0, 1, ..., count - 1
std::vector<int64_t> first_axes(int64_t count);

/// The axes of input 0 that the optional input `index` lists, counted from the front; without it, the first
/// `default_count`. Nothing where only a run will tell.
std::optional<std::vector<int64_t>> listed_axes(const Operands& inputs, int64_t index, int64_t default_count);

/// The shape of input 0 with an `unknown_length()` for each of `axes`, or for every axis if those are unknown too.
Dims unknown_along(Inference& node, const std::optional<std::vector<int64_t>>& axes);

/// Throws unless an input has this many elements.
void expect_size(const Operands& inputs, int64_t index, int64_t size);

/// Throws unless an input is of integers.
void expect_indices(const Operands& inputs, int64_t index);

/// The one element of an integer input, or nothing where only a run will tell.
std::optional<Expr> single_int(const Operands& inputs, int64_t index);

/// The entries of an input that is a shape, or nothing where only a run will tell.
std::optional<Dims> listed_lengths(const Operands& inputs, int64_t index);

/// Requires that the known elements of an input, which may count from the end, are places on an axis of `length`.
void require_in_range(Inference& node, int64_t index, Expr length);

}  // namespace anysize
