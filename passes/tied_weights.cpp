#include "passes/tied_weights.hpp"

#include <algorithm>
#include <cstring>

#include "ops/traits.hpp"
#include "passes/unpacked_head.hpp"
#include "patterns/analysis/nodes.hpp"
#include "rewrite/emit.hpp"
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

void keep_the_table(Rewriter& rewriter, const RewriteName& name, const Value& table,
                    const Value& weight) {
  rewriter.attempt(name, first_reader_of(weight), [&](Patch& patch) {
    return patch.replace(&weight, emit_transpose(patch, &table, {1, 0}));
  });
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
        unpack_head(rewriter, name, *table, *weight);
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
