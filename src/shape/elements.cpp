#include "shape/elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

/// Adds one axis to a row-major list of offsets.
Ints with_axis(const Ints& offsets, const Ints& positions, int64_t stride) {
  Ints longer;
  for (const int64_t offset : offsets) {
    for (const int64_t position : positions) longer.push_back(offset + position * stride);
  }
  return longer;
}

int64_t stride_of(const Value& value, size_t axis) {
  return product(std::span(*value.shape).subspan(axis + 1)).offset();
}

Dims elements_at(const Value& value, const Ints& offsets) {
  Dims elements;
  for (const int64_t offset : offsets) elements.push_back(value.elements.value().at(offset));
  return elements;
}

Ints all_positions(int64_t size) {
  Ints positions(size);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

bool is_small(const Dims& shape) {
  const auto is_short = [](const Dim& dim) {
    return dim.is_constant() && dim.offset() >= 0 && dim.offset() <= kMaxElements;
  };
  Dim count = 1;
  for (const Dim& dim : shape) count = count * max_of(dim, 1);
  return std::ranges::all_of(shape, is_short) && is_short(count);
}

struct Fraction {
  Dim numerator;
  int64_t denominator = 1;

  /// Whether floating point holds it without rounding.
  bool is_exact() const { return std::has_single_bit(static_cast<uint64_t>(denominator)); }
};

constexpr int kMaxFloatSteps = 8;
constexpr int64_t kMaxDenominator = 1 << 12;

std::optional<Fraction> combine(const Node& node, const Fraction& a, const Fraction& b) {
  const int64_t denominator = a.denominator * b.denominator;
  if (node.op == "Mul") return Fraction{a.numerator * b.numerator, denominator};
  const Dim left = a.numerator * b.denominator;
  const Dim right = b.numerator * a.denominator;
  if (node.op == "Add") return Fraction{left + right, denominator};
  if (node.op == "Sub") return Fraction{left - right, denominator};
  if (!right.is_constant() || right.offset() <= 0) return std::nullopt;
  return Fraction{left, right.offset()};
}

/// Element `index` of `value`, which has that many elements or only one.
std::optional<Fraction> fraction_at(const Value* value, size_t index, int steps) {
  if (!value || !value->shape || value->rank() > 1 || steps > kMaxFloatSteps) return std::nullopt;
  if (product(*value->shape) == 1) index = 0;
  if (value->elements) return Fraction{value->elements->at(index)};
  if (value->dtype != DType::Float && value->dtype != DType::Double) return std::nullopt;
  if (value->constant) {
    const auto number = as_dyadic(value->constant.double_at(index));
    if (!number) return std::nullopt;
    return Fraction{number->numerator, number->denominator};
  }
  const Node* node = value->producer();
  if (!node) return std::nullopt;
  const bool is_arithmetic = has_trait(*node, Trait::Adds | Trait::Scales);
  const bool keeps = has_trait(*node, Trait::Reshapes) || node->is("Cast|Identity");
  if (!is_arithmetic && !keeps && !node->is("Floor|Ceil")) return std::nullopt;
  auto a = fraction_at(node->input(0), index, steps + 1);
  if (!a) return std::nullopt;
  // A rounded quotient is never rounded onto or past a whole number, but cannot be computed with.
  if (node->op == "Floor") return Fraction{floor_div(a->numerator, a->denominator)};
  if (node->op == "Ceil") return Fraction{ceil_div(a->numerator, a->denominator)};
  if (keeps) return a;
  const auto b = fraction_at(node->input(1), index, steps + 1);
  if (!b || !a->is_exact() || !b->is_exact()) return std::nullopt;
  auto result = combine(*node, *a, *b);
  return result && result->denominator <= kMaxDenominator ? result : std::nullopt;
}

}  // namespace

std::optional<Selection> select_all(const Value& value) {
  if (!value.elements || !value.shape || !is_small(*value.shape)) return std::nullopt;
  Selection selection;
  for (const Dim& dim : *value.shape) selection.push_back(all_positions(dim.offset()));
  return selection;
}

Dims take_elements(const Value& value, const Selection& selection) {
  Ints offsets{0};
  for (size_t axis = 0; axis < selection.size(); ++axis) {
    offsets = with_axis(offsets, selection[axis], stride_of(value, axis));
  }
  return elements_at(value, offsets);
}

std::optional<Dims> broadcast_elements(const Value& value, const Dims& shape) {
  if (!value.elements || !value.shape || !is_small(shape)) return std::nullopt;
  Ints offsets{0};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t own = axis - (std::ssize(shape) - value.rank());
    const int64_t stride = own < 0 || value.dim(own) == 1 ? 0 : stride_of(value, own);
    offsets = with_axis(offsets, all_positions(shape[axis].offset()), stride);
  }
  return elements_at(value, offsets);
}

Dims transpose_elements(const Value& value, const Ints& permutation) {
  if (value.elements.value().empty()) return {};
  Ints offsets{0};
  for (const int64_t axis : permutation) {
    offsets = with_axis(offsets, all_positions(value.dim(axis).offset()), stride_of(value, axis));
  }
  return elements_at(value, offsets);
}

std::optional<Dims> truncated_elements(const Value& value) {
  if (!value.shape || !is_small(*value.shape)) return std::nullopt;
  Dims elements;
  for (int64_t index = 0; index < product(*value.shape).offset(); ++index) {
    const auto fraction = fraction_at(&value, index, 0);
    // Arithmetic on constants alone is for the executor, which rounds as the runtime does.
    if (!fraction || (fraction->numerator.is_constant() && !value.constant)) return std::nullopt;
    if (fraction->denominator != 1 && !provably_le(0, fraction->numerator)) return std::nullopt;
    elements.push_back(floor_div(fraction->numerator, fraction->denominator));
  }
  return elements;
}

std::optional<Dyadic> as_dyadic(double number) {
  constexpr double kMaxNumerator = 1024;
  for (int64_t denominator = 1; denominator <= 256; denominator *= 2) {
    const double numerator = number * static_cast<double>(denominator);
    if (!(std::abs(numerator) <= kMaxNumerator)) break;
    if (numerator == std::floor(numerator)) {
      return Dyadic{static_cast<int64_t>(numerator), denominator};
    }
  }
  return std::nullopt;
}

}  // namespace onnx_opt
