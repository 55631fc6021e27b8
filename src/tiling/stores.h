// Where whole values lie while tiles read and write their pieces.
#pragma once

#include "anysize/sliced_array.h"
#include "base/file.h"
#include "base/thread_pool.h"

namespace anysize::tiling {

/// The tensor, the file and the pool must outlive these.
SlicedArray store_in_memory(const Tensor& tensor, const ThreadPool& pool);
SlicedArray store_on_disk(DType dtype, const Shape& shape, const ScratchFile& file, int64_t offset,
                          const ThreadPool& pool);

}  // namespace anysize::tiling
