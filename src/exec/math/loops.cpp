#include "exec/math/loops.hpp"

#include <cstdlib>

#include "exec/instruction_set.hpp"
#include "os/processors.hpp"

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
  if (const X86Vectors vectors = widest_x86_vectors(); vectors != X86Vectors::Baseline) {
    const bool wide = vectors == X86Vectors::Avx512;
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
