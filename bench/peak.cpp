// Prints the GFLOP/s that one core reaches on multiply-adds that never leave its registers.
// executor.py compiles it with -march=native.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;

/// Enough independent sums to hide the latency of a multiply-add, and few enough for 16 registers.
constexpr int kChains = 12;
constexpr int kSteps = 4'000'000;
constexpr int kRounds = 40;

/// Volatile, so that the compiler can neither foresee nor drop the work.
volatile float opaque = 0.5F;

double seconds_of_one_round() {
  const Vector half = Vector{} + opaque;
  std::array<Vector, kChains> sums{};
  for (Vector& sum : sums) sum += opaque;
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * half + half;
  }
  for (const Vector& sum : sums) opaque = sum[0] / 2;
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main() {
  double fastest = seconds_of_one_round();
  for (int round = 1; round < kRounds; ++round) fastest = std::min(fastest, seconds_of_one_round());
  std::printf("%.1f\n", 2.0 * kLanes * kChains * kSteps / fastest / 1e9);
}
