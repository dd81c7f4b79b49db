#include "diff/content.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace onnx_opt {
namespace {

constexpr int64_t kSamples = 24;
constexpr int64_t kLargestSorted = 1 << 20;

/// Steps of about 3%, going round the alphabet.
char letter_for(double number) {
  if (std::abs(number) < 1e-20) return 'A';
  const int64_t step = std::llround(std::log(std::abs(number)) * 32) + (number < 0 ? 14 : 1);
  return static_cast<char>('A' + (step % 26 + 26) % 26);
}

/// The sorted elements; for a large tensor, a summary of them.
Tensor without_order(const Tensor& tensor) {
  std::vector<double> numbers;
  if (tensor.size() > kLargestSorted) {
    const ContentSummary summary = summarize(tensor);
    numbers = {summary.root_mean_square, summary.mean_magnitude, summary.lowest, summary.highest};
  } else {
    numbers = tensor.to_doubles();
    const auto nans = std::ranges::partition(numbers, [](double x) { return !std::isnan(x); });
    std::sort(numbers.begin(), nans.begin());
  }
  return Tensor::from_doubles(DType::Double, {std::ssize(numbers)}, numbers);
}

}  // namespace

double ContentSummary::scale() const { return std::max(std::abs(lowest), std::abs(highest)); }

bool ContentSummary::resembles(const ContentSummary& other, const Tolerance& tolerance) const {
  const double allowed = tolerance.absolute + tolerance.relative * scale();
  return std::abs(root_mean_square - other.root_mean_square) <= allowed &&
         std::abs(mean_magnitude - other.mean_magnitude) <= allowed &&
         std::abs(lowest - other.lowest) <= allowed &&
         std::abs(highest - other.highest) <= allowed && extraordinary == other.extraordinary;
}

std::string ContentSummary::fingerprint() const {
  return {letter_for(root_mean_square), letter_for(mean_magnitude + extraordinary),
          letter_for(lowest), letter_for(highest)};
}

ContentSummary summarize(const Tensor& tensor) {
  if (!tensor || tensor.size() == 0) return {};
  if (!is_readable(tensor.dtype())) {
    const auto hash = static_cast<double>(tensor.reshaped({tensor.size()}).hash() % 65521);
    return {hash, std::sqrt(hash), -std::cbrt(hash), hash * hash};
  }
  double squares = 0;
  double magnitudes = 0;
  double lowest = std::numeric_limits<double>::max();
  double highest = std::numeric_limits<double>::lowest();
  int64_t ordinary = 0;
  for_each_block(tensor, [&](int64_t, std::span<const double> block) {
    for (const double number : block) {
      if (!is_ordinary(number)) continue;
      squares += number * number;
      magnitudes += std::abs(number);
      lowest = std::min(lowest, number);
      highest = std::max(highest, number);
      ++ordinary;
    }
  });
  if (ordinary == 0) return {.extraordinary = 1};
  const auto count = static_cast<double>(ordinary);
  return {std::sqrt(squares / count), magnitudes / count, lowest, highest,
          1 - count / static_cast<double>(tensor.size())};
}

bool samples_agree(const Tensor& a, const Tensor& b, double allowed_error) {
  if (!is_readable(a.dtype()) || !is_readable(b.dtype())) return true;
  for (int64_t sample = 0; sample < std::min(kSamples, a.size()); ++sample) {
    const int64_t index = sample * 1'000'003 % a.size();
    const double expected = a.double_at(index);
    if (is_ordinary(expected) && !(std::abs(expected - b.double_at(index)) <= allowed_error)) {
      return false;
    }
  }
  return true;
}

Comparison compare_unordered(const Tensor& expected, const Tensor& actual,
                             const Tolerance& tolerance) {
  return compare_elements(without_order(expected), without_order(actual), tolerance);
}

}  // namespace onnx_opt
