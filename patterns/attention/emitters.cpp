#include "patterns/attention/emitters.hpp"

#include <cmath>

#include "ir/dim_terms.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt::attention {

Sources emit_sources(Patch& patch, const Attention& a, const Masking& masking, bool new_tokens) {
  Sources sources{a.query.view(true), a.key.view(true), a.value.view(false), masking.scale};
  sources.scale *= sources.query.scale * sources.key.scale;
  if (new_tokens) {
    sources.key = a.cache->new_key.view(false);
    sources.value = a.cache->new_value.view(false);
  }
  if (const Value* factor = emit_row_factor(patch, a, masking)) {
    const Value* query = emit_operand(patch, a, sources.query, sources.query.layout);
    sources.query = {patch.add("Mul", {query, factor}),
                     Layout::dense({a.batch, a.heads, a.query_length, a.head_size})};
  }
  return sources;
}

const Value* emit_operand(Patch& patch, const Attention& a, const View& view,
                          const Layout& layout) {
  const Value* operand = emit_cast(patch, emit_layout(patch, view.source, layout), a.type);
  if (layout.dims().front() == a.batch) return operand;
  for (const Dim& size : broadcast_operands(a.batch)) {
    if (broadcast_of(operand->dim(0), size) == operand->dim(0)) continue;
    Dims copies(layout.rank(), 1);
    copies.front() = size;
    operand = emit_expand(patch, operand, copies);
  }
  return operand;
}

Layout merged_result_layout(const Attention& a) {
  return heads_split({a.batch, a.heads, a.query_length, a.value_head_size});
}

Outcome replace_context(Patch& patch, const Attention& a, const Value* fused,
                        const Layout& by_head) {
  const Value& context = *a.block.context.node->output();
  const Layout oriented = a.block.context_swapped ? by_head.transposed({0, 1, 3, 2}) : by_head;
  const std::optional<Layout> layout = oriented.reshaped(*context.shape);
  if (!layout)
    return decline("heads-unaligned", "'{}' does not line up with the heads", context.name);
  const Rearranged end = follow_layout(context, *layout);
  fused = emit_scaled(patch, emit_cast(patch, fused, context.dtype), a.block.context.scale);
  return patch.replace(end.value, emit_layout(patch, fused, end.layout));
}

void replace_presents(Patch& patch, const Cache& cache, const Node& fused) {
  patch.replace(cache.key_concat->output(), fused.output(1));
  patch.replace(cache.value_concat->output(), fused.output(2));
}

std::optional<Outcome> scale_objection(double scale) {
  if (std::isnormal(static_cast<float>(scale))) return std::nullopt;
  return decline("scale-out-of-range", "the scale {:g} does not fit a float", scale);
}

}  // namespace onnx_opt::attention
