#include "verify/compare.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "base/text.hpp"

namespace onnx_opt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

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
  ErrorTally(const Tolerance& tolerance, double scale) : tolerance_(tolerance), scale_(scale) {}

  void add(int64_t index, double expected, double actual) {
    if (expected == actual || (std::isnan(expected) && std::isnan(actual))) return;
    const bool finite = std::isfinite(expected) && std::isfinite(actual);
    const double error = finite ? std::abs(expected - actual) : kInfinity;
    const double scale = finite ? std::max(scale_, std::abs(expected)) : 1;
    const double excess = error - (tolerance_.absolute + tolerance_.relative * scale);
    if (is_ordinary(expected) || excess > 0) error_ = std::max(error_, error);
    relative_error_ = std::max(relative_error_, error / (scale > 0 ? scale : 1));
    if (excess > 0) ++beyond_;
    if (excess > worst_excess_) {
      worst_excess_ = excess;
      worst_index_ = index;
    }
  }

  Comparison result(const Tensor& expected, const Tensor& actual) const {
    if (beyond_ == 0) {
      return {relative_error_ > 0 ? Agreement::Close : Agreement::Same, error_, relative_error_};
    }
    return {Agreement::Different, error_, relative_error_,
            text("differs in {} of {} elements, such as {:.6g} in place of {:.6g} at {}", beyond_,
                 expected.size(), actual.double_at(worst_index_), expected.double_at(worst_index_),
                 position_text(worst_index_, expected.dims()))};
  }

 private:
  Tolerance tolerance_;
  double scale_;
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
      return {.relative = 1e-6, .absolute = 1e-12};
    case DType::Float:
      return {.relative = 1e-4, .absolute = 1e-7};
    case DType::Float16:
      return {.relative = 1e-2, .absolute = 1e-4};
    default:
      return {.relative = 5e-2, .absolute = 1e-4};
  }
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
  ErrorTally tally(is_float(expected.dtype()) ? tolerance : Tolerance{}, scale_of(expected));
  std::vector<double> others;
  for_each_block(expected, [&](int64_t first, std::span<const double> block) {
    others.resize(block.size());
    read_doubles(actual, first, others);
    for (size_t i = 0; i < block.size(); ++i) tally.add(first + i, block[i], others[i]);
  });
  Comparison comparison = tally.result(expected, actual);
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
