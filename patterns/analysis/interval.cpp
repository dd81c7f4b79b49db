#include "patterns/analysis/interval.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

constexpr int kMaxDepth = 24;
constexpr int64_t kMaxScannedElements = 1 << 22;

Interval whole_type(DType type) {
  if (type == DType::Bool) return {0, 1};
  if (!is_integer(type)) return {};
  const double limit = std::ldexp(1, bit_width(type));
  return {is_signed(type) ? -limit : 0, limit};
}

Interval hull(std::span<const double> numbers) {
  const auto is_nan = [](double number) { return std::isnan(number); };
  if (numbers.empty() || std::ranges::any_of(numbers, is_nan)) return {};
  const auto [low, high] = std::ranges::minmax(numbers);
  return {low, high};
}

Interval either(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval of_tensor(const Tensor& tensor) {
  const bool is_worth_scanning = tensor.dtype() != DType::Bool || tensor.size() == 1;
  if (!is_plain_number(tensor.dtype()) || tensor.size() > kMaxScannedElements || !is_worth_scanning)
    return whole_type(tensor.dtype());
  return hull(tensor.to_doubles());
}

class Bounder {
 public:
  Interval of(const Value* value) {
    if (!value) return {};
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    Interval result = whole_type(value->dtype);
    if (value->constant) {
      result = of_tensor(value->constant);
    } else if (value->producer() && depth_ < kMaxDepth) {
      ++depth_;
      if (const std::optional<Interval> computed = of_result(*value->producer()))
        result = *computed;
      --depth_;
    }
    return known_[value] = result;
  }

 private:
  std::optional<Interval> of_result(const Node& node) {
    if (has_trait(node, Trait::MovesData)) return of(node.input(0));
    if (node.is("ConstantOfShape")) {
      const auto* fill = node.attribute<Tensor>("value");
      return fill ? of_tensor(*fill) : Interval{0, 0};
    }
    if (node.is("Trilu")) return either(of(node.input(0)), {0, 0});
    if (node.is("Where")) return either(of(node.input(1)), of(node.input(2)));
    if (node.is("ScatterND") && node.string_attr("reduction", "none") == "none")
      return either(of(node.input(0)), of(node.input(2)));
    if (node.is("Concat") || has_trait(node, Trait::Extremum)) {
      Interval all = of(node.input(0));
      for (const Value* input : node.inputs()) all = either(all, of(input));
      return all;
    }
    if (node.is("Sigmoid")) return Interval{0, 1};
    return is_float(node.output()->dtype) ? of_arithmetic(node) : std::nullopt;
  }

  std::optional<Interval> of_arithmetic(const Node& node) {
    // The other operators of this trait were dealt with, or give no float.
    if (!has_trait(node, Trait::WholeArithmetic) || !is_plain_number(node.output()->dtype))
      return std::nullopt;
    const Interval a = of(node.input(0)), b = of(node.input(1));
    std::array<double, 4> ends{a.low, a.high, a.low, a.high};
    for (size_t i = 0; i < ends.size(); ++i) {
      const double other = i < 2 ? b.low : b.high;
      if (node.is("Neg")) ends[i] = -ends[i];
      if (node.is("Add")) ends[i] += other;
      if (node.is("Sub")) ends[i] -= other;
      if (node.is("Mul")) ends[i] *= other;
      ends[i] = rounded_to(node.output()->dtype, ends[i]);
    }
    return hull(ends);
  }

  std::unordered_map<const Value*, Interval> known_;
  int depth_ = 0;
};

}  // namespace

Interval interval_of(const Value& value) { return Bounder().of(&value); }

double rounded_to(DType type, double number) { return Tensor::scalar(type, number).double_at(0); }

}  // namespace onnx_opt
