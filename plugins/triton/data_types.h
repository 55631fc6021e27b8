#pragma once

#include <array>
#include <utility>

#include "anysize/error.h"
#include "anysize/tensor.h"
#include "server.h"

namespace anysize::triton {

inline constexpr std::array<std::pair<DType, DataType>, 13> data_types{{
    {DType::boolean, DataType::boolean},
    {DType::uint8, DataType::uint8},
    {DType::uint16, DataType::uint16},
    {DType::uint32, DataType::uint32},
    {DType::uint64, DataType::uint64},
    {DType::int8, DataType::int8},
    {DType::int16, DataType::int16},
    {DType::int32, DataType::int32},
    {DType::int64, DataType::int64},
    {DType::float16, DataType::float16},
    {DType::float32, DataType::float32},
    {DType::float64, DataType::float64},
    {DType::bfloat16, DataType::bfloat16},
}};

inline DType from_triton(DataType type) {
  for (const auto& [ours, theirs] : data_types) {
    if (theirs == type) return ours;
  }
  throw ShapeError("an input has a type that anysize lacks");
}

inline DataType to_triton(DType dtype) {
  for (const auto& [ours, theirs] : data_types) {
    if (ours == dtype) return theirs;
  }
  throw Error("an output has a type that Triton lacks");
}

}  // namespace anysize::triton
