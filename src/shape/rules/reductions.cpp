// Reductions and matrix products.

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "ir/operands.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

Dims reduced_shape(const Inference& in, const Ints& axes) {
  std::vector<bool> reduced(in.rank(0), axes.empty());
  for (const int64_t axis : axes) reduced[axis_in(axis, in.rank(0))] = true;
  const bool keeps_dims = in.node().int_attr("keepdims", 1) != 0;
  Dims shape;
  for (int64_t axis = 0; axis < in.rank(0); ++axis) {
    if (!reduced[axis] || keeps_dims) shape.push_back(reduced[axis] ? 1 : in.dim(0, axis));
  }
  return shape;
}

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
  const auto axes = ints_operand(in.node(), "axes", 1);
  if (!axes) {
    if (in.node().int_attr("keepdims", 1) != 0) in.out().shape = in.unknown_shape(in.rank(0));
    return;
  }
  if (axes->empty() && in.node().int_attr("noop_with_empty_axes", 0) != 0) return same_shape(in);
  in.out().shape = reduced_shape(in, *axes);
  if (in.elements(0) && product(*in.out().shape) == 1) {
    in.out().elements = reduced_elements(in.node().op, *in.elements(0));
  }
}

void arg_reduce(Inference& in) {
  in.out().shape = reduced_shape(in, {in.node().int_attr("axis", 0)});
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

void matmul(Inference& in) { in.out().shape = product_shape(in, in.shape(0), in.shape(1)); }

void quantized_matmul(Inference& in) {
  if (in.has_shape(3)) in.out().shape = product_shape(in, in.shape(0), in.shape(3));
}

/// Operand `index` as Gemm and FusedMatMul see it after their own transposes.
Dims transposed_operand(const Inference& in, size_t index) {
  Dims shape = in.shape(index);
  if (shape.size() < 2) return shape;
  if (in.node().int_attr(index == 0 ? "transBatchA" : "transBatchB", 0) != 0) {
    std::rotate(shape.begin(), shape.begin() + 1, shape.end() - 1);
  }
  if (in.node().int_attr(index == 0 ? "transA" : "transB", 0) != 0) {
    std::swap(shape[shape.size() - 2], shape.back());
  }
  return shape;
}

void transposing_matmul(Inference& in) {
  in.out().shape = product_shape(in, transposed_operand(in, 0), transposed_operand(in, 1));
}

void gemm(Inference& in) {
  if (in.has_shape(0) && in.has_shape(1)) return transposing_matmul(in);
  in.out().shape = {in.has_shape(0) ? transposed_operand(in, 0).at(0) : in.unknown(0),
                    in.has_shape(1) ? transposed_operand(in, 1).at(1) : in.unknown(1)};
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
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare",
     reduce},
    {"ArgMax ArgMin", arg_reduce, 1, has_type<DType::Int64>},
    {"MatMul com.microsoft.DynamicQuantizeMatMul", matmul, 2},
    {"MatMulInteger", matmul, 2, has_type<DType::Int32>},
    {"com.microsoft.MatMulIntegerToFloat", matmul, 2, has_type_of<2>},
    {"QLinearMatMul", quantized_matmul, 1, has_type_of<7>},
    {"com.microsoft.MatMulNBits", matmul_n_bits},
    {"com.microsoft.FusedMatMul", transposing_matmul, 2},
    {"Gemm com.microsoft.FusedGemm", gemm, 0},
    {"Einsum", einsum, ShapeRule::kEveryInput},
    {"Det", determinant},
};

}  // namespace

std::span<const ShapeRule> reduction_shape_rules() { return kRules; }

}  // namespace onnx_opt
