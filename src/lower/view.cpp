#include "lower/view.h"

#include <algorithm>
#include <numeric>

namespace anysize {
namespace {

/// Neighbouring axes of two shapes that hold the same elements.
struct AxisGroup {
  std::vector<int64_t> from;  // without those of length 1, which may lie anywhere
  std::vector<int64_t> to;
};

/// Splits a reshape into as many independent ones as the formulas show: [N, C, H, W] to [N, 2, C/2, H*W] into three.
std::vector<AxisGroup> group_axes(const Dims& from, const Dims& to) {
  std::vector<AxisGroup> groups(1);
  Expr from_size = 1;
  Expr to_size = 1;
  for (int64_t i = 0, j = 0; i < ssize(from) || j < ssize(to);) {
    const bool from_is_behind = exact_quotient(to_size, from_size).has_value();
    if (j == ssize(to) || (i < ssize(from) && from_is_behind)) {
      if (from[i] != 1) groups.back().from.push_back(i);
      from_size *= from[i++];
    } else {
      groups.back().to.push_back(j);
      to_size *= to[j++];
    }
    if (from_size == to_size && from_size != 1) {
      groups.emplace_back();
      from_size = to_size = 1;
    }
  }
  return groups;
}

}  // namespace

Order row_major(int64_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order column_major(int64_t rank) {
  Order order = row_major(rank);
  std::swap(order[rank - 1], order[rank - 2]);
  return order;
}

Order channels_last(int64_t rank) {
  Order order = row_major(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

View View::dense(BufferId buffer, DType dtype, Dims shape, const Order& order) {
  Dims strides(shape.size(), 1);
  for (int64_t i = ssize(order) - 1; i > 0; --i) strides[order[i - 1]] = strides[order[i]] * shape[order[i]];
  return {buffer, dtype, std::move(shape), std::move(strides), 0};
}

bool View::is_dense(const Order& order) const {
  const View wanted = dense(buffer, dtype, shape, order);
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != wanted.strides[axis]) return false;
  }
  return true;
}

View View::permuted(const std::vector<int64_t>& axes) const {
  View result = *this;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[axes[axis]];
    result.strides[axis] = strides[axes[axis]];
  }
  return result;
}

View View::sliced(int64_t axis, Expr start, Expr length, int64_t step) const {
  View result = *this;
  result.offset += start * strides[axis];
  result.shape[axis] = length;
  // A step past the end, however large, is never taken.
  if (length.interval().max > 1) result.strides[axis] *= step;
  return result;
}

View View::unsqueezed(int64_t axis) const {
  View result = *this;
  result.shape.insert(result.shape.begin() + axis, 1);
  result.strides.insert(result.strides.begin() + axis, 0);
  return result;
}

View View::broadcast_to(const Dims& target) const {
  View result = *this;
  while (result.rank() < ssize(target)) result = result.unsqueezed(0);
  for (int64_t axis = 0; axis < ssize(target); ++axis) {
    const Expr length = result.shape[axis];
    if (length != target[axis]) result.strides[axis] = select(equal(length, 1), 0, result.strides[axis]);
  }
  result.shape = target;
  return result;
}

std::optional<View> View::reshaped(const Dims& target) const {
  View result = {buffer, dtype, target, Dims(target.size()), offset};
  for (const auto& [from, to] : group_axes(shape, target)) {
    for (int64_t i = 1; i < ssize(from); ++i) {
      if (strides[from[i - 1]] != strides[from[i]] * shape[from[i]]) return std::nullopt;
    }
    Expr stride = from.empty() ? 1 : strides[from.back()];
    for (int64_t i = ssize(to) - 1; i >= 0; --i) {
      result.strides[to[i]] = stride;
      stride *= target[to[i]];
    }
  }
  return result;
}

Order View::order_for_reshape(const Dims& target, const Order& current) const {
  // Each group moves, whole and in its own order, to where its innermost member lies now.
  std::vector<int64_t> depth(shape.size());
  for (int64_t i = 0; i < rank(); ++i) depth[current[i]] = i;
  for (const AxisGroup& group : group_axes(shape, target)) {
    int64_t innermost = 0;
    for (const int64_t axis : group.from) innermost = std::max(innermost, depth[axis]);
    for (const int64_t axis : group.from) depth[axis] = innermost;
  }
  Order order = row_major(rank());
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return depth[a] < depth[b]; });
  return order;
}

}  // namespace anysize
