#include "patterns/attention/softmax_block.hpp"

#include <algorithm>
#include <set>
#include <string>

#include "ir/dim_terms.hpp"
#include "patterns/analysis/interval.hpp"
#include "patterns/analysis/nodes.hpp"
#include "rewrite/outcome.hpp"
#include "shape/symbols.hpp"
#include "shape/view.hpp"

namespace onnx_opt::attention {
namespace {

constexpr size_t kMaxVisited = 96;
constexpr Trait kQuantization = Trait::Quantizes | Trait::Dequantizes;

// The search passes more than can be fused, so that a block which stays unfused gets a reason.
bool is_passable(const Node& node) {
  return has_trait(node, Trait::Broadcasts | Trait::Clamps | Trait::Casts | Trait::Rearranges |
                             Trait::Repeats | Trait::Fills | Trait::AdjustsScores | kQuantization);
}

struct Visit {
  const Value* value;
  /// The index of the visit that led here.
  size_t from;
};

/// The values from `visits[index]` back to the first one.
std::vector<const Value*> path_from(const std::vector<Visit>& visits, size_t index) {
  std::vector<const Value*> path{visits[index].value};
  while (index > 0) path.push_back(visits[index = visits[index].from].value);
  return path;
}

void visit(std::vector<Visit>& visits, const Value* value, size_t from) {
  if (value && std::ranges::count(visits, value, &Visit::value) == 0)
    visits.push_back({value, from});
}

/// From the result of a product to the Softmax's input. A position bias may be a product too, so
/// the nearest one that is as large as the scores and has no weight is preferred.
std::vector<const Value*> path_from_product(const Value& logits) {
  std::vector<Visit> visits{{&logits, 0}};
  std::vector<const Value*> fallback;
  for (size_t i = 0; i < std::min(visits.size(), kMaxVisited); ++i) {
    const Value& value = *visits[i].value;
    const Node* node = value.producer();
    if (node && is_passable(*node)) {
      for (const Value* input : node->inputs()) visit(visits, input, i);
    } else if (node && has_trait(*node, Trait::Product) && node->input(1)) {
      const bool is_full =
          !value.shape || !logits.shape || product(*value.shape) == product(*logits.shape);
      if (is_full && !node->input(1)->constant) return path_from(visits, i);
      if (fallback.empty()) fallback = path_from(visits, i);
    }
  }
  return fallback;
}

/// From the Softmax's result to the result of the nearest product that reads it.
std::vector<const Value*> path_to_product(const Value& probabilities) {
  std::vector<Visit> visits{{&probabilities, 0}};
  for (size_t i = 0; i < std::min(visits.size(), kMaxVisited); ++i) {
    if (i > 0 && produced_by(visits[i].value, Trait::Product)) {
      std::vector<const Value*> path = path_from(visits, i);
      std::ranges::reverse(path);
      return path;
    }
    for (const Use& use : visits[i].value->uses()) {
      if (is_passable(*use.node) || has_trait(*use.node, Trait::Product))
        visit(visits, use.node->output(), i);
    }
  }
  return {};
}

void check_path(std::span<const Value* const> path, const Node& softmax) {
  for (const Value* value : path) {
    if (produced_by(value, kQuantization | Trait::ReadsQuantized))
      throw Declined(
          decline("quantized", "'{}' is quantized, which no fused attention reproduces",
                  value->name)
              .advise("leave the two attention products out of quantization, or optimize first"));
  }
  for (const Value* value : path) {
    if (!value->shape)
      throw Declined(
          decline("shape-unknown", "the rank of '{}' is not known", value->name)
              .advise("declare the shapes of the model's inputs, or fix them with --input-shape"));
    if (&value->graph() != &softmax.graph())
      throw Declined(decline("other-graph", "'{}' is computed in another graph", value->name)
                         .advise("keep both products inside the branch or the loop"));
    if (value == path.back() || value->only_reader()) continue;
    if (!value->is_output())
      throw Declined(
          decline("read-elsewhere", "other nodes of the model read '{}' too", value->name));
    throw Declined(
        decline("read-elsewhere", "'{}' is also an output", value->name)
            .advise("export the model without its attention weights or scores as outputs"));
  }
}

/// Whether `node` only moves the scores, each row staying whole. It may flip `swapped`.
bool keeps_rows(const Node& node, bool& swapped) {
  const Value &from = *node.input(0), &to = *node.output();
  if (from.rank() < 2 || to.rank() < 2) return false;
  if (node.is("Cast"))
    return is_float(from.dtype) && is_float(to.dtype) && bit_width(to.dtype) >= 16;
  if (has_trait(node, Trait::Reshapes))
    return from.dim(-1) == to.dim(-1) && (!swapped || from.dim(-2) == to.dim(-2));
  if (!node.is("Transpose") || permutation_of(node) != swap_last_two(from.rank())) return false;
  swapped = !swapped;
  return true;
}

std::optional<ScoreStep> step_of(const Node& node, const Value& scores) {
  using enum ScoreStep::Kind;
  if (const auto scaling = scaling_of(node); scaling && scaling->x == &scores)
    return ScoreStep{.kind = Scale, .number = scaling->factor};
  if (node.is("Where") && node.input(0) != &scores) {
    const bool keep_when = node.input(1) == &scores;
    const auto fill = interval_of(*node.input(keep_when ? 2 : 1)).only_value();
    return fill ? std::optional(ScoreStep{Select, node.input(0), *fill, keep_when}) : std::nullopt;
  }
  if (node.is("Tanh")) return ScoreStep{.kind = Tanh};
  if (node.inputs().size() != 2) return std::nullopt;
  const bool is_first = node.input(0) == &scores;
  const Value* other = node.input(is_first ? 1 : 0);
  if (!other || !other->shape) return std::nullopt;
  if (node.is("Add|Sum")) return ScoreStep{Add, other, 1};
  if (node.is("Sub") && is_first) return ScoreStep{Add, other, -1};
  if (node.is("Mul")) return ScoreStep{Multiply, other};
  const auto floor = node.is("Max|Clip") ? interval_of(*other).only_value() : std::nullopt;
  return floor ? std::optional(ScoreStep{.kind = Floor, .number = *floor}) : std::nullopt;
}

/// Input axes that are named apart may differ, so a mask may broadcast the scores along them.
bool widens_batch_or_keys(const Value& before, const Value& after) {
  if (before.rank() != 4 || after.rank() != 4) return false;
  const auto may_differ = [&](int64_t axis) {
    return before.dim(axis) == after.dim(axis) || !before.dim(axis).is_constant();
  };
  return may_differ(0) && may_differ(3) && before.dim(1) == after.dim(1) &&
         before.dim(2) == after.dim(2);
}

bool is_linear(const ScoreStep& step) {
  return step.kind == ScoreStep::Kind::Add || step.kind == ScoreStep::Kind::Scale;
}

Outcome not_linear(const Node& node, std::string_view what) {
  return decline("not-linear", "the {} pass through {} '{}', which no fused attention applies",
                 what, node.op, node.label())
      .advise("export without that step if the model can do without it");
}

/// Walks from the Softmax back to the first product.
void read_scores(SoftmaxBlock& block, bool swapped) {
  Dim keys = block.path.back()->dim(swapped ? -2 : -1);
  const auto has_whole_rows = [&](const Value& scores) {
    return scores.rank() >= 2 && scores.dim(swapped ? -2 : -1) == keys;
  };
  for (size_t i = block.path.size() - 1; i > 0; --i) {
    const Value &before = *block.path[i - 1], &after = *block.path[i];
    const Node& node = *after.producer();
    // The keys may be spread over several axes for a while, as for a bias by rows and columns.
    if (node.input(0) == &before && has_trait(node, Trait::Reshapes) && !swapped) continue;
    const bool whole_rows = has_whole_rows(after);
    if (node.input(0) == &before && whole_rows && keeps_rows(node, swapped)) continue;
    std::optional<ScoreStep> step = step_of(node, before);
    if (!step || (step->operand && !step->operand->shape) || (!whole_rows && !is_linear(*step)))
      throw Declined(not_linear(node, "scores"));
    if (product(*before.shape) != product(*after.shape)) {
      if (swapped || !whole_rows || !widens_batch_or_keys(before, after))
        throw Declined(widened(after));
      keys = before.dim(-1);
      block.widened = &after;
    }
    step->result = &after;
    step->swapped = swapped;
    block.steps.push_back(*step);
  }
  if (!has_whole_rows(*block.path.front()))
    throw Declined(decline("softmax-axis", "the Softmax does not normalize over the keys alone"));
  if (block.scores.addend) {
    block.steps.push_back({.kind = ScoreStep::Kind::Add,
                           .operand = block.scores.addend,
                           .result = block.path.front(),
                           .swapped = swapped});
  }
  std::ranges::reverse(block.steps);
  block.scores_swapped = swapped;
}

void read_probabilities(SoftmaxBlock& block, std::span<const Value* const> path, bool swapped) {
  for (const Value* value : path.subspan(1, path.size() - 2)) {
    if (!keeps_rows(*value->producer(), swapped))
      throw Declined(not_linear(*value->producer(), "probabilities"));
  }
  const Product& context = block.context;
  const Value* probabilities = path[path.size() - 2];
  block.context_swapped = context.b == probabilities;
  const bool transposed = block.context_swapped ? context.transpose_b : context.transpose_a;
  if ((swapped != transposed) != block.context_swapped || context.addend)
    throw Declined(decline("softmax-axis",
                           "'{}' does not sum over the axis that the Softmax normalizes",
                           context.node->label()));
}

/// As the user knows it; empty if `size` is not that of an input's axis.
std::string input_axis_name(const Graph& main, const Dim& size) {
  for (const Port& input : main.inputs()) {
    if (!input.axes || input.value->rank() != std::ssize(*input.axes)) continue;
    for (int64_t axis = 0; axis < input.value->rank(); ++axis) {
      if (input.value->dim(axis) != size) continue;
      const std::string& name = (*input.axes)[axis].name;
      return is_axis_name(name) ? text("'{}'", name) : text("{}[{}]", input.name, axis);
    }
  }
  return "";
}

}  // namespace

std::string naming_advice(std::initializer_list<const Value*> values) {
  const Graph* main = &(*values.begin())->graph();
  while (main->owner()) main = &main->owner()->graph();
  for (const Value* value : values) {
    for (const Dim& size : value->shape.value_or(Dims{})) {
      std::set<std::string> names;
      for (const Dim& part : broadcast_operands(size)) names.insert(input_axis_name(*main, part));
      names.erase("");
      if (names.size() < 2) continue;
      return text("if the input axes {} and {} are always equal, give them one name",
                  *names.begin(), *names.rbegin());
    }
  }
  return "";
}

Outcome widened(const Value& scores) {
  return decline("mask-widens-scores", "'{}' may broadcast the scores to a larger shape",
                 scores.producer()->label())
      .advise(naming_advice({&scores}));
}

std::optional<SoftmaxBlock> find_softmax_block(const Node& softmax) {
  const std::vector<const Value*> before = path_from_product(*softmax.input(0));
  const std::vector<const Value*> after =
      before.empty() ? before : path_to_product(*softmax.output());
  if (after.empty()) return std::nullopt;
  std::vector<const Value*> whole = before;
  whole.insert(whole.end(), after.begin(), after.end());
  check_path(whole, softmax);

  const auto scores = product_of(before.front()->producer());
  const auto context = product_of(after.back()->producer());
  if (!scores || !context)
    throw Declined(decline("not-a-matrix-product", "'{}' is no plain product of matrices",
                           (scores ? after.back() : before.front())->producer()->label()));
  if (scores->b->constant || context->b->constant)
    throw Declined(
        decline("constant-operand", "the keys or the values are weights, not activations"));

  const bool swapped = normalizes_columns(softmax);
  if (!swapped && !normalizes_rows(softmax))
    throw Declined(decline("softmax-axis", "the Softmax does not normalize over the keys alone"));

  SoftmaxBlock block{.scores = *scores, .path = before, .context = *context};
  read_scores(block, swapped);
  read_probabilities(block, after, swapped);
  return block;
}

}  // namespace onnx_opt::attention
