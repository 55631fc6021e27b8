// From the runtime's arrays and the operators' attributes to the kernels' arguments.
#pragma once

#include <vector>

#include "cuda/stream_queue.h"
#include "lower/lowering.h"
#include "lower/recipes/pictures.h"
#include "ops/activation.h"

namespace anysize::cuda {

inline StreamQueue& queue_of(const Launch& launch) { return static_cast<StreamQueue&>(*launch.queue); }

/// Kernels count in 32 bits, with room for a tile's overhang. More is a ShapeError.
int narrowed(int64_t count);
/// Of 0, it is that of 1.
Divisor divisor_of(int64_t value);
/// The least number of bits that count to it.
int bits_to_count(int64_t count);
inline int64_t blocks_for(int64_t threads) { return ceil_div(threads, block_threads); }

/// Whether the kernels of `numbers.cuh` take this type.
bool is_number(DType dtype);
Element element_of(DType dtype);
Pointer pointer_to(const Array& array);
/// Of [N, C, H, W]. One that is left out has no data.
Picture picture_of(const Array& array);
/// Whether each pixel's channels are whole packs that can be moved 16 bytes at a time.
bool has_aligned_packs(const Picture& picture);
Pixels pixels_of(const Array& output, int64_t pieces);

/// The function must be one that `is_fusable_function` names.
Operation operation_of(Function function, float alpha, float beta);
/// Without its bias and residual.
Epilogue epilogue_of(const Activation& activation);

/// Without the pads, which may follow the size.
Taps taps_of(const WindowAxis& axis);

/// New memory with `axis` innermost, in lines of whole packs.
View padded_temporary(DType dtype, const Dims& shape, int64_t axis, Lowering& lowering);
/// `view`, copied unless it has that type and its lines along `axis` start on whole chunks.
View in_chunks(const View& view, int64_t axis, DType dtype, Lowering& lowering);

}  // namespace anysize::cuda
