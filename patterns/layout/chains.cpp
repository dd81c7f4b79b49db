#include <algorithm>

#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

constexpr size_t kMaxChain = 6;

/// What a chain costs. A Transpose moves data; a computed target needs nodes of its own.
struct Cost {
  int transposes = 0;
  int nodes = 0;
  int computed_targets = 0;
};

/// The cost of those nodes of the view that nothing else needs.
Cost cost_saved(const View& view) {
  Cost cost;
  for (auto node = view.nodes.rbegin(); node != view.nodes.rend(); ++node) {
    if (node != view.nodes.rbegin() && !(*node)->output()->only_reader()) break;
    const Value* target = (*node)->input(1);
    cost.transposes += (*node)->is("Transpose");
    cost.nodes += 1;
    cost.computed_targets += target && !target->constant;
  }
  return cost;
}

bool is_reshape_of_reshape(const View& view) {
  return view.nodes.size() == 2 && view.nodes[0]->is("Reshape") && view.nodes[1]->is("Reshape");
}

/// Every accepted plan has fewer Transposes, or fewer nodes, or starts earlier, so merging ends.
bool is_improvement(const LayoutPlan& plan, const View& view) {
  const Cost saved = cost_saved(view);
  const int transposes = !plan.permutation.empty();
  const int more_targets = std::max(plan.computed_targets - saved.computed_targets, 0);
  if (transposes > saved.transposes) return false;
  if (is_reshape_of_reshape(view) && plan.nodes < saved.nodes) return true;
  if (plan.nodes + more_targets != saved.nodes) return plan.nodes + more_targets < saved.nodes;
  const bool starts_earlier = saved.nodes < std::ssize(view.nodes) && plan.nodes == 1;
  return more_targets == 0 && (transposes < saved.transposes || starts_earlier);
}

Outcome merge_chain(const Node& last, Patch& patch) {
  const Value& result = *last.output();
  if (!result.shape) return no_match();
  const size_t longest = trace_view(result, {.max_nodes = kMaxChain}).nodes.size();
  for (size_t length = longest; length > 0; --length) {
    const View view = trace_view(result, {.max_nodes = length});
    // Folding takes care of constants, and knows when that would make the model larger.
    if (view.nodes.empty() || (view.source->constant && view.nodes.size() == 1)) continue;
    const std::optional<LayoutPlan> plan = plan_layout(*view.source->shape, view.layout);
    if (plan && is_improvement(*plan, view))
      return patch.replace(&result, emit_plan(patch, view.source, *plan));
  }
  if (longest < 2 && !produced_by(last.input(0), Trait::Rearranges)) return no_match();
  return decline("no-shorter", "no shorter chain of nodes gives '{}'", result.name);
}

Rule merge_reshapes() {
  const Pattern x = any(), target = any();
  const auto rewrite = [=](const Match& m, Patch& patch) {
    if (m.root().int_attr("allowzero", 0) == 0) {
      const std::optional<Ints> dims = known_ints(m[target]);
      if (!dims) return decline("target-unknown", "'{}' might hold a 0", m[target]->name);
      if (std::ranges::count(*dims, 0) > 0)
        return decline("copies-a-dim", "a 0 in '{}' copies a size", m[target]->name);
    }
    return patch.replace(m.root(), patch.copy_of(m.root(), {m[x], m[target]}));
  };
  return {"merge-reshapes", "Drops the first of two Reshapes, even where the shapes are unknown",
          op("Reshape", {op(operators_with(Trait::Reshapes), {x}), target}), rewrite, kExact};
}

Rule merge_transposes() {
  const Pattern x = any(), inner = op("Transpose", {x});
  const auto rewrite = [=](const Match& m, Patch& patch) {
    const auto first = permutation_of(m.node(inner));
    auto both = permutation_of(m.root());
    if (!first || !both || first->size() != both->size())
      return decline("rank-unknown", "the rank of '{}' is not known", m[x]->name);
    for (int64_t& axis : *both) axis = (*first)[axis];
    return patch.replace(m.root().output(), emit_transpose(patch, m[x], *both));
  };
  return {"merge-transposes",
          "Composes two Transposes into one or none, even where the shapes are unknown",
          op("Transpose", {inner}), rewrite, kExact};
}

Rule drop_reshapes_around() {
  const Pattern x = any(), inner = op(operators_with(Trait::Reshapes), {x});
  const Pattern middle =
      op(operators_with(Trait::Softmax | Trait::Elementwise, Trait::Broadcasts), {inner});
  const auto rewrite = [=](const Match& m, Patch& patch) {
    const Node& node = m.node(middle);
    const Value& result = *m.root().output();
    if (node.inputs().size() > 1 || !m[x]->shape || !m[inner]->shape || !result.shape)
      return no_match();
    if (!m[middle]->only_reader())
      return decline("shared", "'{}' has other readers", m[middle]->name);
    if (*result.shape != *m[x]->shape)
      return decline("not-restored", "'{}' has another shape than '{}'", result.name, m[x]->name);
    if (!has_trait(node, Trait::Softmax))
      return patch.replace(&result, patch.copy_of(node, {m[x]}).output());
    if (!normalizes_rows(node) || result.rank() < 1 || m[inner]->rank() < 1 ||
        result.dim(-1) != m[inner]->dim(-1))
      return decline("other-rows", "the Reshape changes what '{}' sums over", node.label());
    return patch.replace(&result, patch.add(node.op, {m[x]}, {{"axis", result.rank() - 1}}));
  };
  return {"drop-reshapes-around",
          "Moves a Reshape through an elementwise operator or a Softmax to the next one",
          op(operators_with(Trait::Reshapes), {middle}), rewrite, kExact};
}

}  // namespace

Rules chain_rules() {
  return {
      {"merge-layout",
       "Replaces a chain of Reshape, Transpose, Squeeze, Unsqueeze and Flatten with the fewest "
       "nodes, and a Transpose that only moves axes of size 1 with a Reshape",
       op(operators_with(Trait::Rearranges)), merge_chain, kExact},
      merge_reshapes(),
      merge_transposes(),
      drop_reshapes_around(),
  };
}

}  // namespace onnx_opt
