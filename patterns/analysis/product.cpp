#include "patterns/analysis/product.hpp"

#include <numeric>

#include "shape/view.hpp"

namespace onnx_opt {
namespace {

bool is_made_of_products(const Value* value, int& visits_left) {
  const Node* node = value ? value->producer() : nullptr;
  if (!node || --visits_left < 0) return false;
  if (has_trait(*node, Trait::Product) && !has_trait(*node, Trait::ReadsQuantized) &&
      !node->op.ends_with("Gemm"))
    return true;
  if (const std::optional<Scaling> scaling = scaling_of(*node))
    return is_made_of_products(scaling->x, visits_left);
  const bool moves = has_trait(*node, Trait::MovesData | Trait::Casts);
  return (moves || (node->is("Add") && is_made_of_products(node->input(1), visits_left))) &&
         is_made_of_products(node->input(0), visits_left);
}

}  // namespace

bool is_made_of_products(const Value& value) {
  constexpr int kMaxVisits = 32;
  int visits_left = kMaxVisits;
  return is_made_of_products(&value, visits_left);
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
