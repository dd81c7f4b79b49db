#include <algorithm>

#include "patterns/analysis/nodes.hpp"
#include "patterns/rotary/rotation.hpp"
#include "patterns/rotary/tables.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace rotary {
namespace {

constexpr int64_t kStandardOpset = 23;
constexpr std::string_view kContribOperator = "com.microsoft.RotaryEmbedding";

/// The features and their tables, with four axes each.
struct Operands {
  Dims dims;
  Dims table_dims;
  /// Puts the axes in the order batch, heads, positions, features.
  Ints order;
  const Value* cos = nullptr;
  const Value* sin = nullptr;

  const Dim& size(size_t axis) const { return dims[order[axis]]; }
  bool tables_have_batch() const { return table_dims[order[0]] != 1; }
};

/// The tables must span the positions, and be the same for every head.
std::optional<Ints> axis_order(const Dims& dims, const Dims& table_dims) {
  for (Ints order : {Ints{0, 1, 2, 3}, Ints{0, 2, 1, 3}, Ints{1, 2, 0, 3}, Ints{1, 0, 2, 3}}) {
    const int64_t batch = order[0], heads = order[1], positions = order[2];
    if (table_dims[heads] == 1 && dims[heads].is_constant() &&
        table_dims[positions] == dims[positions] &&
        (table_dims[batch] == 1 || table_dims[batch] == dims[batch]))
      return order;
  }
  return std::nullopt;
}

/// The fused operators do not broadcast, and a caller may feed one row of positions for a whole
/// batch although both axes have one name.
const Value* emit_for_whole_batch(Patch& patch, const Operands& operands, const Value* table) {
  if (!operands.tables_have_batch() || !patch.shapes().equal_only_by_name(operands.size(0)))
    return table;
  Dims copies(operands.dims.size() - operands.order[0], 1);
  copies.front() = operands.size(0);
  return patch.add("Expand", {table, emit_sizes(patch, copies)});
}

/// The tables as [rows, pairs], and the row for each position, in com.microsoft's order.
Inputs contrib_tables(Patch& patch, const Operands& operands) {
  const Dims positions{operands.size(0), operands.size(2)};
  const Dim rows = operands.tables_have_batch() ? product(positions) : positions[1];
  // A single id is where all rows of the batch start.
  const Value* ids = patch.ints({0});
  if (operands.tables_have_batch())
    ids = emit_regrouped(patch, emit_positions(patch, 0, rows), positions);
  Inputs inputs{ids};
  const Layout layout = Layout::dense(operands.table_dims).transposed(operands.order);
  const Dims by_row{rows, operands.table_dims.back()};
  for (const Value* table : {operands.cos, operands.sin}) {
    const Value* in_order = layout.is_dense() ? table : emit_layout(patch, table, layout);
    inputs.push_back(emit_regrouped(patch, in_order, by_row));
  }
  return inputs;
}

/// The tables as [batch, positions, pairs].
Inputs standard_tables(Patch& patch, const Operands& operands) {
  const Layout layout = heads_merged(Layout::dense(operands.table_dims).transposed(operands.order));
  const Dims full{operands.size(0), operands.size(2), operands.table_dims.back()};
  return {emit_expand(patch, emit_layout(patch, operands.cos, layout), full),
          emit_expand(patch, emit_layout(patch, operands.sin, layout), full)};
}

/// The features as [batch, heads, positions, features], from the earliest source that will do.
View features_by_head(const Value& x, const Operands& operands) {
  View view = trace_view(x);
  std::optional<Layout> layout = view.layout.reshaped(operands.dims);
  if (!layout) view = {&x, *(layout = Layout::dense(operands.dims))};
  return view.with(layout->transposed(operands.order));
}

Outcome emit_rotation(Patch& patch, const Rotation& rotation, const Value& x,
                      const Operands& operands) {
  const bool is_standard = patch.opset() >= kStandardOpset;
  const View view = features_by_head(x, operands);
  const Layout merged = heads_merged(view.layout);
  const bool merges = layout_cost(*view.source, merged) < layout_cost(*view.source, view.layout);

  Inputs inputs = is_standard ? standard_tables(patch, operands) : contrib_tables(patch, operands);
  inputs.insert(inputs.begin(), emit_layout(patch, view.source, merges ? merged : view.layout));
  Attributes attributes;
  if (rotation.interleaved) attributes.push_back({"interleaved", int64_t{1}});
  if (rotation.keeps_rest) attributes.push_back({"rotary_embedding_dim", rotation.width});
  if (merges || rotation.keeps_rest) attributes.push_back({"num_heads", operands.size(1).offset()});
  const Value* fused =
      patch.add(is_standard ? "RotaryEmbedding" : kContribOperator, inputs, attributes);

  const Dims by_head = view.layout.dims();
  const Layout result = (merges ? heads_split(by_head) : Layout::dense(by_head))
                            .transposed(inverse_permutation(operands.order));
  const std::optional<Layout> reshaped = result.reshaped(*rotation.result->shape);
  if (!reshaped) return no_match();
  return patch.replace(rotation.result, emit_layout(patch, fused, *reshaped));
}

/// With one column for each pair of features. Null if the table has another form.
const Value* table_by_pair(Patch& patch, const Rotation& rotation, bool sine) {
  const Value* table = sine ? rotation.sin : rotation.cos;
  if (table->rank() < (rotation.tables_stacked ? 2 : 1)) return nullptr;
  if (rotation.tables_joined) table = emit_slice(patch, table, -1, sine ? 1 : 0, sine ? 2 : 1);
  if (rotation.tables_stacked) table = emit_squeeze(patch, table, {table->rank() - 1});
  if (rotation.tables_doubled) table = emit_undoubled(patch, *table, rotation.interleaved);
  return table && table->shape && table->dim(-1) * 2 == rotation.width ? table : nullptr;
}

std::optional<Outcome> objection(const Patch& patch, const Rotation& rotation) {
  if (patch.opset() < kStandardOpset && !patch.target().has(kContribOperator))
    return decline("needs-opset-23", "opset {} has no RotaryEmbedding", patch.opset())
        .advise("pass --opset 23, or use --target onnxruntime");
  const DType type = rotation.source->dtype;
  if (type != DType::Float && type != DType::Float16)
    return decline("element-type", "RotaryEmbedding has no CPU kernel for {}", dtype_name(type));
  if (rotation.dims.size() > 4)
    return decline("too-many-axes", "'{}' has more than four axes", rotation.result->name);
  return std::nullopt;
}

Outcome fuse(const Node& root, Patch& patch) {
  auto rotation = root.is("Concat") ? rotation_by_parts(root) : rotation_by_sum(root);
  if (!rotation) rotation = rotation_by_matrix(root);
  if (!rotation && resembles_rotation(root))
    return decline("not-a-rotation", "'{}' does not swap the features of each pair", root.label());
  if (!rotation) return no_match();
  if (auto outcome = objection(patch, *rotation)) return *outcome;
  const Value* cos = table_by_pair(patch, *rotation, false);
  const Value* sin = table_by_pair(patch, *rotation, true);
  if (!cos || !sin || padded_to(*cos->shape, 4) != padded_to(*sin->shape, 4))
    return decline("tables-unproved", "'{}' and '{}' may not hold one angle for each pair",
                   rotation->cos->name, rotation->sin->name)
        .advise("compute the tables in the graph, or store them as constants");
  if (rotation->sin_negated) sin = patch.add("Neg", {sin});

  const Value* x = rotation->source;
  if (!rotation->keeps_rest && rotation->dims.back() != rotation->width)
    x = emit_slice(patch, x, x->rank() - 1, 0, rotation->width);
  Dims dims = padded_to(rotation->dims, 4);
  if (!rotation->keeps_rest) dims.back() = rotation->width;
  const Dims table_dims = padded_to(*cos->shape, 4);
  const std::optional<Ints> order = axis_order(dims, table_dims);
  if (!order)
    return decline("angles-per-head", "'{}' does not give each position one row for all heads",
                   rotation->cos->name);
  Operands operands{dims, table_dims, *order};
  operands.cos = emit_for_whole_batch(patch, operands, cos);
  operands.sin = emit_for_whole_batch(patch, operands, sin);
  return emit_rotation(patch, *rotation, *x, operands);
}

}  // namespace
}  // namespace rotary

Rules rotary_rules() {
  return {{"rotary-embedding",
           "Fuses the rotation of feature pairs, by halves or interleaved, whole or partial, into "
           "RotaryEmbedding",
           op("Add|Sub|Concat"), rotary::fuse, kRegroups, kFusion}};
}

}  // namespace onnx_opt
