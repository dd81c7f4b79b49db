// The inner loops. CMake compiles this file once for each instruction set, and names the build in
// ONNX_OPT_BUILD. Nothing here or in the headers beside it may allocate, throw, or need a static
// constructor, which would run on every processor.

#include "exec/math/vector/elementwise.hpp"
#include "exec/math/vector/product.hpp"
#include "exec/math/vector/rows.hpp"
#include "exec/math/vector/windows.hpp"

namespace onnx_opt::kernels::ONNX_OPT_BUILD {
namespace {

#if defined(EIGEN_VECTORIZE_AVX512)
constexpr const char* kName = "AVX-512";
#elif defined(EIGEN_VECTORIZE_AVX2)
constexpr const char* kName = "AVX2+FMA";
#elif defined(EIGEN_VECTORIZE_SSE2)
constexpr const char* kName = "SSE2";
#elif defined(EIGEN_VECTORIZE_NEON)
constexpr const char* kName = "NEON";
#else
constexpr const char* kName = "portable";
#endif

template <class T>
constexpr Loops<T> make_loops() {
  return {.name = kName,
          .lanes = kLanes<T>,
          .panel = kPanel<T>,
          .multiply = multiply<T>,
          .pack = pack<T>,
          .transpose = transpose<T>,
          .activate = activate<T>,
          .combine = combine<T>,
          .maximum = maximum<T>,
          .exponentiate = exponentiate<T>,
          .sum = sum<T>,
          .sum_squares = sum_squares<T>,
          .affine = affine<T>,
          .normalize = normalize<T>,
          .rotate = rotate<T>,
          .reduce_taps = reduce_taps<T>,
          .winograd_weights = winograd_weights<T>,
          .winograd_input = winograd_input<T>,
          .winograd_output = winograd_output<T>};
}

}  // namespace

extern constinit const Loops<float> kFloatLoops = make_loops<float>();
#ifdef ONNX_OPT_BUILD_DOUBLE
extern constinit const Loops<double> kDoubleLoops = make_loops<double>();
#endif

}  // namespace onnx_opt::kernels::ONNX_OPT_BUILD
