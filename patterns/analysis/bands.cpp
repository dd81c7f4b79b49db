#include "patterns/analysis/bands.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/operands.hpp"
#include "ops/traits.hpp"
#include "patterns/analysis/diagonals.hpp"
#include "patterns/analysis/positions.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

constexpr int kMaxVisits = 64;

bool has_one_row(const Value& value) { return value.rank() < 2 || value.dim(-2) == 1; }

/// Whether the node only repeats its input, adds axes in front, or keeps the first rows and
/// columns.
bool keeps_places(const Node& node) {
  const Value &from = *node.input(0), &to = *node.output();
  if (!from.shape || from.rank() > to.rank()) return false;
  if (has_trait(node, Trait::Reshapes)) return padded_to(*from.shape, to.rank()) == *to.shape;
  if (!node.is("Slice")) return node.is("Expand");
  return slice_origin(node) == Dims(to.rank()) &&
         std::equal(to.shape->begin(), to.shape->end() - 2, from.shape->begin());
}

std::optional<Dims> find_edges(const Value* value, int& visits_left) {
  if (!value || !value->shape || --visits_left < 0) return std::nullopt;
  if (has_one_row(*value)) return Dims{};
  if (const std::optional<Diagonals> form = diagonals_of(*value)) return form->edges;
  const Node* node = value->producer();
  const bool is_elementwise = node && has_trait(*node, Trait::WholeArithmetic);
  if (!is_elementwise && !(node && node->input(0) && keeps_places(*node))) return std::nullopt;

  Dims edges;
  for (const Value* input : node->inputs().first(is_elementwise ? node->inputs().size() : 1)) {
    const std::optional<Dims> own = find_edges(input, visits_left);
    if (!own || !merge_edges(edges, *own)) return std::nullopt;
    // An operand that is broadcast over rows or columns no longer follows the diagonals.
    if (!own->empty() && !node->is("Slice") &&
        (input->dim(-1) != value->dim(-1) || input->dim(-2) != value->dim(-2)))
      return std::nullopt;
  }
  return edges;
}

/// The operand that an And, an Or or a Where comes to, if a constant decides that. Else null.
const Value* decided_result(const Node& node, const Inputs& inputs) {
  if (node.is("Where")) {
    const std::optional<double> condition = single_number(inputs[0]);
    return condition ? inputs[*condition != 0 ? 1 : 2] : nullptr;
  }
  for (size_t index = 0; node.is("And|Or") && index < 2; ++index) {
    if (const std::optional<double> truth = single_number(inputs[index]))
      return inputs[(*truth != 0) == node.is("Or") ? index : 1 - index];
  }
  return nullptr;
}

class BandEmitter {
 public:
  BandEmitter(Patch& patch, std::span<const Dim> passed) : patch_(patch), passed_(passed) {}

  const Value* of(const Value* value) {
    if (has_one_row(*value)) return value;
    if (!emitted_.contains(value)) emitted_.emplace(value, of_matrix(*value));
    return emitted_.at(value);
  }

 private:
  const Value* of_matrix(const Value& value) {
    if (const std::optional<Diagonals> form = diagonals_of(value)) {
      const auto band = std::ranges::count_if(
          form->edges, [&](const Dim& edge) { return std::ranges::count(passed_, edge) > 0; });
      return patch_.constant(Tensor::scalar(value.dtype, form->values[band]));
    }
    const Node& node = *value.producer();
    if (has_trait(node, Trait::WholeArithmetic)) {
      Inputs inputs;
      for (const Value* input : node.inputs()) inputs.push_back(of(input));
      const Value* decided = decided_result(node, inputs);
      return decided ? decided : patch_.copy_of(node, inputs).output();
    }
    const Value* row = of(node.input(0));
    if (!node.is("Slice") || row->rank() == 0 || row->dim(-1) == 1) return row;
    return emit_window(patch_, row, row->rank() - 1, 0, value.dim(-1));
  }

  Patch& patch_;
  std::span<const Dim> passed_;
  std::unordered_map<const Value*, const Value*> emitted_;
};

}  // namespace

std::optional<Dims> band_edges(const Value& mask) {
  int visits_left = kMaxVisits;
  return find_edges(&mask, visits_left);
}

const Value* emit_band(Patch& patch, const Value& mask, const Dims& edges, size_t band) {
  return BandEmitter(patch, std::span(edges).first(band)).of(&mask);
}

}  // namespace onnx_opt
