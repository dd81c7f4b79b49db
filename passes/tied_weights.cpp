#include "passes/tied_weights.hpp"

#include <algorithm>
#include <cstring>

#include "ops/traits.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

bool is_large_matrix(const Value& value) {
  const Tensor& tensor = value.constant;
  return tensor.rank() == 2 && is_float(tensor.dtype()) && is_plain_number(tensor.dtype()) &&
         std::ssize(tensor.bytes()) >= kMinTiedBytes && !value.uses().empty() && !value.is_output();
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
bool is_transpose_of(const Tensor& a, const Tensor& b) {
  constexpr int64_t kTile = 64, kBand = 4096;
  if (a.dtype() != b.dtype() || a.dims() != Ints{b.dim(1), b.dim(0)}) return false;
  const int64_t rows = a.dim(0), columns = a.dim(1), width = bit_width(a.dtype()) / 8;
  const std::byte *in_a = a.bytes().data(), *in_b = b.bytes().data();
  bool same = true;
  for (int64_t first = 0; same && first < rows; first += kTile) {
    const int64_t end = std::min(first + kTile, rows);
    for (int64_t column = 0; same && column < columns; ++column) {
      for (int64_t row = first; row < end; ++row) {
        same &= std::memcmp(in_a + (row * columns + column) * width,
                            in_b + (column * rows + row) * width, width) == 0;
      }
    }
    if (same && end % kBand != 0 && end != rows) continue;
    a.release_pages();
    b.release_pages();
  }
  return same;
}

}  // namespace

void share_tied_weights(Rewriter& rewriter, const RewriteName& name) {
  std::vector<Value*> matrices = rewriter.model().graph().constants();
  std::erase_if(matrices, [](const Value* value) { return !is_large_matrix(*value); });
  for (const Value* table : matrices) {
    if (!is_table(*table)) continue;
    for (const Value* weight : matrices) {
      if (!is_large_matrix(*weight) || !is_only_multiplied(*weight) ||
          !is_transpose_of(table->constant, weight->constant)) {
        continue;
      }
      // The new node goes into the main graph, where every reader can see it.
      const Node* root = enclosing_node(*weight->uses().front().node, weight->graph());
      rewriter.attempt(name, *root, [&](Patch& patch) {
        return patch.replace(weight, emit_transpose(patch, table, {1, 0}));
      });
    }
  }
  // Folding would take a new node for a weight that a rule has asked for.
  rewriter.forget_new_nodes();
}

}  // namespace onnx_opt
