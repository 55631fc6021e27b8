// The matrix instructions, with their fragments laid out as NVIDIA's manual of PTX gives them.
#include "base/dtype.h"
#include "warp.h"

namespace emulator {
namespace {

float from_half(uint32_t bits) {
  static const std::vector<float> table = [] {
    std::vector<float> values(1 << 16);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = anysize::float16_to_float(static_cast<std::uint16_t>(i));
    return values;
  }();
  return table[bits & 0xffff];
}

/// One instruction's depth of a row or a column: eight words.
using Line = std::array<float, 16>;

void set_word(Line& line, std::size_t word, uint32_t bits, bool is_half) {
  line[2 * word] = is_half ? from_half(bits) : std::bit_cast<float>(bits & 0xffffe000);
  line[2 * word + 1] = is_half ? from_half(bits >> 16) : 0;
}

/// Adds 16 rows by 8 columns to four registers of each lane.
void multiply(Warp& warp, const Line* rows, const Line* columns, const int* from, const int* to) {
  for (int i = 0; i < 4; ++i) {
    for (int lane = 0; lane < lanes; ++lane) {
      const Line& row = rows[lane / 4 + 8 * (i / 2)];
      const Line& column = columns[2 * (lane % 4) + i % 2];
      std::array<float, 4> sums = {warp.read<float>(from[i], lane)};
      for (std::size_t k = 0; k < row.size(); k += 4) {
        for (std::size_t j = 0; j < 4; ++j) sums[j] += row[k + j] * column[k + j];
      }
      warp.write(to[i], lane, (sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
  }
}

/// A lane has `Words` registers of the columns, and twice as many of the rows.
template <bool IsHalf, int Words>
void multiply_in_warp(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  const int* slots = instruction.operands.data();
  std::array<Line, 16> rows = {};
  std::array<Line, 8> columns = {};
  for (int lane = 0; lane < lanes; ++lane) {
    for (int i = 0; i < 2 * Words; ++i)
      set_word(rows[lane / 4 + 8 * (i % 2)], lane % 4 + 4 * (i / 2), warp.read<uint32_t>(slots[4 + i], lane), IsHalf);
    for (int i = 0; i < Words; ++i)
      set_word(columns[lane / 4], lane % 4 + 4 * i, warp.read<uint32_t>(slots[4 + 2 * Words + i], lane), IsHalf);
  }
  multiply(warp, rows.data(), columns.data(), slots + 4 + 3 * Words, slots);
}

template <bool Transposes>
void load_matrices(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  const auto addresses = warp.registers[instruction.operands.back()];
  for (int matrix = 0; matrix < instruction.first_width; ++matrix) {
    std::array<std::array<std::uint16_t, 8>, 8> lines;
    for (int line = 0; line < 8; ++line)
      std::memcpy(&lines[line], warp.find(Space::shared, addresses[8 * matrix + line] + instruction.offsets[0], 16, 0),
                  16);
    for (int lane = 0; lane < lanes; ++lane) {
      const auto element = [&](int i) -> uint32_t {
        return Transposes ? lines[2 * (lane % 4) + i][lane / 4] : lines[lane / 4][2 * (lane % 4) + i];
      };
      warp.write(instruction.operands[matrix], lane, element(1) << 16 | element(0));
    }
  }
}

/// Reads lines through a matrix descriptor, and notes that they must stay as they are.
std::vector<Line> read_lines(Warp& warp, uint64_t descriptor, int first, int count) {
  constexpr uint64_t swizzle_of_128_bytes = 1;
  if (descriptor >> 62 != swizzle_of_128_bytes || (descriptor >> 49) % 8 != 0)
    throw Fault("a descriptor has another layout");
  const uint64_t start = (descriptor & 0x3fff) << 4;
  const uint64_t stride = (descriptor >> 32 & 0x3fff) << 4;
  std::vector<Line> lines(count);
  for (int line = first; line < first + count; ++line) {
    for (uint64_t word = 0; word < 8; ++word) {
      const uint64_t address = start + line / 8 * stride + line % 8 * 128 + 4 * word;
      uint32_t bits = 0;
      std::memcpy(&bits, warp.find(Space::shared, address ^ (address >> 7 & 7) << 4, 4, 0), 4);
      set_word(lines[line - first], word, bits, true);
    }
  }
  const std::byte* base = warp.block->shared.data() + start / 128 * 128 + first / 8 * stride;
  warp.readings.back().push_back({base, {base, base + count / 8 * stride}});
  return lines;
}

void multiply_in_warp_group(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  if (warp.has_unfenced_copies) throw Fault("no fence lets the tensor cores see what was copied");
  const int* sums = instruction.operands.data();
  const int* rest = sums + instruction.first_width;
  // It adds to the sums, negates neither operand and transposes neither.
  for (int i = 2; i < 7; ++i) {
    if (warp.read<uint32_t>(rest[i], 0) != (i < 5 ? 1U : 0U)) throw Fault("a matrix instruction has another form");
  }
  const std::vector<Line> rows = read_lines(warp, warp.read<uint64_t>(rest[0], 0), 16 * (warp.index % 4), 16);
  const std::vector<Line> columns = read_lines(warp, warp.read<uint64_t>(rest[1], 0), 0, 2 * instruction.first_width);
  for (std::size_t i = 0; 2 * i < columns.size(); i += 4)
    multiply(warp, rows.data(), &columns[2 * i], sums + i, sums + i);
}

void wait_for_warp_group(Warp& warp, const Instruction& instruction, Mask /*mask*/) {
  for (; warp.readings.size() > 1 + warp.read<uint32_t>(instruction.operands[0], 0); warp.readings.pop_front()) {
    for (const auto& [from, bytes] : warp.readings.front()) {
      if (std::memcmp(from, bytes.data(), bytes.size()) != 0) throw Fault("an operand changed while it was being read");
    }
  }
}

}  // namespace

bool decode_tensor_core(Instruction& instruction) {
  const auto is = [&](std::string_view start) { return instruction.text.starts_with(start); };
  if (is("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")) instruction.execute = multiply_in_warp<true, 2>;
  if (is("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32")) instruction.execute = multiply_in_warp<true, 1>;
  if (is("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")) instruction.execute = multiply_in_warp<false, 2>;
  if (is("ldmatrix") && instruction.has("m8n8"))
    instruction.execute = instruction.has("trans") ? load_matrices<true> : load_matrices<false>;
  if (is("wgmma.mma_async") && instruction.type() == "f16") instruction.execute = multiply_in_warp_group;
  if (is("wgmma.wait_group")) instruction.execute = wait_for_warp_group;
  if (is("wgmma.commit_group"))
    instruction.execute = [](Warp& warp, const Instruction&, Mask) { warp.readings.emplace_back(); };
  if (is("wgmma.fence")) instruction.execute = [](Warp&, const Instruction&, Mask) {};
  if (instruction.execute != nullptr) instruction.flow = Flow::whole_warp;
  return instruction.execute != nullptr;
}

}  // namespace emulator
