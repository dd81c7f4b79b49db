#include "feeds/axis_uses.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_set>

#include "ir/dim_terms.hpp"
#include "ir/operands.hpp"
#include "ops/product.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

/// Real models have dozens. Beyond this many, trial runs decide alone.
constexpr size_t kMaxConstraints = 1000;

bool has_shape(const Value* value) { return value && value->shape; }

/// Whether `value` is a graph input, or a part of one.
bool is_cut_from_input(const Value* value) {
  constexpr int kMaxSteps = 4;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Node* node = produced_by(value, Trait::MovesData | Trait::Casts);
    if (!node || has_trait(*node, Trait::Repeats) || node->is("Unsqueeze|Reshape")) break;
    value = node->input(0);
  }
  return value && value->is_input() && !value->graph().owner();
}

class UseGatherer {
 public:
  explicit UseGatherer(const ShapeAnalysis& shapes) : shapes_(shapes) {}

  AxisUses gather(const Model& model) {
    visit_graph(model.graph());
    is_unconditional_ = true;
    for (const SizeConstraint& proven : shapes_.constraints()) adopt(proven);
    return std::move(uses_);
  }

 private:
  void adopt(const SizeConstraint& proven) {
    switch (proven.kind) {
      case SizeConstraint::Kind::Equal:
        return equal(proven.a, proven.b);
      case SizeConstraint::Kind::AtMost:
        return at_least(proven.b, proven.a);
      case SizeConstraint::Kind::Broadcast:
        return broadcast({&proven.a, 1}, {&proven.b, 1});
      case SizeConstraint::Kind::Multiple:
        return equal(proven.a, floor_div(proven.a, proven.b) * proven.b);
    }
  }

  void visit_graph(const Graph& graph) {
    is_unconditional_ = false;
    for (const SizeConstraint& proven : shapes_.constraints(graph)) adopt(proven);
    for (const Node* node : graph.nodes()) {
      is_unconditional_ = !graph.owner();
      if (has_shape(node->input(0))) visit(*node);
      if (const Graph* body = node->graph_attr("body")) visit_graph(*body);
      if (node->is("If")) visit_branches(*node);
    }
  }

  /// Of a nested If only one branch is heard.
  void visit_branches(const Node& node) {
    const bool is_outermost = !is_in_else_.has_value();
    for (const bool is_else : {false, true}) {
      const Graph* branch = node.graph_attr(is_else ? "else_branch" : "then_branch");
      if (is_outermost) is_in_else_ = is_else;
      if (branch && (is_outermost || !is_else)) visit_graph(*branch);
    }
    if (is_outermost) is_in_else_.reset();
  }

  void visit(const Node& node) {
    if (has_trait(node, Trait::Broadcasts) || node.is("PRelu")) {
      visit_elementwise(node);
    } else if (has_trait(node, Trait::Product) && !node.is("Einsum|com.microsoft.MatMulNBits")) {
      visit_product(ops::read_product(node));
    } else if (has_trait(node, Trait::Convolves | Trait::Pools)) {
      visit_window(node);
    } else if (node.is("Concat")) {
      visit_concat(node);
    } else if (has_trait(node, Trait::Softmax | Trait::FindsExtremum)) {
      for (const Dim& size : *node.input(0)->shape) at_least(size, 1);
    } else if (has_trait(node, Trait::Attends)) {
      visit_fused_attention(node);
    } else if (has_trait(node, Trait::Recurrent)) {
      visit_recurrent(node);
    } else {
      visit_layout(node);
    }
  }

  void visit_recurrent(const Node& node) {
    const Value& steps = *node.input(0);
    const Value* weights = node.input(1);
    const Value* recurrence = node.input(2);
    if (steps.rank() != 3 || !weights || weights->rank() != 3) return;
    equal(steps.dim(2), weights->dim(2));
    const int64_t batch_axis = node.int_attr("layout", 0) == 0 ? 1 : 0;
    const Value* lengths = node.input(4);
    if (lengths && lengths->rank() == 1) equal(lengths->dim(0), steps.dim(batch_axis));
    for (const Value* state : {node.input(5), node.input(6)}) {
      if (!state || state->rank() != 3 || !recurrence || recurrence->rank() != 3) continue;
      equal(state->dim(batch_axis), steps.dim(batch_axis));
      equal(state->dim(1 - batch_axis), weights->dim(0));
      equal(state->dim(2), recurrence->dim(2));
    }
  }

  void visit_elementwise(const Node& node) {
    for (size_t i = 1; i < node.inputs().size(); ++i) {
      for (const Value* earlier : {node.input(0), node.input(i - 1)}) {
        if (has_shape(earlier) && has_shape(node.input(i))) {
          broadcast(*earlier->shape, *node.input(i)->shape);
        }
      }
    }
  }

  void visit_product(const ops::Product& product) {
    if (product.a->rank() < 1 || !product.b || product.b->rank() < 1) return;
    if (!product.node->is("MatMul") && (product.a->rank() < 2 || product.b->rank() < 2)) return;
    const Dims a = product.seen_a(*product.a->shape);
    const Dims b = product.seen_b(*product.b->shape);
    equal(a.back(), b[b.size() == 1 ? 0 : b.size() - 2]);
    if (a.size() > 2 && b.size() > 2) {
      broadcast(std::span(a).first(a.size() - 2), std::span(b).first(b.size() - 2));
    }
  }

