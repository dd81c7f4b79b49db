// ONNX Runtime's quantized operators, whose operands lie between their scales and zero points.

#include <algorithm>

#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

template <size_t... Operands>
void broadcasting(Inference& in) {
  if (!(in.has_shape(Operands) && ...)) return;
  Dims shape;
  ((shape = in.broadcast(shape, in.shape(Operands))), ...);
  in.out().shape = std::move(shape);
}

void gemm_type(Inference& in) { in.out().dtype = in.has_input(8) ? in.dtype(8) : DType::Float; }

void gemm(Inference& in) {
  const bool transposes_a = in.node().int_attr("transA", 0) != 0;
  const bool transposes_b = in.node().int_attr("transB", 0) != 0;
  if (!in.has_shape(3)) return;
  in.equal(in.dim(0, transposes_a ? 0 : 1), in.dim(3, transposes_b ? 1 : 0));
  in.out().shape = {in.dim(0, transposes_a ? 1 : 0), in.dim(3, transposes_b ? 0 : 1)};
}

void matmul_by_blocks(Inference& in) {
  if (in.rank(0) == 0) return;
  const bool is_transposed = in.node().int_attr("transB", 1) != 0;
  in.equal(in.dim(0, -1), in.node().int_attr(is_transposed ? "K" : "N", -1));
  in.out().shape.emplace(in.shape(0)).back() = in.node().int_attr(is_transposed ? "N" : "K", -1);
}

void global_pool(Inference& in) {
  if (in.rank(0) < 2) return;
  const int64_t first = in.node().int_attr("channels_last", 0) != 0 ? 1 : 2;
  std::fill_n(in.out().shape.emplace(in.shape(0)).begin() + first, in.rank(0) - 2, 1);
}

void concat(Inference& in) {
  Dims shape = in.shape(2);
  const int64_t axis = axis_in(in.node().int_attr("axis", 0), in.rank(2));
  for (size_t part = 5; part < in.node().inputs().size(); part += 3) {
    if (!in.has_shape(part)) return;
    for (int64_t i = 0; i < in.rank(2); ++i) {
      shape[i] = i == axis ? shape[i] + in.dim(part, i) : in.equal(shape[i], in.dim(part, i));
    }
  }
  in.out().shape = std::move(shape);
}

void gather_from_blocks(Inference& in) {
  const int64_t axis = axis_in(in.node().int_attr("gather_axis", 0), in.rank(0));
  const int64_t bits = std::max<int64_t>(in.node().int_attr("bits", 4), 1);
  Dims& shape = in.out().shape.emplace(in.shape(0));
  if (in.dtype(0) == DType::UInt8) shape.back() = shape.back() * (8 / bits);
  shape.insert(shape.erase(shape.begin() + axis), in.shape(1).begin(), in.shape(1).end());
}

constexpr ShapeRule kRules[] = {
    {"com.microsoft.QLinearAdd", broadcasting<0, 3>},
    {"com.microsoft.QLinearMul", broadcasting<0, 3>},
    {"com.microsoft.QLinearWhere", broadcasting<0, 1, 4>, 1, has_type_of<1>},
    {"com.microsoft.QLinearLeakyRelu", same_shape},
    {"com.microsoft.QLinearSigmoid", same_shape},
    {"com.microsoft.QLinearSoftmax", same_shape},
    {"com.microsoft.QLinearGlobalAveragePool", global_pool},
    {"com.microsoft.QLinearConcat", concat, 3, has_type_of<2>},
    {"com.microsoft.QGemm", gemm, 1, gemm_type},
    {"com.microsoft.MatMulBnb4", matmul_by_blocks},
    {"com.microsoft.GatherBlockQuantized", gather_from_blocks, 2, has_type_of<2>},
};

}  // namespace

std::span<const ShapeRule> quantized_shape_rules() { return kRules; }

}  // namespace onnx_opt
