#include "ops/elements.h"

#include <cstring>

#include "base/indexing.h"

namespace anysize {
namespace {

/// `Bytes` is the size of a run where that is worth knowing when compiling, and else 0.
template <std::size_t Bytes, bool Gathers>
void copy_runs_of(const std::byte* from, std::span<const int64_t> offsets, int64_t unit, std::size_t bytes,
                  std::byte* to) {
  const std::size_t size = Bytes != 0 ? Bytes : bytes;
  for (const int64_t offset : offsets) {
    if constexpr (Gathers) {
      std::memcpy(to, from + offset * unit, size);
      to += size;
    } else {
      std::memcpy(to + offset * unit, from, size);
      from += size;
    }
  }
}

template <bool Gathers = true>
auto* run_copier(std::size_t bytes) {
  return bytes == 1   ? copy_runs_of<1, Gathers>
         : bytes == 4 ? copy_runs_of<4, Gathers>
         : bytes == 8 ? copy_runs_of<8, Gathers>
                      : copy_runs_of<0, Gathers>;
}

}  // namespace

AroundAxis::AroundAxis(const Shape& shape, int64_t axis)
    : outer(element_count(shape, 0, axis)), length(shape[axis]), inner(element_count(shape, axis + 1, ssize(shape))) {}

std::vector<int64_t> offsets_of(const Shape& shape, const Shape& strides) {
  std::vector<int64_t> offsets(element_count(shape));
  if (offsets.empty()) return offsets;
  int64_t done = 1;
  for (int64_t axis = ssize(shape) - 1; axis >= 0; --axis) {
    for (int64_t i = done; i < done * shape[axis]; ++i) offsets[i] = offsets[i - done] + strides[axis];
    done *= shape[axis];
  }
  return offsets;
}

void fill(Tensor& tensor, const Tensor& value) {
  if (tensor.size() == 0) return;
  if (value) {
    copy_box(Shape{tensor.size()}, size_of(tensor.dtype()), value.data(), Shape{0}, tensor.data(), Shape{1});
  } else {
    std::memset(tensor.data(), 0, tensor.bytes());
  }
}

void broadcast_into(const Tensor& from, Tensor& to) {
  copy_box(to.shape(), size_of(to.dtype()), from.data(), broadcast_strides(from.shape(), ssize(to.shape())), to.data(),
           dense_strides(to.shape()));
}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  if (tensor.size() == element_count(shape)) return tensor;
  Tensor result(tensor.dtype(), shape);
  broadcast_into(tensor, result);
  return result;
}

void copy_runs(const Tensor& from, std::span<const int64_t> offsets, int64_t run_length, Tensor& to) {
  if (to.size() == 0) return;
  const auto element_bytes = static_cast<int64_t>(size_of(from.dtype()));
  const std::size_t bytes = run_length * element_bytes;
  run_copier(bytes)(element_at(from, 0), offsets, element_bytes, bytes, element_at(to, 0));
}

void place_runs(const Tensor& from, std::span<const int64_t> offsets, int64_t run_length, Tensor& to) {
  const auto element_bytes = static_cast<int64_t>(size_of(from.dtype()));
  const std::size_t bytes = run_length * element_bytes;
  run_copier<false>(bytes)(element_at(from, 0), offsets, element_bytes, bytes, element_at(to, 0));
}

void take(const Tensor& from, int64_t axis, std::span<const int64_t> places, Tensor& to) {
  if (to.size() == 0) return;
  const auto [outer, length, inner] = AroundAxis(from.shape(), axis);
  const int64_t bytes = inner * static_cast<int64_t>(size_of(from.dtype()));
  auto* const copy = run_copier(bytes);
  const std::byte* source = element_at(from, 0);
  std::byte* target = element_at(to, 0);
  for (int64_t i = 0; i < outer; ++i) {
    copy(source + i * length * bytes, places, bytes, bytes, target + i * ssize(places) * bytes);
  }
}

CallFacts::CallFacts(const Call& call) {
  for (const Tensor& input : call.inputs) facts_.push_back(input ? std::optional(Fact::of(input)) : std::nullopt);
}

Operands CallFacts::operands() const {
  std::vector<const Fact*> present;
  present.reserve(facts_.size());
  for (const auto& fact : facts_) present.push_back(fact ? &*fact : nullptr);
  return Operands(std::move(present));
}

}  // namespace anysize
