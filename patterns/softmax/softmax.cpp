#include "ops/reduction.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace {

/// Two masks that fill with one number hide what either hides.
Outcome merge_fills(const Node& outer, Patch& patch) {
  for (const size_t kept : {1, 2}) {
    const Node* inner = private_producer(outer.input(kept), "Where", outer);
    const Value* fill = outer.input(3 - kept);
    if (!inner || !fill->constant || !private_reader(*outer.output(), "Softmax|Where")) continue;
    const size_t inner_kept = inner->input(1) == fill ? 2 : 1;
    if (inner->input(3 - inner_kept) != fill)
      return decline("other-fill", "'{}' fills with another number", inner->label());
    const Value* first = inner_kept == kept ? inner->input(0) : patch.add("Not", {inner->input(0)});
    Inputs inputs{patch.add(kept == 1 ? "And" : "Or", {first, outer.input(0)}), fill, fill};
    inputs[kept] = inner->input(inner_kept);
    return patch.replace(outer.output(), patch.add("Where", inputs));
  }
  return no_match();
}

/// The one axis that a reduction works on, if it keeps it with the size 1.
std::optional<int64_t> kept_reduced_axis(const Node& reduce) {
  const std::optional<ops::Reduction> reduction = ops::reduction_of(reduce);
  if (!reduction || !reduction->keeps_dims || reduction->axes.size() != 1) return std::nullopt;
  return reduction->axes.front();
}

Rule spelled_out_softmax() {
  const Pattern x = any(), powers = op("Exp", {x}), sum = op("ReduceSum", {powers});
  const auto rewrite = [=](const Match& m, Patch& patch) {
    const std::optional<int64_t> axis = kept_reduced_axis(m.node(sum));
    if (!axis || (patch.opset() < 13 && axis != m[x]->rank() - 1))
      return decline("other-axes", "no Softmax sums over the axes of '{}'", m[sum]->name);
    if (m[powers]->uses().size() > 2 || m[powers]->is_output() || !m[sum]->only_reader())
      return decline("shared", "'{}' or its sum has other readers", m[powers]->name);
    return patch.replace(m.root().output(), patch.add("Softmax", {m[x]}, {{"axis", *axis}}));
  };
  return {"softmax", "Turns Exp, ReduceSum and Div into Softmax", op("Div", {powers, sum}), rewrite,
          kRegroups};
}

Rule softmax_shift() {
  const Pattern x = any(), maximum = op("ReduceMax", {x});
  const auto rewrite = [=](const Match& m, Patch& patch) {
    if (!normalizes_rows(m.root()) || kept_reduced_axis(m.node(maximum)) != m[x]->rank() - 1)
      return decline("other-axes", "the maximum is not that of the Softmax's rows");
    return patch.replace(m.root(), patch.copy_of(m.root(), {m[x]}));
  };
  return {"softmax-shift", "Drops the subtraction of each row's maximum, which Softmax does itself",
          op("Softmax", {op("Sub", {x, maximum})}), rewrite, kExact};
}

}  // namespace

Rules softmax_rules() {
  return {
      {"merge-fills", "Joins two masks that fill a Softmax's input with one number", op("Where"),
       merge_fills, kExact},
      spelled_out_softmax(),
      softmax_shift(),
  };
}

}  // namespace onnx_opt
