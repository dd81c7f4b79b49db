// Not every toolchain has the library behind __builtin_cpu_supports, so this asks the processor.

#include "os/processors.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace onnx_opt {

#ifdef __x86_64__
namespace {

struct Registers {
  unsigned a = 0, b = 0, c = 0, d = 0;
};

/// Zeros for a leaf that the processor lacks.
Registers cpuid(unsigned leaf) {
  Registers result;
  __get_cpuid_count(leaf, 0, &result.a, &result.b, &result.c, &result.d);
  return result;
}

/// A bit for each kind of register that the system saves when it switches threads.
unsigned saved_registers() {
  Registers result;
  asm volatile("xgetbv" : "=a"(result.a), "=d"(result.d) : "c"(0));
  return result.a;
}

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

}  // namespace

X86Vectors widest_x86_vectors() {
  constexpr unsigned kAvxRegisters = 0x06;
  constexpr unsigned kAvx512Registers = 0xE6;
  const unsigned extensions = cpuid(7).b;
  if (!has_all(cpuid(1).c, bit_OSXSAVE | bit_AVX | bit_FMA) || !has_all(extensions, bit_AVX2) ||
      !has_all(saved_registers(), kAvxRegisters))
    return X86Vectors::Baseline;
  const bool is_wide =
      has_all(extensions, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) &&
      has_all(saved_registers(), kAvx512Registers);
  return is_wide ? X86Vectors::Avx512 : X86Vectors::Avx2WithFma;
}
#else
X86Vectors widest_x86_vectors() { return X86Vectors::Baseline; }
#endif

}  // namespace onnx_opt
