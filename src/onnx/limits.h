// How large a model may be, both as it is written and once its functions are inlined. docs/reliability.md lists all
// limits.
#pragma once

#include <cstddef>

namespace anysize::onnx {

/// Those of subgraphs included.
inline constexpr int most_nodes = 200'000;

/// The memory for all but the weights. Two bytes of file can spell a struct of hundreds.
inline constexpr std::size_t largest_structure = std::size_t{256} << 20;

/// How much more than the file holds its weights may come to: as sparse tensors, or by sharing external data.
inline constexpr std::size_t largest_weight_growth = std::size_t{512} << 20;

}  // namespace anysize::onnx
