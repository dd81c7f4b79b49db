#include "verify/slice_scales.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "verify/compare.hpp"

namespace onnx_opt {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::infinity();
/// How often any slice along an axis may be given a smaller scale than it really has.
constexpr double kRisk = 0.02;

/// A few numbers can all be small by chance, though their rounding errors are not. `count` numbers
/// of scale s stay below `largest` with a probability of about (largest / s) ^ count.
double plausible_scale(double largest, int64_t count, int64_t slices) {
  if (count == 0) return kUnknown;
  return largest * std::pow(static_cast<double>(slices) / kRisk, 1 / static_cast<double>(count));
}

std::vector<double> scales_along(const Tensor& tensor, int64_t slices, int64_t stride) {
  std::vector<double> scales(slices);
  std::vector<int64_t> counts(slices);
  int64_t slice = 0;
  int64_t step = 0;
  for_each_block(tensor, [&](int64_t, std::span<const double> block) {
    for (const double number : block) {
      // The zeros of a Relu say nothing of the numbers from which they came.
      if (number != 0 && is_ordinary(number)) {
        scales[slice] = std::max(scales[slice], std::abs(number));
        ++counts[slice];
      }
      if (++step < stride) continue;
      step = 0;
      if (++slice == slices) slice = 0;
    }
  });
  for (slice = 0; slice < slices; ++slice) {
    scales[slice] = plausible_scale(scales[slice], counts[slice], slices);
  }
  return scales;
}

}  // namespace

SliceScales::SliceScales(const Tensor& tensor) {
  int64_t stride = tensor.size();
  for (const int64_t slices : tensor.dims()) {
    if (slices <= 1) continue;
    stride /= slices;
    axes_.push_back({stride, scales_along(tensor, slices, stride)});
  }
}

double SliceScales::around(int64_t index) const {
  double scale = kUnknown;
  for (const auto& [stride, scales] : axes_) {
    scale = std::min(scale, scales[index / stride % std::ssize(scales)]);
  }
  return scale;
}

}  // namespace onnx_opt
