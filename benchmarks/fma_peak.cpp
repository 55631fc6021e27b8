// fma_peak THREADS: prints the GFLOP/s of float32 multiply-adds that touch no memory, on the widest vectors there are.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

// Enough independent sums to hide the latency, and few enough for 16 registers.
constexpr int sums = 12;
constexpr int iterations = 5'000'000;

using Floats4 = float __attribute__((vector_size(16)));

/// Returns the number of operations.
template <class Vector>
[[gnu::always_inline]] inline double multiply_add() {
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sum[sums];
  for (Vector& each : sum) each = Vector{} + opaque;
  for (int i = 0; i < iterations; ++i) {
#pragma GCC unroll 12
    for (Vector& each : sum) each = each * factor + factor;
  }
  Vector total{};
#pragma GCC unroll 12
  for (const Vector& each : sum) total += each;
  for (size_t lane = 0; lane < sizeof(Vector) / sizeof(float); ++lane) opaque = total[lane];
  return 2.0 * sums * iterations * sizeof(Vector) / sizeof(float);
}

#ifdef __x86_64__
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));
[[gnu::target("avx512f")]] double multiply_add_avx512() { return multiply_add<Floats16>(); }
[[gnu::target("avx2,fma")]] double multiply_add_avx2() { return multiply_add<Floats8>(); }
#endif

double multiply_add_widest() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return multiply_add_avx512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return multiply_add_avx2();
#endif
  return multiply_add<Floats4>();
}

double gflops(int threads) {
  std::vector<double> operations(threads);
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> workers;
    for (double& count : operations) workers.emplace_back([&count] { count = multiply_add_widest(); });
  }
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return operations.front() * threads / time.count();
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::max(1, std::atoi(argv[1])) : 1;
  double best = 0;
  for (int trial = 0; trial < 10; ++trial) best = std::max(best, gflops(threads));
  std::printf("%.1f\n", best);
}
