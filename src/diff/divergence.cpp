#include "diff/divergence.hpp"

#include <algorithm>

namespace onnx_opt {
namespace {

using Pair = Alignment::Pair;

const Node* producer_of(const Alignment::Side& side, size_t index) {
  return side.recording->results[index].value->producer();
}

/// Goes back from `wrong` as far as results that agree.
size_t earliest_difference(const Alignment& alignment, std::span<const size_t> wrong) {
  const Alignment::Side& b = alignment.b;
  std::vector<bool> is_reached(b.pair_of.size());
  for (const size_t index : wrong) is_reached[index] = true;
  size_t earliest = *std::ranges::min_element(wrong);
  for (size_t index = is_reached.size(); index-- > 0;) {
    const Pair* pair = alignment.pair_of(b, index);
    const Node* producer = producer_of(b, index);
    if (!is_reached[index] || !producer || (pair && pair->agrees())) continue;
    if (pair) earliest = std::min(earliest, index);
    for (const size_t source : b.recording->sources_of(*producer)) is_reached[source] = true;
  }
  return earliest;
}

/// If both models compute this pair in the same way, its error was inherited: returns the operand
/// that is furthest off. Otherwise null.
const Pair* source_of_error(const Alignment& alignment, const Pair& pair) {
  const Node* left = producer_of(alignment.a, pair.a);
  const Node* right = producer_of(alignment.b, pair.b);
  if (!left || !right || left->full_op() != right->full_op() ||
      left->attributes != right->attributes || left->inputs().size() != right->inputs().size()) {
    return nullptr;
  }
  const Pair* worst = nullptr;
  for (size_t position = 0; position < left->inputs().size(); ++position) {
    const Value* expected = left->input(position);
    const Value* actual = right->input(position);
    if (!expected && !actual) continue;
    if (!expected || !actual) return nullptr;
    const auto index = alignment.b.recording->find(actual);
    if (!index && expected->constant == actual->constant) continue;
    const Pair* operand = index ? alignment.pair_of(alignment.b, *index) : nullptr;
    if (!operand || alignment.a.recording->find(expected) != operand->a) return nullptr;
    if (operand->comparison.agreement == Agreement::Same) continue;
    if (!worst || operand->comparison.relative_error > worst->comparison.relative_error) {
      worst = operand;
    }
  }
  return worst;
}

}  // namespace

size_t find_divergence(const Alignment& alignment, std::span<const size_t> wrong) {
  size_t index = earliest_difference(alignment, wrong);
  const Pair* pair = alignment.pair_of(alignment.b, index);
  while (pair) {
    index = pair->b;
    pair = source_of_error(alignment, *pair);
  }
  return index;
}

}  // namespace onnx_opt
