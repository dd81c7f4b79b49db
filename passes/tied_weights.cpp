#include "passes/tied_weights.hpp"

#include <algorithm>
#include <cstring>

#include "ops/operands.hpp"
#include "ops/traits.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

bool is_large_matrix(const Value& value) {
  const Tensor& tensor = value.constant;
  return tensor.rank() == 2 && is_float(tensor.dtype()) && is_plain_number(tensor.dtype()) &&
         std::ssize(tensor.bytes()) >= kMinTiedBytes && !value.uses().empty() && !value.is_output();
}

std::vector<Value*> large_matrices(const Rewriter& rewriter) {
  std::vector<Value*> matrices = rewriter.model().graph().constants();
  std::erase_if(matrices, [](const Value* value) { return !is_large_matrix(*value); });
  return matrices;
}

bool is_table(const Value& matrix) {
  return std::ranges::any_of(matrix.uses(), [](const Use& use) {
    return use.index == 0 && has_trait(*use.node, Trait::Gathers);
  });
}

/// A product can read its weight transposed at no cost.
bool is_only_multiplied(const Value& matrix) {
  return std::ranges::all_of(matrix.uses(), [](const Use& use) {
    return use.index == 1 && has_trait(*use.node, Trait::PlainProduct);
  });
}

/// Compares a band of rows at a time, so that neither matrix is ever resident whole.
template <int64_t kWidth>
bool has_transposed_elements(const Tensor& a, const Tensor& b) {
  constexpr int64_t kTile = 64, kBand = 4096;
  const int64_t rows = a.dim(0), columns = a.dim(1);
  const std::byte *in_a = a.bytes().data(), *in_b = b.bytes().data();
  bool same = true;
  for (int64_t first = 0; same && first < rows; first += kTile) {
    const int64_t end = std::min(first + kTile, rows);
    for (int64_t column = 0; same && column < columns; ++column) {
      for (int64_t row = first; row < end; ++row) {
        same &= std::memcmp(in_a + (row * columns + column) * kWidth,
                            in_b + (column * rows + row) * kWidth, kWidth) == 0;
      }
    }
    if (same && end % kBand != 0 && end != rows) continue;
    a.release_pages();
    b.release_pages();
  }
  return same;
}

bool is_transpose_of(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.dims() != Ints{b.dim(1), b.dim(0)}) return false;
  // With a constant width, memcmp is one instruction and no call.
  const int width = bit_width(a.dtype());
  return width == 16   ? has_transposed_elements<2>(a, b)
         : width == 32 ? has_transposed_elements<4>(a, b)
                       : width == 64 && has_transposed_elements<8>(a, b);
}

/// The new nodes go into the main graph, where every reader can see them.
const Node& first_reader_of(const Value& constant) {
  return *enclosing_node(*constant.uses().front().node, constant.graph());
}

void keep_the_table(Rewriter& rewriter, const RewriteName& name, const Value& table,
                    const Value& weight) {
  rewriter.attempt(name, first_reader_of(weight), [&](Patch& patch) {
    return patch.replace(&weight, emit_transpose(patch, &table, {1, 0}));
  });
}

Dim rows_of(const Value& x) { return x.dim(0) * x.dim(1); }

/// Whether the pair is the head of a decoder that goes on from a cache, one token at a time.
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

/// ONNX Runtime packs a matrix when it loads it, but not a stack of one, and multiplies a single
/// row by that faster. The lookups read the stack too, so it takes the table's place in memory.
void keep_the_weight(Rewriter& rewriter, const RewriteName& name, const Value& table,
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

/// Undoes that for another target, or for a quantizer, which is to see a table and its transpose.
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

}  // namespace

void share_tied_weights(Rewriter& rewriter, const RewriteName& name) {
  const std::vector<Value*> matrices = large_matrices(rewriter);
  for (const Value* table : matrices) {
    if (!is_table(*table)) continue;
    for (const Value* weight : matrices) {
      if (!is_large_matrix(*table) || !is_large_matrix(*weight) || !is_only_multiplied(*weight) ||
          !is_transpose_of(table->constant, weight->constant)) {
        continue;
      }
      if (decodes_single_tokens(rewriter, *table, *weight)) {
        keep_the_weight(rewriter, name, *table, *weight);
        break;
      }
      keep_the_table(rewriter, name, *table, *weight);
    }
  }
  if (!rewriter.target().prefers("unpacked-head")) {
    for (const Value* weight : large_matrices(rewriter))
      look_up_rows_again(rewriter, name, *weight);
  }
  // Folding would take a new node for a weight that a rule has asked for.
  rewriter.forget_new_nodes();
}

}  // namespace onnx_opt
