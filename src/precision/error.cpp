#include "precision/error.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "precision/ranges.hpp"

namespace onnx_opt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int64_t row_length(const Tensor& tensor) { return tensor.rank() == 0 ? 1 : tensor.dim(-1); }

std::vector<double> row_at(const Tensor& tensor, int64_t first) {
  const std::byte* data = tensor.bytes().data() + packed_size(tensor.dtype(), first);
  return Tensor(tensor.dtype(), {row_length(tensor)}, tensor.storage(), data).to_doubles();
}

/// One or two numbers less their mean would leave too little to compare.
double centered_squares(const std::vector<double>& row) {
  const double mean = row.size() > 2 ? std::reduce(row.begin(), row.end()) / row.size() : 0;
  double sum = 0;
  for (const double value : row) sum += (value - mean) * (value - mean);
  return sum;
}

/// Such as a masked score, which would drown the errors of the other elements.
bool is_same_fill(double before, double after) {
  constexpr double kLastDigits = 1e-6;
  if (std::isnan(before)) return std::isnan(after);
  if (std::isinf(before)) return after == before;
  return std::abs(before) >= kLeastFill && std::abs(after / before - 1) <= kLastDigits;
}

double changed_share(const Tensor& expected, const Tensor& actual) {
  if (expected == actual) return 0;
  if (!is_plain_number(expected.dtype())) return 1;
  int64_t changed = 0;
  for (int64_t i = 0; i < expected.size(); ++i) changed += expected.int_at(i) != actual.int_at(i);
  return static_cast<double>(changed) / static_cast<double>(expected.size());
}

}  // namespace

double output_error(const Tensor& expected, const Tensor& actual) {
  if (expected.dims() != actual.dims()) return kInfinity;
  if (!is_float(expected.dtype()) || !is_plain_number(expected.dtype())) {
    return changed_share(expected, actual);
  }
  double change = 0;
  double length = 0;
  double raw_change = 0;
  double raw_length = 0;
  for (int64_t first = 0; first < expected.size(); first += row_length(expected)) {
    const std::vector<double> before = row_at(expected, first);
    const std::vector<double> after = row_at(actual, first);
    std::vector<double> values;
    std::vector<double> changes;
    for (size_t i = 0; i < before.size(); ++i) {
      if (is_same_fill(before[i], after[i])) continue;
      values.push_back(before[i]);
      changes.push_back(after[i] - before[i]);
      raw_length += values.back() * values.back();
      raw_change += changes.back() * changes.back();
    }
    length += centered_squares(values);
    change += centered_squares(changes);
  }
  if (!std::isfinite(raw_change)) return kInfinity;
  if (raw_change == 0) return 0;
  // Flat rows have no length once their mean is gone, and zeros have none at all.
  const double scale = raw_length > 0 ? raw_length : static_cast<double>(expected.size());
  return std::sqrt(length > 1e-12 * raw_length ? change / length : raw_change / scale);
}

bool can_show_error(const Tensor& expected) {
  if (!is_float(expected.dtype()) || !is_plain_number(expected.dtype())) return expected.size() > 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (std::isfinite(expected.double_at(i))) return true;
  }
  return false;
}

int64_t count_same_tops(const Tensor& expected, const Tensor& actual) {
  const auto top = [](const std::vector<double>& row) {
    return std::ranges::max_element(row) - row.begin();
  };
  int64_t same = 0;
  if (expected.dims() != actual.dims()) return same;
  for (int64_t first = 0; first < expected.size(); first += row_length(expected)) {
    same += top(row_at(expected, first)) == top(row_at(actual, first));
  }
  return same;
}

}  // namespace onnx_opt