  void visit_window(const Node& node) {
    const Value& image = *node.input(0);
    const Value* weights = node.input(1);
    if (node.is("Conv") && image.rank() > 2 && weights && weights->rank() > 2) {
      equal(image.dim(1), weights->dim(1) * node.int_attr("group", 1));
    }
    if (!node.output() || node.output()->rank() != image.rank()) return;
    for (int64_t axis = 2; axis < image.rank(); ++axis) {
      // A window that never moves would hide a wrong stride.
      at_least(node.output()->dim(axis), 2);
      const Dim& size = image.dim(axis);
      if (!size.is_constant() && seen_spatial_.insert(size.hash()).second) {
        uses_.spatial.push_back(size);
      }
    }
  }

  void visit_concat(const Node& node) {
    const Value& first = *node.input(0);
    const auto axis = normalized_axis(node.int_attr("axis", 0), first.rank());
    if (!axis) return;
    for (const Value* part : node.inputs()) {
      if (!part || part->rank() != first.rank()) return;
      for (int64_t other = 0; other < first.rank(); ++other) {
        if (other != *axis) equal(first.dim(other), part->dim(other));
      }
    }
    if (node.inputs().size() == 2 && is_cut_from_input(&first)) {
      add_cache(first.dim(*axis), node.input(1)->dim(*axis));
    }
  }

  void visit_fused_attention(const Node& node) {
    const Value& query = *node.input(0);
    if (query.rank() < 3) return;
    for (const Dim& size : *query.shape) at_least(size, 1);
    const size_t past_index = node.is("com.microsoft.MultiHeadAttention")    ? 6
                              : node.is("com.microsoft.GroupQueryAttention") ? 3
                                                                             : 4;
    const Value* past = node.input(past_index);
    if (past && past->rank() >= 4) add_cache(past->dim(-2), query.dim(-2));
  }

  void visit_layout(const Node& node) {
    const Value& data = *node.input(0);
    const Value* operand = node.input(1);
    const auto axis = normalized_axis(node.int_attr("axis", node.is("TopK") ? -1 : 0), data.rank());
    if ((node.is("Reshape") || has_trait(node, Trait::ShufflesPixels)) &&
        has_shape(node.output())) {
      equal(product(*data.shape), product(*node.output()->shape));
    } else if (node.is("Expand") && operand && operand->elements) {
      broadcast(*data.shape, *operand->elements);
    } else if (node.is("Squeeze")) {
      for (const int64_t squeezed : ints_operand(node, "axes", 1).value_or(Ints{})) {
        if (const auto normal = normalized_axis(squeezed, data.rank())) equal(data.dim(*normal), 1);
      }
    } else if (node.is("Gather|TopK") && axis && operand && operand->elements) {
      for (const Dim& index : *operand->elements) {
        at_least(data.dim(*axis), node.is("TopK") ? index : max_of(index + 1, 0 - index));
      }
    } else if (node.is("Split") && axis) {
      visit_split(node, *axis);
    }
  }

  void visit_split(const Node& node, int64_t axis) {
    Dim total = 0;
    for (const Value* part : node.outputs()) {
      if (!part || part->rank() != node.input(0)->rank()) return;
      total = total + part->dim(axis);
    }
    equal(total, node.input(0)->dim(axis));
  }

  void add_cache(const Dim& past, const Dim& added) {
    if (!past.is_constant() && past != added) uses_.caches.push_back({past, past + added});
  }

  /// A dynamic size of 1 would do too, but would test less.
  void broadcast(std::span<const Dim> a, std::span<const Dim> b) {
    for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
      const Dim& left = a[a.size() - back];
      const Dim& right = b[b.size() - back];
      if (left == 1 || right == 1 || left == right) continue;
      // The sizes within each were made equal when they met, so one stands for all.
      equal(broadcast_operands(left).front(), broadcast_operands(right).front());
    }
  }

  void equal(const Dim& a, const Dim& b) {
    if (a != b) add({a - b, true, is_unconditional_, is_in_else_});
  }

  void at_least(const Dim& size, const Dim& minimum) {
    add({size - minimum, false, is_unconditional_, is_in_else_});
  }

  void add(SizeCondition constraint) {
    if (constraint.excess.is_constant() || uses_.constraints.size() >= kMaxConstraints) return;
    if (seen_.emplace(constraint.excess.hash(), constraint.is_exact, is_in_else_).second) {
      uses_.constraints.push_back(std::move(constraint));
    }
  }

  const ShapeAnalysis& shapes_;
  AxisUses uses_;
  bool is_unconditional_ = true;
  std::optional<bool> is_in_else_;
  std::set<std::tuple<size_t, bool, std::optional<bool>>> seen_;
  std::unordered_set<size_t> seen_spatial_;
};

}  // namespace

AxisUses gather_axis_uses(const Model& model, const ShapeAnalysis& shapes) {
  return UseGatherer(shapes).gather(model);
}

}  // namespace onnx_opt
