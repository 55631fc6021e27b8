// Running kernels. A warp runs alone until a barrier, and an asynchronous copy lands only when it is waited for, so a
// missing barrier or wait gives a wrong result every time. Memory that nothing has written holds NaN.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <span>
#include <utility>

#include "program.h"

namespace emulator {

constexpr int lanes = 32;
constexpr Mask all_lanes = ~Mask{0};
constexpr std::byte unwritten{0xff};

/// A generic address has its Space in the top byte, where the host can have no memory.
constexpr int space_shift = 56;
/// Each allocation has a range of its own, which is never used again.
constexpr int allocation_shift = 36;

class GlobalMemory {
 public:
  uint64_t allocate(std::size_t bytes);
  /// Returns the block's size.
  std::size_t free(uint64_t address);
  /// Throws a Fault unless all the bytes lie in one live block.
  std::byte* find(uint64_t address, std::size_t bytes);

 private:
  std::vector<std::vector<std::byte>> blocks_;
};

struct Block {
  GlobalMemory& global;
  std::span<std::byte> arguments;
  std::vector<std::byte> shared;
};

struct Warp {
  struct Copy {
    std::byte* to;
    std::array<std::byte, 16> bytes;
  };
  /// Shared memory that a matrix instruction may still be reading, as it was.
  struct Reading {
    const std::byte* from;
    std::vector<std::byte> bytes;
  };

  /// Throws a Fault for an access that is out of bounds or not aligned to its size.
  std::byte* find(Space space, uint64_t address, std::size_t bytes, int lane);

  template <class T>
  T read(int slot, int lane) const {
    T value;
    std::memcpy(&value, &registers[slot][lane], sizeof value);
    return value;
  }

  /// A signed number is extended, since a load or a conversion may write it to a wider register.
  template <class T>
  void write(int slot, int lane, T value) {
    if constexpr (std::is_same_v<T, float>) {
      registers[slot][lane] = std::bit_cast<uint32_t>(value);
    } else if constexpr (std::is_same_v<T, double>) {
      registers[slot][lane] = std::bit_cast<uint64_t>(value);
    } else {
      registers[slot][lane] = static_cast<uint64_t>(value);
    }
  }

  Block* block = nullptr;
  int index = 0;
  std::vector<std::array<uint64_t, lanes>> registers;
  std::vector<std::byte> local;
  std::array<int, lanes> counters = {};
  Mask live = 0;

  /// In groups, from the oldest. The last is still open.
  std::deque<std::vector<Copy>> copies;
  std::deque<std::vector<Reading>> readings;
  bool has_unfenced_copies = false;
};

template <class Visit>
void for_each_lane(Mask mask, Visit visit) {
  if (mask == all_lanes) {
    for (int lane = 0; lane < lanes; ++lane) visit(lane);
  } else {
    for (; mask != 0; mask &= mask - 1) visit(std::countr_zero(mask));
  }
}

/// The instruction that writes `function` of its other operands, read as `Inputs`, to its first.
template <class... Inputs, class Function>
Execute lanewise(Function /*function*/) {
  return [](Warp& warp, const Instruction& instruction, Mask mask) {
    std::array<int, 1 + sizeof...(Inputs)> slots;
    std::copy_n(instruction.operands.begin(), slots.size(), slots.begin());
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      for_each_lane(
          mask, [&](int lane) { warp.write(slots[0], lane, Function()(warp.read<Inputs>(slots[I + 1], lane)...)); });
    }
    (std::index_sequence_for<Inputs...>());
  };
}

/// `make(T())` for the integer type that PTX names so, or null.
template <class Make>
Execute with_integer(std::string_view type, Make make) {
  if (type == "s16") return make(std::int16_t());
  if (type == "s32") return make(std::int32_t());
  if (type == "s64") return make(int64_t());
  if (type == "u16" || type == "b16") return make(std::uint16_t());
  if (type == "u32" || type == "b32") return make(uint32_t());
  if (type == "u64" || type == "b64") return make(uint64_t());
  return nullptr;
}

struct Grid {
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned dynamic_bytes = 0;
};

void run(const Kernel& kernel, const Grid& grid, std::vector<std::byte> arguments, GlobalMemory& global);

}  // namespace emulator
