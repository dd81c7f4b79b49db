#include <cmath>

#include "ops/quantization.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/product.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kFused = "com.microsoft.FusedMatMul";
constexpr std::string_view kProducts = "MatMul|com.microsoft.FusedMatMul";

/// Takes a Transpose of the last two axes, or a scale, off an operand. Says whether there was one.
bool absorb(Patch& patch, const Value*& operand, bool& transposed, double& scale) {
  const Node* transpose = produced_by(operand, "Transpose");
  // The runtime transposes a weight once, on loading, and is then faster than with the attribute.
  if (transpose && !transpose->input(0)->constant &&
      permutation_of(*transpose) == swap_last_two(operand->rank())) {
    operand = transpose->input(0);
    transposed = !transposed;
    return true;
  }
  const LayoutPath path = private_layout_before(operand, patch.root());
  const Node* node = private_producer(path.source, Trait::Scales, *path.first_reader);
  const auto scaling = node ? scaling_of(*node) : std::nullopt;
  if (!scaling) return false;
  operand = emit_along(patch, path.steps, scaling->x);
  scale *= scaling->factor;
  return true;
}

std::optional<Outcome> objection(const ops::Product& product, const Patch& patch) {
  if (ops::is_dequantized(product.b))
    return decline("quantized", "runtimes find a quantized product by its MatMul");
  if (!std::isnormal(static_cast<float>(product.scale)))
    return decline("scale-out-of-range", "the scale {} does not fit a float", product.scale);
  const bool has_terms = provably_le(1, product.a->dim(product.transpose_a ? -2 : -1)) ||
                         provably_le(1, product.b->dim(product.transpose_b ? -1 : -2));
  if (!has_terms && !patch.target().allows("empty-fused-product"))
    return decline("may-be-empty", "FusedMatMul gives no zeros where it sums over nothing");
  return std::nullopt;
}

const Value* emit_fused(Patch& patch, const ops::Product& product) {
  Attributes attributes;
  const auto alpha = static_cast<float>(product.scale);
  if (alpha != 1) attributes.push_back({"alpha", alpha});
  if (product.transpose_a) attributes.push_back({"transA", int64_t{1}});
  if (product.transpose_b) attributes.push_back({"transB", int64_t{1}});
  const std::string_view op = attributes.empty() ? "MatMul" : kFused;
  return patch.add(op, {product.a, product.b}, std::move(attributes));
}

Outcome fuse_operands(const Match& m, Patch& patch) {
  std::optional<ops::Product> product = ops::product_of(&m.root());
  if (!patch.target().has(kFused) || !product) return no_match();
  const double old_scale = product->scale;
  const bool took_a = absorb(patch, product->a, product->transpose_a, product->scale);
  const bool took_b = absorb(patch, product->b, product->transpose_b, product->scale);
  if (!took_a && !took_b) return no_match();
  if (scales_exactly(product->scale / old_scale)) patch.keeps_bits();
  if (!product->a->shape || !product->b->shape) return no_match();
  if (const auto outcome = objection(*product, patch)) return *outcome;
  return patch.replace(m.root().output(), emit_fused(patch, *product));
}

Outcome fuse_result(const Match& m, Patch& patch) {
  const std::optional<Scaling> scaling = scaling_of(m.root());
  if (!patch.target().has(kFused) || !scaling) return no_match();
  const LayoutPath path = private_layout_before(scaling->x, m.root());
  const Value* result = path.source;
  std::optional<ops::Product> product = ops::product_of(produced_by(result, kProducts));
  if (!product) return no_match();
  if (!private_producer(result, kProducts, *path.first_reader))
    return decline("shared", "the unscaled '{}' has other readers", result->name);
  if (scales_exactly(scaling->factor)) patch.keeps_bits();
  product->scale *= scaling->factor;
  if (const auto outcome = objection(*product, patch)) return *outcome;
  return patch.replace(m.root().output(),
                       emit_along(patch, path.steps, emit_fused(patch, *product)));
}

/// ONNX Runtime crashes as it loads a float16 graph input that is transposed and then multiplied.
/// Sequence-first attention comes to that, and may as well transpose the product.
Outcome transpose_last(const Node& product, Patch& patch) {
  const Node* transpose = produced_by(product.input(0), "Transpose");
  const Value* x = transpose ? transpose->input(0) : nullptr;
  if (!x || !x->is_input() || x->dtype != DType::Float16 || product.input(1)->rank() != 2)
    return no_match();
  const std::optional<Ints> permutation = permutation_of(*transpose);
  if (!permutation || permutation->empty() || permutation->back() != x->rank() - 1)
    return no_match();
  const Value* rows = patch.add("MatMul", {x, product.input(1)});
  return patch.replace(product.output(), emit_transpose(patch, rows, *permutation));
}

}  // namespace

Rules fused_matmul_rules() {
  const std::string name = "fused-matmul";
  const std::string summary =
      "Takes a scalar Mul or Div, and Transposes of the last two axes, into a FusedMatMul";
  return {{name, summary, op(kProducts), fuse_operands, kRegroups, kFusion},
          {name, summary, op("Mul|Div"), fuse_result, kRegroups, kFusion},
          {"transpose-last",
           "Multiplies a float16 input before it is transposed, which ONNX Runtime needs",
           op("MatMul"), transpose_last, kExact}};
}

}  // namespace onnx_opt
