#include "cuda/operands.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"

namespace anysize::cuda {
namespace {

constexpr std::pair<Function, Math> maths[] = {
    {Function::abs, Math::abs},
    {Function::add, Math::add},
    {Function::ceil, Math::ceil},
    {Function::clip, Math::clip},
    {Function::divide, Math::divide},
    {Function::elu, Math::elu},
    {Function::erf, Math::erf},
    {Function::exp, Math::exp},
    {Function::floor, Math::floor},
    {Function::gelu, Math::gelu},
    {Function::gelu_tanh, Math::gelu_tanh},
    {Function::hard_sigmoid, Math::hard_sigmoid},
    {Function::hard_swish, Math::hard_swish},
    {Function::leaky_relu, Math::leaky_relu},
    {Function::log, Math::log},
    {Function::max, Math::max},
    {Function::min, Math::min},
    {Function::mish, Math::mish},
    {Function::multiply, Math::multiply},
    {Function::negate, Math::negate},
    {Function::prelu, Math::prelu},
    {Function::reciprocal, Math::reciprocal},
    {Function::relu, Math::relu},
    {Function::round, Math::round},
    {Function::sigmoid, Math::sigmoid},
    {Function::softplus, Math::softplus},
    {Function::sqrt, Math::sqrt},
    {Function::subtract, Math::subtract},
    {Function::swish, Math::swish},
    {Function::tanh, Math::tanh},
};

}  // namespace

int narrowed(int64_t count) {
  constexpr int64_t limit = (int64_t{1} << 31) - (1 << 16);
  if (count > limit || count < -limit) fail<ShapeError>("at this size, a tensor is too large for one GPU kernel");
  return static_cast<int>(count);
}

Divisor divisor_of(int64_t value) {
  // Granlund and Montgomery's round-up method, less the multiplier's top bit.
  const auto divisor = static_cast<std::uint64_t>(std::max(narrowed(value), 1));
  const auto shift = static_cast<uint32_t>(std::bit_width(divisor - 1));
  const std::uint64_t multiplier = (((std::uint64_t{1} << shift) - divisor) << 32) / divisor + 1;
  return {static_cast<uint32_t>(divisor), static_cast<uint32_t>(multiplier), shift};
}

int bits_to_count(int64_t count) { return std::bit_width(static_cast<std::uint64_t>(std::max<int64_t>(count, 1) - 1)); }

bool is_number(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::uint8 || dtype == DType::boolean ||
         dtype == DType::int32 || dtype == DType::int64;
}

Element element_of(DType dtype) {
  switch (dtype) {
    case DType::float32: return Element::f32;
    case DType::float16: return Element::f16;
    case DType::int32: return Element::i32;
    case DType::int64: return Element::i64;
    default: ensure(size_of(dtype) == 1, "a GPU kernel was given a type that it cannot read"); return Element::u8;
  }
}

Pointer pointer_to(const Array& array) { return {array.data, element_of(array.dtype)}; }

Picture picture_of(const Array& array) {
  if (array.shape.empty()) return {};
  return {pointer_to(array), array.strides[0],         array.strides[2],         array.strides[3],
          array.strides[1],  narrowed(array.shape[2]), narrowed(array.shape[3]), narrowed(array.shape[1])};
}

bool has_aligned_packs(const Picture& picture) {
  const int64_t lengths = picture.channels | picture.image_stride | picture.row_stride | picture.pixel_stride;
  return picture.channel_stride == 1 && lengths % pack_length == 0 &&
         reinterpret_cast<std::uintptr_t>(picture.start.data) % chunk_bytes == 0;
}

Pixels pixels_of(const Array& output, int64_t pieces) {
  return {static_cast<uint32_t>(narrowed(output.shape[0] * output.shape[2] * output.shape[3] * pieces)),
          divisor_of(pieces), divisor_of(output.shape[3]), divisor_of(output.shape[2])};
}

Operation operation_of(Function function, float alpha, float beta) {
  const auto* found =
      std::find_if(std::begin(maths), std::end(maths), [=](auto pair) { return pair.first == function; });
  ensure(found != std::end(maths), "a function has no GPU kernel");
  return {found->second, alpha, beta};
}

Epilogue epilogue_of(const Activation& activation) {
  const auto& [function, alpha, beta, scale, shift] = activation;
  return {.activation = function ? operation_of(*function, alpha, beta) : Operation(), .scale = scale, .shift = shift};
}

Taps taps_of(const WindowAxis& axis) {
  narrowed(axis.extent());
  return {narrowed(axis.kernel), narrowed(axis.stride), narrowed(axis.dilation)};
}

View padded_temporary(DType dtype, const Dims& shape, int64_t axis, Lowering& lowering) {
  Order order = row_major(ssize(shape));
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  Dims padded = shape;
  padded[axis] = floor_div(shape[axis] + (pack_length - 1), pack_length) * pack_length;
  View view = lowering.temporary(dtype, padded, order);
  view.shape = shape;
  return view;
}

View in_chunks(const View& view, int64_t axis, DType dtype, Lowering& lowering) {
  const auto is_whole = [&](Expr elements) {
    return floor_mod(elements, chunk_bytes / static_cast<int64_t>(size_of(dtype))) == 0;
  };
  bool fits = view.dtype == dtype && view.is_contiguous_along(axis) && is_whole(view.offset);
  for (int64_t other = 0; other < view.rank(); ++other) {
    fits = fits && (other == axis || view.shape[other] == 1 || is_whole(view.strides[other]));
  }
  if (fits) return view;
  View padded = padded_temporary(dtype, view.shape, axis, lowering);
  lowering.copy(view, padded);
  return padded;
}

}  // namespace anysize::cuda
