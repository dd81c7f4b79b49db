#include "ops/product.hpp"

#include <algorithm>

#include "ops/traits.hpp"

namespace onnx_opt::ops {
namespace {

Dims as_seen(Dims shape, bool rotates, bool transposes) {
  if (shape.size() < 2) return shape;
  if (rotates) std::rotate(shape.begin(), shape.begin() + 1, shape.end() - 1);
  if (transposes) std::swap(shape[shape.size() - 2], shape.back());
  return shape;
}

}  // namespace

Dims Product::seen_a(Dims shape) const { return as_seen(std::move(shape), rotate_a, transpose_a); }

Dims Product::seen_b(Dims shape) const { return as_seen(std::move(shape), rotate_b, transpose_b); }

Product read_product(const Node& node) {
  if (has_trait(node, Trait::ReadsQuantized))
    return {&node, node.input(0), node.input(node.is("QLinearMatMul") ? 3 : 1)};
  return {.node = &node,
          .a = node.input(0),
          .b = node.input(1),
          .transpose_a = node.int_attr("transA", 0) != 0,
          .transpose_b = node.int_attr("transB", 0) != 0,
          .scale = node.float_attr("alpha", 1),
          .addend = node.input(2),
          .addend_scale = node.input(2) ? node.float_attr("beta", 1) : 1,
          .rotate_a = node.int_attr("transBatchA", 0) != 0,
          .rotate_b = node.int_attr("transBatchB", 0) != 0};
}

std::optional<Product> product_of(const Node* node) {
  if (!node || !has_trait(*node, Trait::PlainProduct)) return std::nullopt;
  const Product product = read_product(*node);
  const auto is_matrix = [](const Value* value) { return value && value->rank() >= 2; };
  if (product.rotate_a || product.rotate_b || product.addend_scale != 1 || !is_matrix(product.a) ||
      !is_matrix(product.b) || !is_matrix(node->output()))
    return std::nullopt;
  return product;
}

}  // namespace onnx_opt::ops
