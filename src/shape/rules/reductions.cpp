// Reductions and matrix products.

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "ops/product.hpp"
#include "ops/reduction.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

std::optional<Dims> reduced_elements(const std::string& op, const Dims& elements) {
  using Combine = Dim (*)(const Dim&, const Dim&);
  Combine combine = nullptr;
  if (op == "ReduceProd") combine = operator*;
  if (op == "ReduceSum") combine = operator+;
  if (op == "ReduceMin") combine = min_of;
  if (op == "ReduceMax") combine = max_of;
  if (!combine || elements.empty()) return std::nullopt;
  Dim result = elements[0];
  for (const Dim& element : std::span(elements).subspan(1)) result = combine(result, element);
  return Dims{result};
}

void reduce(Inference& in) {
  const auto reduction = ops::reduction_of(in.node());
  if (!reduction) {
    if (in.node().int_attr("keepdims", 1) != 0) in.out().shape = in.unknown_shape(in.rank(0));
    return;
  }
  Dims& shape = in.out().shape.emplace();
  for (int64_t axis = 0; axis < in.rank(0); ++axis) {
    const bool is_reduced = reduction->reduces(axis);
    if (!is_reduced || reduction->keeps_dims) shape.push_back(is_reduced ? 1 : in.dim(0, axis));
  }
  if (in.elements(0) && product(shape) == 1) {
    in.out().elements = reduced_elements(in.node().op, *in.elements(0));
  }
}

Dims product_shape(const Inference& in, Dims a, Dims b) {
  if (a.empty() || b.empty()) fail("'{}' multiplies a scalar", in.node().label());
  const bool has_rows = a.size() > 1;
  const bool has_columns = b.size() > 1;
  if (!has_rows) a.insert(a.begin(), 1);
  if (!has_columns) b.emplace_back(1);
  in.equal(a.back(), b[b.size() - 2]);
  Dims shape = in.broadcast(std::span(a).first(a.size() - 2), std::span(b).first(b.size() - 2));
  if (has_rows) shape.push_back(a[a.size() - 2]);
  if (has_columns) shape.push_back(b.back());
  return shape;
}

void matmul(Inference& in) {
  const ops::Product product = ops::read_product(in.node());
  const auto a = product.a ? product.a->shape : std::nullopt;
  const auto b = product.b ? product.b->shape : std::nullopt;
  if (a && b) {
    in.out().shape = product_shape(in, product.seen_a(*a), product.seen_b(*b));
    if (product.addend) in.check_parameter(2, *in.out().shape);
  } else if (in.node().op.ends_with("Gemm")) {
    in.out().shape = {a ? product.seen_a(*a).at(0) : in.unknown(0),
                      b ? product.seen_b(*b).at(1) : in.unknown(1)};
  }
}

void matmul_n_bits(Inference& in) {
  if (in.rank(0) == 0) return;
  in.out().shape.emplace(in.shape(0)).back() = in.node().int_attr("N", -1);
}

/// The sizes that the labels of an Einsum stand for. '.' is the ellipsis.
class EinsumLabels {
 public:
  explicit EinsumLabels(const Inference& in) : in_(in) {}

  void bind(std::string_view labels, std::span<const Dim> shape) {
    const size_t named = labels.size() - std::ranges::count(labels, '.');
    if (named > shape.size()) fail("'{}' has too many labels", in_.node().label());
    for (const char label : labels) {
      const size_t width = label == '.' ? shape.size() - named : 1;
      if (width > shape.size()) fail("'{}' has two ellipses", in_.node().label());
      Entry& entry = entries_[label];
      entry.sizes = in_.broadcast(entry.sizes, shape.first(width));
      ++entry.uses;
      shape = shape.subspan(width);
    }
  }

  /// The ellipsis and the labels that occur once, in ASCII order.
  std::string implicit_result() const {
    std::string labels;
    for (const auto& [label, entry] : entries_) {
      if (label == '.' || entry.uses == 1) labels += label;
    }
    return labels;
  }

  Dims shape_of(std::string_view labels) const {
    Dims shape;
    for (const char label : labels) {
      if (label == '.' && !entries_.contains(label)) continue;
      const Dims& sizes = entries_.at(label).sizes;
      shape.insert(shape.end(), sizes.begin(), sizes.end());
    }
    return shape;
  }

 private:
  struct Entry {
    Dims sizes;
    int uses = 0;
  };

  const Inference& in_;
  std::map<char, Entry> entries_;
};

void einsum(Inference& in) {
  std::string equation;
  for (const char c : in.node().string_attr("equation", "")) {
    if (c != ' ' && !(c == '.' && equation.ends_with('.'))) equation += c;
  }
  const size_t arrow = equation.find("->");
  std::string_view operands = std::string_view(equation).substr(0, arrow);
  EinsumLabels labels(in);
  for (size_t index = 0; index < in.node().inputs().size(); ++index) {
    const size_t end = std::min(operands.find(','), operands.size());
    labels.bind(operands.substr(0, end), in.shape(index));
    operands.remove_prefix(std::min(end + 1, operands.size()));
  }
  in.out().shape = labels.shape_of(arrow == std::string::npos ? labels.implicit_result()
                                                              : equation.substr(arrow + 2));
}

void determinant(Inference& in) {
  if (in.rank(0) >= 2) in.out().shape.emplace(in.shape(0).begin(), in.shape(0).end() - 2);
}

constexpr ShapeRule kRules[] = {
    {Trait::Reduces | Trait::PoolsGlobally, reduce},
    {Trait::FindsExtremum, reduce, 1, has_type<DType::Int64>},
    {Trait::Product, matmul, 0},
    {"MatMulInteger", matmul, 0, has_type<DType::Int32>},
    {"com.microsoft.MatMulIntegerToFloat", matmul, 0, has_type_of<2>},
    {"QLinearMatMul", matmul, 0, has_type_of<7>},
    {"com.microsoft.MatMulNBits", matmul_n_bits},
    {"Einsum", einsum, ShapeRule::kEveryInput},
    {"Det", determinant},
};

}  // namespace

std::span<const ShapeRule> reduction_shape_rules() { return kRules; }

}  // namespace onnx_opt
