// Exporters flatten the leading axes of a product's operands and restore them afterwards, although
// MatMul takes any number of them.

#include <algorithm>

#include "ops/traits.hpp"
#include "patterns/analysis/product.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

/// All but the last `kept` sizes of `leading`, followed by the last `kept` of `trailing`.
Dims with_leading_axes(const Value& leading, const Value& trailing, int64_t kept) {
  Dims dims(leading.shape->begin(), leading.shape->end() - kept);
  dims.insert(dims.end(), trailing.shape->end() - kept, trailing.shape->end());
  return dims;
}

/// Whether `value` has at least `kept` axes, and its last `kept` are those of `other`.
bool ends_like(const Value& value, const Value& other, int64_t kept) {
  return value.rank() >= kept &&
         std::equal(value.shape->end() - kept, value.shape->end(), other.shape->end() - kept);
}

const Value* before_reshape(const Value* value) {
  const Node* reshape = produced_by(value, Trait::Reshapes);
  return reshape && reshape->input(0)->shape ? reshape->input(0) : value;
}

Outcome unflatten_rows(const Product& product, const Value& result, const Value* bias,
                       Patch& patch) {
  const Value& x = *before_reshape(product.a);
  const Value& flat = *product.node->output();
  if (&x == product.a || product.b->rank() != 2 || !result.shape) return no_match();
  if (product.transpose_a || product.scale != 1 || (product.transpose_b && !product.b->constant))
    return decline("not-plain", "'{}' scales or transposes at run time", product.node->label());
  if (bias && !is_row_vector(*bias, flat.dim(-1)))
    return decline("bias-per-row", "'{}' is not the same for every row", bias->name);

  // The leading axes come from whichever side leaves the rows whole.
  const bool from_input = x.rank() >= 2 && ends_like(x, *product.a, 1);
  if (!from_input && (result.rank() < 2 || !ends_like(result, flat, 1)))
    return decline("rows-regrouped", "both Reshapes change the length of the rows");
  const Value* rows =
      emit_regrouped(patch, &x, with_leading_axes(from_input ? x : result, *product.a, 1));
  if (rows->shape == product.a->shape) return no_match();

  const Value* weight = product.transpose_b ? emit_transpose(patch, product.b, {1, 0}) : product.b;
  const Value* y = patch.add("MatMul", {rows, weight});
  if (bias) y = patch.add("Add", {y, emit_regrouped(patch, bias, {flat.dim(-1)})});
  return patch.replace(&result, emit_regrouped(patch, y, *result.shape));
}

/// How many Reshapes giving `operand` the shape `dims` saves: 1, 0 or -1.
int reshapes_saved(const Value& operand, const Dims& dims) {
  const Value* source = before_reshape(&operand);
  return (source != &operand && operand.only_reader()) - (*source->shape != dims);
}

Rule unflatten_linear() {
  const Pattern product = op("MatMul|Gemm", {op(operators_with(Trait::Reshapes))}),
                bias = constant();
  const Pattern sum = op("Add", {product, bias});
  const auto rewrite = [=](const Match& m, Patch& patch) {
    const std::optional<Product> parts = product_of(&m.node(product));
    if (!parts || (parts->addend && m[bias])) return no_match();
    if (!m[product]->only_reader() || (m[sum] && !m[sum]->only_reader()))
      return decline("shared", "'{}' has other readers", m[product]->name);
    return unflatten_rows(*parts, *m.root().output(), m[bias] ? m[bias] : parts->addend, patch);
  };
  return {"unflatten-linear",
          "Turns Reshape-MatMul-Reshape and Reshape-Gemm-Reshape into MatMul and Add",
          op(operators_with(Trait::Reshapes), {one_of({product, sum})}), rewrite, kRegroups};
}

Rule unflatten_batch() {
  const Pattern a = any(), b = any(), flat = op("MatMul", {a, b});
  const auto rewrite = [=](const Match& m, Patch& patch) {
    const Value& result = *m.root().output();
    if (m[a]->rank() < 3 || m[b]->rank() != m[a]->rank() || m[flat]->rank() != m[a]->rank())
      return no_match();
    if (!m[flat]->only_reader()) return decline("shared", "'{}' has other readers", m[flat]->name);
    if (!ends_like(result, *m[flat], 2))
      return decline("matrices-regrouped", "the Reshape changes the last two axes");
    if (with_leading_axes(*m[a], *m[b], 2) != *m[b]->shape)
      return decline("broadcasts", "the operands' batch axes are not provably the same");
    const Dims left = with_leading_axes(result, *m[a], 2);
    const Dims right = with_leading_axes(result, *m[b], 2);
    if (reshapes_saved(*m[a], left) + reshapes_saved(*m[b], right) < 0)
      return decline("no-shorter", "the operands would need more Reshapes than go away");
    if (produced_by(m[a], Trait::Softmax) && !patch.target().prefers("fewest-reshapes"))
      return decline("engine-pattern", "engines find attention by a product right after Softmax");
    return patch.replace(&result,
                         patch.add("MatMul", {emit_regrouped(patch, before_reshape(m[a]), left),
                                              emit_regrouped(patch, before_reshape(m[b]), right)}));
  };
  return {"unflatten-batch", "Drops the Reshapes that fold batch axes together around a MatMul",
          op(operators_with(Trait::Reshapes), {flat}), rewrite, kExact};
}

}  // namespace

Rules around_matmul_rules() { return {unflatten_linear(), unflatten_batch()}; }

}  // namespace onnx_opt
