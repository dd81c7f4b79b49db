#include "patterns/attention/projection.hpp"

#include <algorithm>

#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {
namespace {

constexpr int kMaxCuts = 3;

/// The offsets that the factors of the head and feature axes run through.
std::optional<Ints> columns_of(const Layout& merged, int64_t width) {
  const std::optional<int64_t> first = merged.offset().constant();
  if (!first) return std::nullopt;
  Ints columns{*first};
  for (const Factor& factor : merged.axes()[2]) {
    const auto size = factor.size.constant(), stride = factor.stride.constant();
    if (!size || !stride || *stride == 0 || *size > width) return std::nullopt;
    Ints finer;
    for (const int64_t column : columns) {
      for (int64_t step = 0; step < *size; ++step) finer.push_back(column + step * *stride);
    }
    columns = std::move(finer);
  }
  return std::ranges::max(columns) < width ? std::optional(columns) : std::nullopt;
}

/// The layout of the product's input rows, given that of its result's. Every row must occur once.
std::optional<Layout> rows_of(const Layout& merged, int64_t width, const Value& input) {
  std::vector<Layout::Axis> axes = merged.axes();
  axes[2].clear();
  for (Layout::Axis& axis : axes) {
    for (Factor& factor : axis) {
      const std::optional<Dim> rows = exact_div(factor.stride, width);
      if (!rows) return std::nullopt;
      factor.stride = *rows * input.dim(-1);
    }
  }
  axes[2] = {{input.dim(-1), 1}};
  const Layout layout(axes);
  const bool is_whole =
      product(layout.dims()) == product(*input.shape) && plan_layout(*input.shape, layout);
  return is_whole ? std::optional(layout) : std::nullopt;
}

/// Also lists, in `rows.nodes`, the nodes from the product to the operand.
std::optional<Projection> projection_of(const Operand& operand, bool through_scales) {
  std::optional<View> view = operand.traced({.scales = through_scales, .cuts = kMaxCuts});
  if (!view) return std::nullopt;
  const Value *result = view->source, *bias = nullptr;
  if (const Node* add = produced_by(result, "Add")) {
    const bool bias_first = static_cast<bool>(add->input(0)->constant);
    bias = add->input(bias_first ? 0 : 1);
    result = add->input(bias_first ? 1 : 0);
    view->nodes.push_back(add);
  }
  const std::optional<Product> linear = product_of(result->producer());
  if (!linear || !linear->b->constant || linear->b->rank() != 2 || linear->transpose_a ||
      linear->scale != 1 || (bias && linear->addend))
    return std::nullopt;
  view->nodes.push_back(linear->node);
  if (!bias) bias = linear->addend;
  const int64_t width = linear->b->constant.dim(linear->transpose_b ? 0 : 1);
  if (bias && (!bias->constant || !is_row_vector(*bias, width))) return std::nullopt;

  const Layout merged = heads_merged(view->layout);
  const std::optional<Ints> columns = columns_of(merged, width);
  const std::optional<Layout> rows = rows_of(merged, width, *linear->a);
  if (!columns || !rows) return std::nullopt;
  return Projection{{linear->a, *rows, view->scale, view->nodes},
                    linear->b,
                    linear->transpose_b,
                    bias,
                    *columns,
                    width};
}

bool are_private(const Attention& a, const Projections& projections) {
  std::vector<const Node*> inside;
  for (const Projection& part : projections)
    inside.insert(inside.end(), part.rows.nodes.begin(), part.rows.nodes.end());
  std::vector<const Node*> readers = inside;
  readers.insert(readers.end(), {a.block.scores.node, a.block.context.node});
  if (a.cache) readers.insert(readers.end(), {a.cache->key_concat, a.cache->value_concat});

  const auto stays_inside = [&](const Value* value) {
    return !value ||
           (!value->is_output() && std::ranges::all_of(value->uses(), [&](const Use& use) {
             return std::ranges::count(readers, use.node) > 0;
           }));
  };
  return std::ranges::all_of(
      inside, [&](const Node* node) { return std::ranges::all_of(node->outputs(), stays_inside); });
}

bool is_consecutive(const Ints& columns) {
  return std::ranges::adjacent_find(columns, [](int64_t a, int64_t b) { return b != a + 1; }) ==
         columns.end();
}

const Value* emit_columns(Patch& patch, const Value* data, int64_t axis, const Ints& columns) {
  if (is_consecutive(columns))
    return emit_slice(patch, data, axis, columns.front(), columns.back() + 1);
  return patch.add("Gather", {data, patch.ints(columns)}, {{"axis", axis}});
}

/// Joins neighbours that cut the same weight, so that a packed weight is used as it is.
std::vector<Projection> joined(std::span<const Projection> parts) {
  std::vector<Projection> result;
  for (const Projection& part : parts) {
    Projection* last = result.empty() ? nullptr : &result.back();
    if (last && last->weight == part.weight && last->bias == part.bias &&
        last->weight_transposed == part.weight_transposed && last->factor == part.factor) {
      last->columns.insert(last->columns.end(), part.columns.begin(), part.columns.end());
    } else {
      result.push_back(part);
    }
  }
  return result;
}

}  // namespace

bool Projection::takes_all_columns() const {
  return std::ssize(columns) == width && is_consecutive(columns);
}

std::optional<Projections> find_projections(const Attention& a, const Operand& key,
                                            const Operand& value) {
  const auto q = projection_of(a.query, true), k = projection_of(key, !a.cache);
  const auto v = projection_of(value, false);
  if (!q || !k || !v) return std::nullopt;
  const Projections projections{*q, *k, *v};
  return are_private(a, projections) ? std::optional(projections) : std::nullopt;
}

const Value* emit_weight(Patch& patch, std::span<const Projection> parts) {
  Inputs blocks;
  for (const Projection& part : joined(parts)) {
    const Value* weight =
        part.weight_transposed ? emit_transpose(patch, part.weight, {1, 0}) : part.weight;
    blocks.push_back(emit_scaled(patch, emit_columns(patch, weight, 1, part.columns), part.factor));
  }
  return emit_concat(patch, blocks, 1);
}

const Value* emit_projection_bias(Patch& patch, std::span<const Projection> parts) {
  Inputs blocks;
  for (const Projection& part : joined(parts)) {
    if (part.bias) {
      const Value* bias = emit_regrouped(patch, part.bias, {part.width});
      blocks.push_back(emit_scaled(patch, emit_columns(patch, bias, 0, part.columns), part.factor));
    } else {
      blocks.push_back(
          patch.constant(Tensor::zeros(part.weight->dtype, {std::ssize(part.columns)})));
    }
  }
  return emit_concat(patch, blocks, 0);
}

}  // namespace onnx_opt::attention
