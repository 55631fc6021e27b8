// Loads, stores, atomics, shuffles and asynchronous copies.
#include "warp.h"

namespace emulator {
namespace {

uint64_t address_in(const Warp& warp, const Instruction& instruction, int operand, int lane, int which = 0) {
  return warp.registers[instruction.operands[operand]][lane] + instruction.offsets[which];
}

template <class T>
void load(Warp& warp, const Instruction& instruction, Mask mask) {
  const int count = instruction.first_width;
  for_each_lane(mask, [&](int lane) {
    const std::byte* from =
        warp.find(instruction.space, address_in(warp, instruction, count, lane), count * sizeof(T), lane);
    for (int i = 0; i < count; ++i) {
      T value;
      std::memcpy(&value, from + i * sizeof(T), sizeof(T));
      warp.write(instruction.operands[i], lane, value);
    }
  });
}

/// Most loads are of arguments, and the same for all lanes.
template <class T>
void load_argument(Warp& warp, const Instruction& instruction, Mask mask) {
  const auto& addresses = warp.registers[instruction.operands[instruction.first_width]];
  uint64_t differences = 0;
  for (const uint64_t address : addresses) differences |= address ^ addresses[0];
  if (mask != all_lanes || differences != 0) return load<T>(warp, instruction, mask);
  load<T>(warp, instruction, 1);
  for (int i = 0; i < instruction.first_width; ++i) {
    auto& target = warp.registers[instruction.operands[i]];
    target.fill(uint64_t{target[0]});
  }
}

template <class T>
void store(Warp& warp, const Instruction& instruction, Mask mask) {
  const std::size_t count = instruction.operands.size() - 1;
  for_each_lane(mask, [&](int lane) {
    std::byte* to = warp.find(instruction.space, address_in(warp, instruction, 0, lane), count * sizeof(T), lane);
    for (std::size_t i = 0; i < count; ++i)
      std::memcpy(to + i * sizeof(T), &warp.registers[instruction.operands[i + 1]][lane], sizeof(T));
  });
}

/// From the last lane, since a kernel may count on no order.
template <bool Adds>
void update_atomically(Warp& warp, const Instruction& instruction, Mask mask) {
  for (int lane = lanes - 1; lane >= 0; --lane) {
    if ((mask >> lane & 1) == 0) continue;
    std::byte* word = warp.find(instruction.space, address_in(warp, instruction, 1, lane), 4, lane);
    int old = 0;
    std::memcpy(&old, word, sizeof old);
    const auto given = warp.read<int>(instruction.operands[2], lane);
    const uint32_t updated = Adds ? static_cast<uint32_t>(old) + given : std::max(old, given);
    std::memcpy(word, &updated, sizeof updated);
    warp.write(instruction.operands[0], lane, old);
  }
}

/// Its operands are the result, perhaps a predicate, the value, the lane or its distance, the segment and the members.
template <bool IsButterfly>
void shuffle(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  const int* given = &instruction.operands.back() - 3;
  const auto values = warp.registers[given[0]];
  for (int lane = 0; lane < lanes; ++lane) {
    if (warp.read<Mask>(given[3], lane) != all_lanes) throw Fault("a shuffle is not of the whole warp");
    const int other = warp.read<int>(given[1], lane) & 31;
    const int segment = warp.read<int>(given[2], lane) >> 8 & 31;
    const int last = (lane & segment) | (warp.read<int>(given[2], lane) & 31 & ~segment);
    const int source = IsButterfly ? lane ^ other : (lane & segment) | (other & ~segment);
    warp.write(instruction.operands[0], lane, values[source <= last ? source : lane]);
    if (instruction.operands.size() == 6) warp.write(instruction.operands[1], lane, source <= last);
  }
}

void start_copy(Warp& warp, const Instruction& instruction, Mask mask) {
  for_each_lane(mask, [&](int lane) {
    Warp::Copy copy = {warp.find(Space::shared, address_in(warp, instruction, 0, lane), 16, lane), {}};
    const uint64_t from = address_in(warp, instruction, 1, lane, 1);
    const auto last = warp.read<uint32_t>(instruction.operands.back(), lane);
    // A predicate says whether to ignore the source.
    const uint32_t bytes = instruction.ends_in_a_predicate ? 16 * (~last & 1) : last;
    if (bytes > 16 || from % 16 != 0) throw Fault("an asynchronous copy is too long, or not aligned");
    if (bytes > 0) std::memcpy(copy.bytes.data(), warp.block->global.find(from, bytes), bytes);
    std::fill_n(copy.to, 16, unwritten);
    warp.copies.back().push_back(copy);
  });
}

void wait_for_copies(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  const bool waits_for_all = instruction.operands.empty();
  if (waits_for_all) warp.copies.emplace_back();
  for (; warp.copies.size() > 1 + (waits_for_all ? 0 : warp.read<uint32_t>(instruction.operands[0], 0));
       warp.copies.pop_front()) {
    for (const auto& [to, bytes] : warp.copies.front()) std::memcpy(to, bytes.data(), bytes.size());
    warp.has_unfenced_copies = true;
  }
}

void convert_address(Warp& warp, const Instruction& instruction, Mask mask) {
  const bool is_as_it_is = instruction.space == Space::global;
  const uint64_t window = instruction.parts[1] == "to" ? 0 : static_cast<uint64_t>(instruction.space) << space_shift;
  for_each_lane(mask, [&](int lane) {
    const auto address = warp.read<uint64_t>(instruction.operands[1], lane);
    warp.write(instruction.operands[0], lane, is_as_it_is ? address : static_cast<uint32_t>(address) | window);
  });
}

}  // namespace

bool decode_access(Instruction& instruction) {
  const std::string& name = instruction.name();
  const std::string& type = instruction.type();
  instruction.space = instruction.has("shared")   ? Space::shared
                      : instruction.has("global") ? Space::global
                      : instruction.has("local")  ? Space::local
                      : instruction.has("param")  ? Space::param
                                                  : Space::generic;
  if (name == "ld" || name == "st") {
    const auto make = [&]<class T>(T) -> Execute {
      return name == "st" ? store<T> : instruction.space == Space::param ? load_argument<T> : load<T>;
    };
    instruction.execute =
        type == "u8" || type == "b8" ? make(std::uint8_t()) : with_integer(type == "f32" ? "b32" : type, make);
  }
  if (name == "atom" && instruction.has("add") && type == "u32") instruction.execute = update_atomically<true>;
  if (name == "atom" && instruction.has("max") && type == "s32") instruction.execute = update_atomically<false>;
  if (name == "shfl" && instruction.has("bfly")) instruction.execute = shuffle<true>;
  if (name == "shfl" && instruction.has("idx")) instruction.execute = shuffle<false>;
  if (name == "shfl") instruction.flow = Flow::whole_warp;
  if (name == "cvta") instruction.execute = convert_address;
  if (name == "cp" && type == "global") instruction.execute = start_copy;
  if (name == "cp" && type.starts_with("wait")) instruction.execute = wait_for_copies;
  if (name == "cp" && type == "commit_group")
    instruction.execute = [](Warp& warp, const Instruction&, Mask) { warp.copies.emplace_back(); };
  if (name == "fence" && instruction.has("proxy"))
    instruction.execute = [](Warp& warp, const Instruction&, Mask) { warp.has_unfenced_copies = false; };
  // The groups of copies are kept for the warp, and not for each lane.
  if (name == "cp" && type != "global") instruction.flow = Flow::whole_warp;
  return instruction.execute != nullptr;
}

}  // namespace emulator
