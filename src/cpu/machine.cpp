// All that differs from one processor to another, apart from the vector kernels themselves.
#include "cpu/machine.h"

#include <hwy/targets.h>

#include "cpu/backend.h"

namespace anysize::cpu {

Kernels avx512_kernels();
Kernels avx2_kernels();
Kernels sse4_kernels();
Kernels neon_kernels();

namespace {

struct InstructionSet {
  std::string_view name;
  int64_t highway_target;
  Kernels (*kernels)();
};

#if defined(__x86_64__)
const std::initializer_list<InstructionSet> compiled_sets = {
    {"avx512", HWY_AVX3, avx512_kernels}, {"avx2", HWY_AVX2, avx2_kernels}, {"sse4", HWY_SSE4, sse4_kernels}};
constexpr std::uint64_t flush_bits = 0x8040;  // flush to zero, and denormals are zero

std::uint64_t float_control() { return __builtin_ia32_stmxcsr(); }
void set_float_control(std::uint64_t bits) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
const std::initializer_list<InstructionSet> compiled_sets = {{"neon", HWY_NEON, neon_kernels}};
constexpr std::uint64_t flush_bits = 1 << 24;

std::uint64_t float_control() {
  std::uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
const std::initializer_list<InstructionSet> compiled_sets = {};
constexpr std::uint64_t flush_bits = 0;

std::uint64_t float_control() { return 0; }
void set_float_control(std::uint64_t /*bits*/) {}
#endif

bool can_run(const InstructionSet& set) { return (hwy::SupportedTargets() & set.highway_target) != 0; }

}  // namespace

FlushDenormals::FlushDenormals() : saved_(float_control()) { set_float_control(saved_ | flush_bits); }
FlushDenormals::~FlushDenormals() { set_float_control(saved_); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : compiled_sets) {
    if (can_run(set)) names.emplace_back(set.name);
  }
  return names;
}

std::optional<Kernels> kernels_for(std::string_view instruction_set) {
  for (const InstructionSet& set : compiled_sets) {
    if (set.name == instruction_set && can_run(set)) return set.kernels();
  }
  return std::nullopt;
}

}  // namespace anysize::cpu
