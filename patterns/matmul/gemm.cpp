#include "ops/product.hpp"
#include "ops/quantization.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

Outcome fuse_gemm(const Node& add, Patch& patch) {
  const DType type = add.output()->dtype;
  if (type != DType::Float && type != DType::Float16 && type != DType::Double) return no_match();
  for (const Value* operand : add.inputs()) {
    const auto product = ops::product_of(private_producer(operand, Trait::PlainProduct, add));
    if (!product || product->addend || operand->rank() != 2) continue;
    const Value* addend = other_operand(add, operand);
    if (!broadcasts_to(*addend, *operand)) {
      return decline("broadcasts", "{} may widen the product", addend->name);
    }
    if (ops::is_dequantized(product->a) || ops::is_dequantized(product->b)) {
      return decline("quantized", "runtimes find a quantized product by its MatMul");
    }
    if (!provably_le(1, product->a->dim(product->transpose_a ? 0 : 1)) &&
        !patch.target().allows("empty-gemm")) {
      return decline("may-be-empty", "Gemm fails where it sums over nothing, and MatMul does not");
    }
    Attributes attributes = product->node->attributes;
    std::erase_if(attributes, [](const Attribute& attribute) {
      return attribute.name == "beta" || attribute.name.starts_with("transBatch");
    });
    return patch.replace(add.output(),
                         patch.add("Gemm", {product->a, product->b, addend}, attributes));
  }
  return no_match();
}

Outcome absorb_transposes(const Node& gemm, Patch& patch) {
  Inputs inputs = inputs_of(gemm);
  Attributes attributes = gemm.attributes;
  for (const size_t side : {0, 1}) {
    const Node* transpose = produced_by(inputs[side], "Transpose");
    if (!transpose || permutation_of(*transpose) != Ints{1, 0}) continue;
    const std::string flag = side == 0 ? "transA" : "transB";
    const int64_t flipped = gemm.int_attr(flag, 0) == 0 ? 1 : 0;
    attributes = with_attribute(std::move(attributes), {flag, flipped});
    inputs[side] = transpose->input(0);
  }
  if (inputs == inputs_of(gemm)) return no_match();
  return patch.replace(gemm.output(), patch.add("Gemm", inputs, std::move(attributes)));
}

}  // namespace

Rules gemm_rules() {
  const std::string summary =
      "Fuses a product of two matrices, Transposes before it and an Add after it into Gemm";
  return {{"gemm", summary, op("Add"), fuse_gemm, kRegroups},
          {"gemm", summary, op("Gemm"), absorb_transposes, kExact}};
}

}  // namespace onnx_opt
