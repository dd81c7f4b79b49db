#include "patterns/rotary/tables.hpp"

#include <algorithm>
#include <cstring>

#include "ops/slice.hpp"
#include "patterns/analysis/nodes.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_slice.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::rotary {
namespace {

constexpr int kMaxVisits = 32;

bool holds_each_twice(const Tensor& table, bool interleaved) {
  if (!is_plain_number(table.dtype())) return false;
  const size_t run = bit_width(table.dtype()) / 8 * (interleaved ? 1 : table.dim(-1) / 2);
  const std::span<const std::byte> bytes = table.bytes();
  for (size_t at = 0; at < bytes.size(); at += 2 * run) {
    if (std::memcmp(&bytes[at], &bytes[at + run], run) != 0) return false;
  }
  return true;
}

/// Whether the node picks rows of its first input, and leaves each as it is.
bool picks_rows(const Node& node) {
  const int64_t last = node.input(0)->rank() - 1;
  if (node.is("Gather")) return normalized_axis(node.int_attr("axis", 0), last + 1) < last;
  if (node.is("GatherND"))
    return node.int_attr("batch_dims", 0) == 0 && node.input(1)->rank() >= 1 &&
           provably_le(node.input(1)->dim(-1), last);
  if (node.is("Transpose")) return permutation_of(node).value_or(Ints{-1}).back() == last;
  const auto axes = node.is("Slice") ? ops::slice_of(node) : std::nullopt;
  return axes && std::ranges::count(*axes, last, &ops::SlicedAxis::axis) == 0;
}

class Undoubler {
 public:
  Undoubler(Patch& patch, bool interleaved) : patch_(patch), interleaved_(interleaved) {}

  const Value* of(const Value* table) {
    if (!table || table->rank() < 1 || ++visits_ > kMaxVisits) return nullptr;
    const int64_t width = table->dim(-1).constant().value_or(1);
    if (width == 0 || width % 2 != 0) return nullptr;
    if (table->constant) return of_constant(*table, width);
    if (!table->producer()) return nullptr;
    Dims half = *table->shape;
    half.back() = width / 2;
    const Value* once = of_copies(*table, half);
    return once ? once : of_result(*table->producer(), half);
  }

 private:
  const Value* of_constant(const Value& table, int64_t width) {
    if (!holds_each_twice(table.constant, interleaved_)) return nullptr;
    const int64_t last = table.rank() - 1;
    return emit_ranges(
        patch_, &table,
        {interleaved_ ? ops::AxisRange{last, 0, width, 2} : ops::AxisRange{last, 0, width / 2}});
  }

  /// The place where the copies are made: by repeating, or by joining a value with itself.
  const Value* of_copies(const Value& table, const Dims& half) {
    const View view = trace_view(table, {.repeats = true});
    Layout::Axis factors = view.layout.axes().back();
    const auto copies = interleaved_ ? factors.end() - 1 : factors.begin();
    if (*copies == Factor{2, 0}) {
      factors.erase(copies);
      return emit_layout(patch_, view.source, view.layout.with_axis(-1, factors));
    }
    const Node* concat = produced_by(view.source, "Concat");
    if (!concat || !view.layout.is_dense() || concat->inputs().size() != 2) return nullptr;
    const Value& part = *concat->input(0);
    const auto axis = normalized_axis(concat->int_attr("axis", 0), part.rank());
    if (concat->input(1) != &part || !axis) return nullptr;
    const Dim run = product(std::span(*part.shape).subspan(*axis));
    return run == (interleaved_ ? 1 : half.back()) ? emit_regrouped(patch_, &part, half) : nullptr;
  }

  const Value* of_result(const Node& node, const Dims& half) {
    // Tables may be joined along their rows, and pairs of neighbours also side by side.
    const bool joins = node.is("Concat") && node.input(0)->shape &&
                       (interleaved_ || node.input(0)->dim(-1) == node.output()->dim(-1));
    if (joins || has_trait(node, Trait::Elementwise)) return of_each_input(node, !joins);
    const Value* data = node.input(0);
    if (!data || data->rank() < 1) return nullptr;
    if (node.is("Gather") && !picks_rows(node)) {
      const Value* columns = of(node.input(1));
      return columns ? patch_.copy_of(node, {data, columns}).output() : nullptr;
    }
    const bool reshapes = has_trait(node, Trait::Reshapes) || node.is("Expand");
    if (data->dim(-1) != node.output()->dim(-1) || (!reshapes && !picks_rows(node))) return nullptr;
    Inputs inputs = inputs_of(node);
    inputs[0] = of(data);
    if (!inputs[0]) return nullptr;
    if (node.is("Expand")) return emit_expand(patch_, inputs[0], half);
    return reshapes ? emit_regrouped(patch_, inputs[0], half)
                    : patch_.copy_of(node, inputs).output();
  }

  const Value* of_each_input(const Node& node, bool broadcasts) {
    Inputs inputs = inputs_of(node);
    for (const Value*& input : inputs) {
      if (broadcasts && (!input || input->rank() == 0 || (input->shape && input->dim(-1) == 1)))
        continue;
      input = of(input);
      if (!input) return nullptr;
    }
    return patch_.copy_of(node, inputs).output();
  }

  Patch& patch_;
  bool interleaved_;
  int visits_ = 0;
};

}  // namespace

const Value* emit_undoubled(Patch& patch, const Value& table, bool interleaved) {
  return Undoubler(patch, interleaved).of(&table);
}

}  // namespace onnx_opt::rotary
