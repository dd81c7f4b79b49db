#include "exec/math/loops.hpp"

#include <cstdlib>

#include "exec/instruction_set.hpp"

namespace onnx_opt::kernels {

// Each is defined by one compilation of vector/build.cpp.
namespace baseline {
extern const Loops<float> kFloatLoops;
extern const Loops<double> kDoubleLoops;
}  // namespace baseline
namespace avx2 {
extern const Loops<float> kFloatLoops;
}
namespace avx512 {
extern const Loops<float> kFloatLoops;
}

namespace {

const Loops<float>& fastest_supported() {
#ifdef ONNX_OPT_X86_BUILDS
  const char* const setting = std::getenv("ONNX_OPT_INSTRUCTION_SET");
  const std::string_view limit = setting ? setting : "";
  if (limit == "baseline") return baseline::kFloatLoops;
  // These also ask whether the operating system saves the wide registers.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    return wide && limit != "avx2" ? avx512::kFloatLoops : avx2::kFloatLoops;
  }
#endif
  return baseline::kFloatLoops;
}

}  // namespace

template <>
const Loops<float>& loops<float>() {
  static const Loops<float>& chosen = fastest_supported();
  return chosen;
}

template <>
const Loops<double>& loops<double>() {
  return baseline::kDoubleLoops;
}

}  // namespace onnx_opt::kernels

std::string_view onnx_opt::instruction_set_name() { return kernels::loops<float>().name; }
