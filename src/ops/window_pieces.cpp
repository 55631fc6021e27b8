#include "ops/window_pieces.h"

#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/quantized.h"

namespace anysize {
namespace {

template <class Windowed>
std::shared_ptr<const Op> copy_with(const Windowed& op, std::vector<std::optional<WindowPiece>> pieces) {
  auto copy = std::make_shared<Windowed>(op);
  copy->window.pieces = std::move(pieces);
  return copy;
}

}  // namespace

const Window* window_of(const Op& op) {
  if (const auto* quantized = dynamic_cast<const Quantized*>(&op)) return window_of(*quantized->inner);
  if (const auto* convolution = dynamic_cast<const Convolution*>(&op)) return &convolution->window;
  const auto* pool = dynamic_cast<const Pool*>(&op);
  return pool != nullptr ? &pool->window : nullptr;
}

std::shared_ptr<const Op> with_pieces(const Op& op, std::vector<std::optional<WindowPiece>> pieces) {
  if (const auto* conv = dynamic_cast<const Conv*>(&op)) return copy_with(*conv, std::move(pieces));
  if (const auto* transposed = dynamic_cast<const ConvTranspose*>(&op))
    return copy_with(*transposed, std::move(pieces));
  if (const auto* pool = dynamic_cast<const Pool*>(&op)) return copy_with(*pool, std::move(pieces));
  auto quantized = std::make_shared<Quantized>(dynamic_cast<const Quantized&>(op));
  quantized->inner = with_pieces(*quantized->inner, std::move(pieces));
  return quantized;
}

Dims formulas_of_pieces(const Op& op) {
  Dims formulas;
  const Window* window = window_of(op);
  if (window == nullptr) return formulas;
  for (const auto& piece : window->pieces) {
    if (piece) formulas.insert(formulas.end(), {piece->pad_before, piece->pad_after, piece->output});
  }
  return formulas;
}

std::shared_ptr<const Op> with_numbers(const Op& op, std::span<const int64_t> numbers) {
  auto pieces = window_of(op)->pieces;
  for (auto& piece : pieces) {
    if (!piece) continue;
    piece = {numbers[0], numbers[1], numbers[2]};
    numbers = numbers.subspan(3);
  }
  return with_pieces(op, std::move(pieces));
}

}  // namespace anysize
