#include "patterns/attention/variants.hpp"

#include <algorithm>

#include "ops/traits.hpp"
#include "patterns/analysis/diagonals.hpp"
#include "patterns/attention/projection.hpp"

namespace onnx_opt::attention {
namespace {

/// Whether a mask that depends on the diagonal goes into `value`.
bool involves_diagonals(const Value* value, int depth) {
  if (!value || value->rank() < 2) return false;
  if (const std::optional<Diagonals> form = diagonals_of(*value)) return form->edges.size() == 1;
  const Node* node = produced_by(value, Trait::WholeArithmetic | Trait::MovesData);
  if (!node) node = produced_by(value, "Concat");
  return node && depth > 0 && std::ranges::any_of(node->inputs(), [&](const Value* input) {
           return involves_diagonals(input, depth - 1);
         });
}

}  // namespace

bool is_vae_attention(const Attention& a, const Masking& masking) {
  if (!masking.bias_steps.empty() || a.cache || a.query_length != a.key_length) return false;
  const std::optional<Projections> parts = find_projections(a, a.key, a.value);
  if (!parts) return false;
  const View tokens = trace_view(*parts->front().rows.source);
  const Layout::Axis& channels = tokens.layout.axes().back();
  return !channels.empty() && channels.back().stride == a.query_length && a.query_length != 1;
}

bool is_gpt_attention(const Attention& a, const Masking& masking) {
  constexpr int kMaxDepth = 5;
  if (produced_by(a.query.view(true).source, Trait::Rotates)) return false;
  return a.cache || std::ranges::any_of(masking.bias_steps, [](const ScoreStep& step) {
           return involves_diagonals(step.operand, kMaxDepth);
         });
}

}  // namespace onnx_opt::attention
