// Operators that read sizes, or make a tensor from sizes.

#include <algorithm>
#include <cmath>

#include "ir/operands.hpp"
#include "shape/elements.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

void shape(Inference& in) {
  if (!in.has_shape(0)) {
    in.out().shape = in.unknown_shape(1);
    return;
  }
  const int64_t rank = in.rank(0);
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamped(in.node().int_attr("start", 0));
  const int64_t end = std::max(start, clamped(in.node().int_attr("end", rank)));
  in.out().shape = Dims{end - start};
  in.out().elements = Dims(in.shape(0).begin() + start, in.shape(0).begin() + end);
}

void size(Inference& in) {
  in.out().shape = Dims();
  if (in.has_shape(0)) in.out().elements = Dims{product(in.shape(0))};
}

void constant_of_shape(Inference& in) {
  const Tensor* fill = in.node().attribute<Tensor>("value");
  in.out().dtype = fill ? fill->dtype() : DType::Float;
  const Dims* sizes = in.elements(0);
  if (!sizes) {
    if (const auto rank = in.length(0)) in.out().shape = in.unknown_shape(*rank);
    return;
  }
  in.out().shape = *sizes;
  const auto count = product(*sizes).constant();
  const DType type = in.out().dtype;
  const bool is_tracked = type == DType::Int64 || type == DType::Int32 || type == DType::Bool;
  if (is_tracked && fill->size() == 1 && count >= 0 && *count <= kMaxElements) {
    in.out().elements = Dims(*count, fill->int_at(0));
  }
}

/// An operand of Range, which may be a whole number in floating point.
std::optional<Dim> whole_number(const Inference& in, size_t index) {
  if (auto number = in.scalar(index)) return number;
  const Value* value = in.node().input(index);
  if (const auto number = single_number(value)) {
    constexpr double kLargestExact = 1 << 24;
    const bool is_whole = std::abs(*number) <= kLargestExact && *number == std::floor(*number);
    return is_whole ? std::optional<Dim>(static_cast<int64_t>(*number)) : std::nullopt;
  }
  const Node* cast = produced_by(value, "Cast");
  const bool is_wide = in.dtype(index) == DType::Float || in.dtype(index) == DType::Double;
  if (!cast || !is_wide || !cast->input(0) || !cast->input(0)->elements) return std::nullopt;
  return cast->input(0)->elements->at(0);
}

void range(Inference& in) {
  const auto start = whole_number(in, 0);
  const auto limit = whole_number(in, 1);
  const auto delta = whole_number(in, 2);
  if (!start || !limit || !delta || !delta->is_constant() || *delta == 0) {
    in.out().shape = in.unknown_shape(1);
    return;
  }
  const int64_t sign = delta->offset() > 0 ? 1 : -1;
  const Dim count = ceil_div(max_of((*limit - *start) * sign, 0), *delta * sign);
  in.out().shape = {count};
  if (!count.is_constant() || count.offset() > kMaxElements) return;
  Dims& elements = in.out().elements.emplace();
  for (int64_t index = 0; index < count.offset(); ++index) {
    elements.push_back(*start + *delta * index);
  }
}

void one_hot(Inference& in) {
  const int64_t axis = axis_in(in.node().int_attr("axis", -1), in.rank(0) + 1);
  const auto depth = whole_number(in, 1);
  Dims& shape = in.out().shape.emplace(in.shape(0));
  shape.insert(shape.begin() + axis, depth ? *depth : in.unknown(axis));
}

void random(Inference& in) {
  const Ints sizes = in.node().ints_attr("shape");
  in.out() = {type_attribute(in.node(), "dtype", DType::Float), Dims(sizes.begin(), sizes.end())};
}

void multinomial(Inference& in) {
  in.out().dtype = type_attribute(in.node(), "dtype", DType::Int32);
  in.out().shape = {in.has_shape(0) ? in.dim(0, 0) : in.unknown(0),
                    in.node().int_attr("sample_size", 1)};
}

void window(Inference& in) {
  const auto length = in.scalar(0);
  in.out() = {type_attribute(in.node(), "output_datatype", DType::Float),
              Dims{length ? *length : in.unknown(0)}};
}

constexpr ShapeRule kRules[] = {
    {"Shape", shape, 0, has_type<DType::Int64>},
    {"Size", size, 0, has_type<DType::Int64>},
    {"ConstantOfShape", constant_of_shape, 0},
    {"Range", range, 0},
    {"OneHot", one_hot, 1, has_type_of<2>},
    {"RandomNormal", random, 0},
    {"RandomUniform", random, 0},
    {"Multinomial", multinomial, 0},
    {"BlackmanWindow", window, 0},
    {"HammingWindow", window, 0},
    {"HannWindow", window, 0},
};

}  // namespace

std::span<const ShapeRule> generator_shape_rules() { return kRules; }

}  // namespace onnx_opt
