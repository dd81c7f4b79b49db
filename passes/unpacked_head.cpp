#include "passes/unpacked_head.hpp"

#include <algorithm>

#include "ops/operands.hpp"
#include "patterns/analysis/nodes.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

Dim rows_of(const Value& x) { return x.dim(0) * x.dim(1); }

/// `stack` is [1, features, words].
const Value* emit_lookup(Patch& patch, const Value* stack, const Value* ids) {
  const Value* columns =
      emit_squeeze(patch, patch.add("Gather", {stack, ids}, {{"axis", int64_t{2}}}), {0});
  Ints features_last = ops::first_axes(ids->rank() + 1);
  std::ranges::rotate(features_last, features_last.begin() + 1);
  return emit_transpose(patch, columns, features_last);
}

const Value* emit_head(Patch& patch, const Value* x, const Value* weight, const Value* stack) {
  const auto times = [&](const Value* matrix) {
    return [&patch, x, matrix] { return patch.add("MatMul", {x, matrix}); };
  };
  if (rows_of(*x) == 1) return times(stack)();
  const Value* is_single = patch.add("Equal", {emit_size(patch, rows_of(*x)), emit_size(patch, 1)});
  return emit_if(patch, is_single, {x}, {"one_row", times(stack)}, {"many_rows", times(weight)});
}

std::vector<const Node*> readers_of(const Value& value) {
  std::vector<const Node*> nodes;
  for (const Use& use : value.uses()) nodes.push_back(use.node);
  return nodes;
}

}  // namespace

bool decodes_single_tokens(Rewriter& rewriter, const Value& table, const Value& weight) {
  // Narrower weights are read faster once they are packed.
  constexpr int64_t kFewestWords = 8192;
  const auto is_cache = [](const Port& port) { return is_float(port.dtype); };
  if (!rewriter.target().prefers("unpacked-head") || weight.dtype != DType::Float ||
      weight.constant.dim(1) < kFewestWords ||
      std::ranges::none_of(rewriter.model().graph().inputs(), is_cache))
    return false;
  rewriter.analyse();
  const auto looks_up = [](const Use& use) {
    return use.index == 0 && use.node->is("Gather") && use.node->int_attr("axis", 0) == 0 &&
           use.node->input(1)->rank() >= 0;
  };
  const auto may_have_one_row = [](const Use& use) {
    const Value& x = *use.node->input(0);
    return use.node->is("MatMul") && x.rank() == 3 && !provably_le(2, rows_of(x));
  };
  return std::ranges::all_of(table.uses(), looks_up) &&
         std::ranges::all_of(weight.uses(), may_have_one_row);
}

void unpack_head(Rewriter& rewriter, const RewriteName& name, const Value& table,
                 const Value& weight) {
  const std::vector<const Node*> lookups = readers_of(table);
  const std::vector<const Node*> products = readers_of(weight);
  const Value* stack = nullptr;
  const Outcome outcome = rewriter.attempt(name, first_reader_of(table), [&](Patch& patch) {
    stack = emit_unsqueeze(patch, &weight, {0});
    return patch.replace(&table, emit_transpose(patch, emit_squeeze(patch, stack, {0}), {1, 0}));
  });
  if (outcome.kind != Outcome::Kind::Rewritten) return;
  for (const Node* product : products) {
    rewriter.attempt(name, *product, [&](Patch& patch) {
      patch.known_to_pay();
      return patch.replace(product->output(), emit_head(patch, product->input(0), &weight, stack));
    });
  }
  for (const Node* lookup : lookups) {
    rewriter.attempt(name, *lookup, [&](Patch& patch) {
      patch.known_to_pay();
      return patch.replace(lookup->output(), emit_lookup(patch, stack, lookup->input(1)));
    });
  }
}

void look_up_rows_again(Rewriter& rewriter, const RewriteName& name, const Value& weight) {
  for (const Node* stack : readers_of(weight)) {
    const auto takes_columns = [](const Use& use) {
      return use.index == 0 && use.node->is("Gather") && use.node->int_attr("axis", 0) == 2;
    };
    if (!stack->is("Unsqueeze") || std::ranges::none_of(stack->output()->uses(), takes_columns))
      continue;
    rewriter.analyse();
    if (stack->output()->shape != Dims{1, weight.dim(0), weight.dim(1)}) continue;
    for (const Use& use :
         std::vector(stack->output()->uses().begin(), stack->output()->uses().end())) {
      if (!takes_columns(use) || use.node->input(1)->rank() < 0) continue;
      rewriter.attempt(name, *use.node, [&](Patch& patch) {
        const Value* rows =
            patch.add("Gather", {emit_transpose(patch, &weight, {1, 0}), use.node->input(1)});
        Ints features_first = ops::first_axes(rows->rank());
        std::ranges::rotate(features_first, features_first.end() - 1);
        patch.known_to_pay();
        return patch.replace(
            use.node->output(),
            emit_unsqueeze(patch, emit_transpose(patch, rows, features_first), {0}));
      });
    }
  }
}

}  // namespace onnx_opt
