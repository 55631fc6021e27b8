// All that differs from one processor to another, apart from the vector kernels themselves.
#include "cpu/machine.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/os.h"
#include "cpu/backend.h"

namespace anysize::cpu {

Kernels avx512_kernels();
Kernels avx2_kernels();
Kernels sse4_kernels();
Kernels neon_kernels();

namespace {

struct InstructionSet {
  std::string_view name;
  /// Not Highway's own test, which also asks for AES. No kernel uses that, a Raspberry Pi 4 lacks it, and some
  /// hypervisors hide it.
  bool (*can_run)();
  Kernels (*kernels)();
};

#if defined(__x86_64__)
bool has_sse4() {
  __builtin_cpu_init();  // A program may load a model before its constructors have all run.
  return __builtin_cpu_supports("ssse3") && __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("sse4.2") &&
         __builtin_cpu_supports("popcnt");
}

/// Clang's __builtin_cpu_supports has known it only since release 19.
bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

bool has_avx2() {
  return has_sse4() && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") && has_f16c();
}

/// Or Zen 4, which is of the same family.
bool is_zen3() { return has_avx2() && __builtin_cpu_is("amdfam19h"); }

/// Its additions have pipes of their own, and the decoder can feed those too.
Kernels zen3_kernels() {
  Kernels table = avx2_kernels();
  table.strassen = table.strassen_for_spare_adders;
  return table;
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
}

const std::initializer_list<InstructionSet> compiled_sets = {{"avx512", has_avx512, avx512_kernels},
                                                             {"zen3", is_zen3, zen3_kernels},
                                                             {"avx2", has_avx2, avx2_kernels},
                                                             {"sse4", has_sse4, sse4_kernels}};
constexpr std::uint64_t flush_bits = 0x8040;  // flush to zero, and denormals are zero

std::uint64_t float_control() { return __builtin_ia32_stmxcsr(); }
void set_float_control(std::uint64_t bits) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
// Every 64-bit Arm that runs Linux has NEON.
const std::initializer_list<InstructionSet> compiled_sets = {{"neon", [] { return true; }, neon_kernels}};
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

}  // namespace

FlushDenormals::FlushDenormals() : saved_(float_control()) { set_float_control(saved_ | flush_bits); }
FlushDenormals::~FlushDenormals() { set_float_control(saved_); }

int64_t level2_bytes() {
  // Arm's systems may not say, and a cache larger than this is shared by several cores.
  static const int64_t bytes = std::clamp<int64_t>(os::level2_cache_bytes().value_or(512 << 10), 256 << 10, 2 << 20);
  return bytes;
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : compiled_sets) {
    if (set.can_run()) names.emplace_back(set.name);
  }
  return names;
}

std::optional<Kernels> kernels_for(std::string_view instruction_set) {
  for (const InstructionSet& set : compiled_sets) {
    if (set.name == instruction_set && set.can_run()) return set.kernels();
  }
  return std::nullopt;
}

}  // namespace anysize::cpu
