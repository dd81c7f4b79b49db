#include "verify/compare.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include "base/text.hpp"
#include "verify/slice_scales.hpp"

namespace onnx_opt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Rounding errors of the tensor's largest numbers may reach any slice, so none counts as smaller
/// than this share of them.
constexpr double kSmallestSlice = 1.0 / 512;
/// The share of the scale that Tolerance::cancellation may reach.
constexpr double kLargestCancellation = 0.05;

std::string position_text(int64_t index, const Ints& dims) {
  Ints position(dims.size());
  for (size_t axis = dims.size(); axis-- > 0;) {
    position[axis] = index % dims[axis];
    index /= dims[axis];
  }
  return list_text(position);
}

double scale_of(const Tensor& tensor) {
  double scale = 0;
  for_each_block(tensor, [&](int64_t, std::span<const double> block) {
    for (const double number : block) {
      if (is_ordinary(number)) scale = std::max(scale, std::abs(number));
    }
  });
  return scale;
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.reshaped({a.size()}) == b.reshaped({b.size()});
}

/// Gathers the errors of one tensor, and remembers the element that is furthest out of tolerance.
class ErrorTally {
 public:
  ErrorTally(const Tensor& expected, const Tolerance& tolerance)
      : expected_(expected), tolerance_(tolerance), scale_(scale_of(expected)) {
    tolerance_.absolute += scale_ > 0
                               ? std::min(tolerance.cancellation, kLargestCancellation * scale_)
                               : tolerance.cancellation;
  }

  void add(int64_t index, double expected, double actual) {
    if (expected == actual || (std::isnan(expected) && std::isnan(actual))) return;
    const bool finite = std::isfinite(expected) && std::isfinite(actual);
    const double error = finite ? std::abs(expected - actual) : kInfinity;
    double scale = finite ? std::max(scale_, std::abs(expected)) : 1;
    if (is_ordinary(expected) && finite) scale = deciding_scale(index, error);
    const double excess = error - allowed(scale);
    if (is_ordinary(expected) || excess > 0) error_ = std::max(error_, error);
    relative_error_ = std::max(relative_error_, error / (scale > 0 ? scale : 1));
    if (excess > 0) ++beyond_;
    if (excess > worst_excess_) {
      worst_excess_ = excess;
      worst_index_ = index;
    }
  }

  Comparison result(const Tensor& actual) const {
    if (beyond_ == 0) {
      return {relative_error_ > 0 ? Agreement::Close : Agreement::Same, error_, relative_error_};
    }
    return {Agreement::Different, error_, relative_error_,
            text("differs in {} of {} elements, such as {:.6g} in place of {:.6g} at {}", beyond_,
                 expected_.size(), actual.double_at(worst_index_),
                 expected_.double_at(worst_index_), position_text(worst_index_, expected_.dims()))};
  }

 private:
  double allowed(double scale) const { return tolerance_.absolute + tolerance_.relative * scale; }

  /// The scale of the element's slice if `error` is too large for that alone, else the tensor's.
  double deciding_scale(int64_t index, double error) {
    const double least = scale_ * kSmallestSlice * tolerance_.slice_margin;
    if (error <= allowed(least) || error > allowed(scale_)) return scale_;
    if (!slices_) slices_.emplace(expected_);
    const double own = std::max(least, slices_->around(index) * tolerance_.slice_margin);
    return error > allowed(own) ? own : scale_;
  }

  const Tensor& expected_;
  Tolerance tolerance_;
  double scale_;
  std::optional<SliceScales> slices_;
  double error_ = 0;
  double relative_error_ = 0;
  double worst_excess_ = 0;
  int64_t worst_index_ = 0;
  int64_t beyond_ = 0;
};

}  // namespace

Comparison incomparable(std::string problem) {
  return {Agreement::Different, kInfinity, kInfinity, std::move(problem)};
}

Tolerance default_tolerance(DType type) {
  if (!is_float(type)) return {};
  switch (type) {
    case DType::Double:
      // Attributes such as alpha and epsilon are float32 in every graph.
      return {.relative = 1e-6, .cancellation = 1e-12};
    case DType::Float:
      return {.relative = 1e-4, .absolute = 0x1p-126, .cancellation = 1e-7};
    case DType::Float16:
      // The absolute part is two steps between the smallest numbers of the type.
      return {.relative = 1e-2, .absolute = 0x1p-23, .cancellation = 1e-5};
    default:
      return {.relative = 5e-2, .absolute = 0x1p-126, .cancellation = 1e-5};
  }
}

double step_tolerance(DType type) {
  return type == DType::Float ? 2e-5 : default_tolerance(type).relative;
}

DType coarser_type(DType a, DType b) {
  return default_tolerance(b).relative > default_tolerance(a).relative ? b : a;
}

bool is_readable(DType type) {
  return type == DType::Bool || is_integer(type) || (is_float(type) && bit_width(type) >= 16);
}

void read_doubles(const Tensor& tensor, int64_t first, std::span<double> into) {
  if (tensor.dtype() != DType::Float) {
    for (size_t i = 0; i < into.size(); ++i) into[i] = tensor.double_at(first + i);
    return;
  }
  const std::byte* bytes = tensor.bytes().data() + first * sizeof(float);
  for (size_t i = 0; i < into.size(); ++i) {
    float number = 0;
    std::memcpy(&number, bytes + i * sizeof(float), sizeof(float));
    into[i] = number;
  }
}

Comparison compare_elements(const Tensor& expected, const Tensor& actual,
                            const Tolerance& tolerance) {
  if (same_bytes(expected, actual)) return {};
  if (!is_readable(expected.dtype()) || !is_readable(actual.dtype())) {
    return incomparable("has other elements");
  }
  ErrorTally tally(expected, is_float(expected.dtype()) ? tolerance : Tolerance{});
  std::vector<double> others;
  for_each_block(expected, [&](int64_t first, std::span<const double> block) {
    others.resize(block.size());
    read_doubles(actual, first, others);
    for (size_t i = 0; i < block.size(); ++i) tally.add(first + i, block[i], others[i]);
  });
  Comparison comparison = tally.result(actual);
  // Two large integers can be the same double.
  const bool exact = expected.dtype() == actual.dtype() && !is_float(expected.dtype());
  if (exact && comparison.agreement != Agreement::Different) {
    return {Agreement::Different, 1, 0, "differs in the last digits of large integers"};
  }
  return comparison;
}

Comparison compare(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance) {
  if (expected.dtype() != actual.dtype()) {
    return incomparable(
        text("is {} in place of {}", dtype_name(actual.dtype()), dtype_name(expected.dtype())));
  }
  if (expected.dims() != actual.dims()) {
    return incomparable(
        text("has shape {} in place of {}", list_text(actual.dims()), list_text(expected.dims())));
  }
  return expected ? compare_elements(expected, actual, tolerance) : Comparison{};
}

}  // namespace onnx_opt
