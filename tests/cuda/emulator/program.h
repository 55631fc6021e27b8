// PTX, read into a form that a warp can run. It knows only what our kernels need, and refuses the rest by name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace emulator {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

/// What a real card would answer with a crash or a wrong result.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Warp;
struct Instruction;

/// A bit for each lane.
using Mask = uint32_t;
using Execute = void (*)(Warp& warp, const Instruction& instruction, Mask mask);

enum class Flow { plain, whole_warp, barrier, branch, exit };
enum class Space : uint64_t { generic, global, shared, local, param };

struct Instruction {
  /// "ld.global.v4.f32" as its four parts.
  std::vector<std::string> parts;
  /// Slots of the register file, with lists flattened. Constants have slots too.
  std::vector<int> operands;
  /// For each operand that is an address, in turn.
  std::vector<int64_t> offsets;
  /// How many slots the first operand has.
  int first_width = 1;
  bool ends_in_a_predicate = false;
  int guard = -1;
  bool is_guard_negated = false;

  Flow flow = Flow::plain;
  Execute execute = nullptr;
  Space space = Space::generic;
  int target = 0;
  std::string text;

  bool has(std::string_view part) const;
  const std::string& name() const { return parts.front(); }
  const std::string& type() const { return parts.back(); }
};

struct Kernel {
  /// The first slots.
  static constexpr int thread_index = 0;
  static constexpr int block_index = 1;

  std::string name;
  std::vector<Instruction> instructions;
  int slots = 2;
  std::map<uint64_t, int> constants;
  std::size_t argument_bytes = 0;
  std::size_t local_bytes = 0;
  /// Up to where the dynamic part starts.
  std::size_t shared_bytes = 0;
  unsigned most_threads = 1024;
  /// Until cuFuncSetAttribute raises it.
  unsigned most_dynamic_bytes = 48 << 10;
};

struct Program {
  /// Such as "sm_90a".
  std::string target;
  std::map<std::string, Kernel, std::less<>> kernels;
};

/// `keep` puts a table of constants in global memory, and returns its address.
using KeepTable = std::function<uint64_t(const std::vector<std::byte>& bytes)>;
Program parse(std::string_view ptx, const KeepTable& keep);

// Each sets `execute`, or returns false for an instruction that is not of its kind.
bool decode_arithmetic(Instruction& instruction);
bool decode_conversion(Instruction& instruction);
bool decode_access(Instruction& instruction);
bool decode_tensor_core(Instruction& instruction);

}  // namespace emulator
