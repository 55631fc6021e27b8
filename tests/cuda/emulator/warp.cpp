#include "warp.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace emulator {
namespace {

constexpr uint64_t global_start = static_cast<uint64_t>(Space::global) << space_shift;

Mask guarded(const Warp& warp, const Instruction& instruction, Mask mask) {
  if (instruction.guard < 0) return mask;
  Mask holds = 0;
  for (int lane = 0; lane < lanes; ++lane)
    holds |= static_cast<Mask>(warp.registers[instruction.guard][lane] & 1) << lane;
  return mask & (instruction.is_guard_negated ? ~holds : holds);
}

/// Runs to the next barrier or to the end. Lanes that have parted take turns, the hindmost first, until they meet.
void advance(Warp& warp, const Kernel& kernel, const Instruction*& instruction) {
  // Those that wait for the others at an instruction which needs the whole warp.
  Mask parked = 0;
  while (warp.live != 0) {
    if (parked == warp.live) throw Fault("the lanes of a warp wait for each other in different places");
    int counter = std::numeric_limits<int>::max();
    int ahead = counter;
    for_each_lane(warp.live & ~parked, [&](int lane) { counter = std::min(counter, warp.counters[lane]); });
    Mask mask = 0;
    for_each_lane(warp.live, [&](int lane) {
      if (warp.counters[lane] == counter) mask |= Mask{1} << lane;
      if (warp.counters[lane] > counter) ahead = std::min(ahead, warp.counters[lane]);
    });
    parked &= ~mask;
    const auto move = [&](Mask which, int to) { for_each_lane(which, [&](int lane) { warp.counters[lane] = to; }); };

    for (Mask leaving = 0; leaving == 0 && counter < ahead; mask &= ~leaving) {
      instruction = &kernel.instructions.at(counter++);
      const Mask active = guarded(warp, *instruction, mask);
      if (instruction->flow == Flow::plain || (instruction->flow == Flow::whole_warp && active == all_lanes)) {
        instruction->execute(warp, *instruction, active);
      } else if (instruction->flow == Flow::branch && active == warp.live) {
        counter = instruction->target;
      } else if (instruction->flow == Flow::barrier && active == warp.live) {
        return move(active, counter);
      } else {
        leaving = active;
        move(leaving, instruction->flow == Flow::branch ? instruction->target : counter - 1);
        if (instruction->flow == Flow::exit) warp.live &= ~leaving;
        if (instruction->flow == Flow::barrier || instruction->flow == Flow::whole_warp) parked |= leaving;
      }
    }
    move(mask, counter);
  }
}

void start(Warp& warp, const Kernel& kernel, unsigned block) {
  for (int lane = 0; lane < lanes; ++lane) warp.registers[Kernel::thread_index][lane] = warp.index * lanes + lane;
  warp.registers[Kernel::block_index].fill(block);
  warp.local.assign(kernel.local_bytes * lanes, unwritten);
  warp.counters.fill(0);
  warp.live = all_lanes;
  warp.copies.assign(1, {});
  warp.readings.assign(1, {});
  warp.has_unfenced_copies = false;
}

}  // namespace

uint64_t GlobalMemory::allocate(std::size_t bytes) {
  blocks_.emplace_back(bytes, unwritten);
  return global_start + ((blocks_.size() - 1) << allocation_shift);
}

std::size_t GlobalMemory::free(uint64_t address) {
  find(address, 1);
  return std::exchange(blocks_[(address - global_start) >> allocation_shift], std::vector<std::byte>()).size();
}

std::byte* GlobalMemory::find(uint64_t address, std::size_t bytes) {
  const uint64_t block = (address - global_start) >> allocation_shift;
  const uint64_t offset = address % (uint64_t{1} << allocation_shift);
  if (block >= blocks_.size() || offset + bytes > blocks_[block].size()) {
    throw Fault(fmt::format("{} bytes at {:#x} lie in no block of global memory", bytes, address));
  }
  return blocks_[block].data() + offset;
}

std::byte* Warp::find(Space space, uint64_t address, std::size_t bytes, int lane) {
  if ((address & (bytes - 1)) != 0) throw Fault(fmt::format("{} bytes at {:#x} are not aligned", bytes, address));
  if (space == Space::generic) space = static_cast<Space>(address >> space_shift);
  if (space != Space::shared && space != Space::local && space != Space::param)
    return block->global.find(address, bytes);
  const std::size_t own = local.size() / lanes;
  const std::span memory = space == Space::shared  ? std::span(block->shared)
                           : space == Space::local ? std::span(local).subspan(lane * own, own)
                                                   : block->arguments;
  const auto offset = static_cast<uint32_t>(address);
  if (offset + bytes > memory.size())
    throw Fault(fmt::format("{} bytes at {} lie past {}", bytes, offset, memory.size()));
  return memory.data() + offset;
}

void run(const Kernel& kernel, const Grid& grid, std::vector<std::byte> arguments, GlobalMemory& global) {
  Block block{global, arguments, {}};
  // Kept between launches, because the register files are large.
  static std::array<Warp, 1024 / lanes> all_warps;
  const std::span warps(all_warps.data(), grid.threads / lanes);
  for (Warp& warp : warps) {
    warp.block = &block;
    warp.index = static_cast<int>(&warp - warps.data());
    if (std::ssize(warp.registers) < kernel.slots) warp.registers.resize(kernel.slots);
    for (const auto& [value, slot] : kernel.constants) warp.registers[slot].fill(value);
  }
  const Instruction* instruction = nullptr;
  try {
    for (unsigned index = 0; index < grid.blocks; ++index) {
      block.shared.assign(kernel.shared_bytes + grid.dynamic_bytes, unwritten);
      for (Warp& warp : warps) start(warp, kernel, index);
      while (std::any_of(warps.begin(), warps.end(), [](const Warp& warp) { return warp.live != 0; })) {
        // A race shows in one order or in the other.
        for (std::size_t i = 0; i < warps.size(); ++i) {
          advance(warps[index % 2 == 0 ? i : warps.size() - 1 - i], kernel, instruction);
        }
      }
    }
  } catch (const Fault& fault) {
    throw Fault(fmt::format("in {}, at {}: {}", kernel.name, instruction->text, fault.what()));
  }
}

}  // namespace emulator
