#include "patterns/analysis/product.hpp"

#include <numeric>

#include "shape/view.hpp"

namespace onnx_opt {
namespace {

bool is_made_of_products(const Value* value, int& visits_left) {
  const Node* node = value ? value->producer() : nullptr;
  if (!node || --visits_left < 0) return false;
  if (node->is("MatMul|Einsum|com.microsoft.FusedMatMul")) return true;
  if (const std::optional<Scaling> scaling = scaling_of(*node))
    return is_made_of_products(scaling->x, visits_left);
  const bool moves =
      node->is(kLayoutOps) || node->is("Cast|Slice|Gather|GatherElements|Expand|Tile");
  return (moves || (node->is("Add") && is_made_of_products(node->input(1), visits_left))) &&
         is_made_of_products(node->input(0), visits_left);
}

}  // namespace

bool is_made_of_products(const Value& value) {
  constexpr int kMaxVisits = 32;
  int visits_left = kMaxVisits;
  return is_made_of_products(&value, visits_left);
}

std::optional<Product> product_of(const Node* node) {
  if (!node || !node->is("MatMul|Gemm|com.microsoft.FusedMatMul")) return std::nullopt;
  const Product product{.node = node,
                        .a = node->input(0),
                        .b = node->input(1),
                        .transpose_a = node->int_attr("transA", 0) != 0,
                        .transpose_b = node->int_attr("transB", 0) != 0,
                        .scale = node->float_attr("alpha", 1),
                        .addend = node->input(2)};
  const bool is_plain = node->int_attr("transBatchA", 0) == 0 &&
                        node->int_attr("transBatchB", 0) == 0 &&
                        (!product.addend || node->float_attr("beta", 1) == 1);
  const auto is_matrix = [](const Value* value) { return value && value->rank() >= 2; };
  if (!is_plain || !is_matrix(product.a) || !is_matrix(product.b) || !is_matrix(node->output()))
    return std::nullopt;
  return product;
}

Ints swap_last_two(int64_t rank) {
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[rank - 2], permutation[rank - 1]);
  return permutation;
}

bool is_row_vector(const Value& bias, const Dim& width) {
  return bias.rank() >= 1 && bias.dim(-1) == width && product(*bias.shape) == width;
}

}  // namespace onnx_opt
