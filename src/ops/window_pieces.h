// A window over a piece of a picture has formulas for pads. Reference kernels need them as numbers.
#pragma once

#include <memory>

#include "graph/op.h"
#include "ops/window.h"

namespace anysize {

/// Of a convolution or a pool, quantized or not. Null for any other operator.
const Window* window_of(const Op& op);

/// A copy of such an operator with these `Window::pieces`.
std::shared_ptr<const Op> with_pieces(const Op& op, std::vector<std::optional<WindowPiece>> pieces);

/// The formulas of an operator's pieces, of which most have none.
Dims formulas_of_pieces(const Op& op);

/// A copy with `numbers` in place of those formulas.
std::shared_ptr<const Op> with_numbers(const Op& op, std::span<const int64_t> numbers);

}  // namespace anysize
