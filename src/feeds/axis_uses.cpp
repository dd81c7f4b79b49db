#include "feeds/axis_uses.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/operands.hpp"

namespace onnx_opt {
namespace {

/// Real models have dozens. Beyond this many, trial runs decide alone.
constexpr size_t kMaxConstraints = 1000;

bool has_shape(const Value* value) { return value && value->shape; }

/// Whether `value` is a graph input, or a part of one.
bool is_cut_from_input(const Value* value) {
  constexpr int kMaxSteps = 4;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Node* node = produced_by(value, "Identity|Cast|Gather|Split|Slice|Squeeze|Transpose");
    if (!node) break;
    value = node->input(0);
  }
  return value && value->is_input() && !value->graph().owner();
}

class UseGatherer {
 public:
  AxisUses gather(const Model& model, const ShapeAnalysis& shapes) {
    visit_graph(model.graph(), shapes);
    is_unconditional_ = true;
    for (const SizeConstraint& proven : shapes.constraints()) adopt(proven);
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

  void visit_graph(const Graph& graph, const ShapeAnalysis& shapes) {
    is_unconditional_ = false;
    for (const SizeConstraint& proven : shapes.constraints(graph)) adopt(proven);
    for (const Node* node : graph.nodes()) {
      is_unconditional_ = !graph.owner();
      if (has_shape(node->input(0))) visit(*node);
      // The two branches of an If may contradict each other, so only one is heard.
      for (const std::string_view body : {"then_branch", "body"}) {
        if (const Graph* subgraph = node->graph_attr(body)) visit_graph(*subgraph, shapes);
      }
    }
  }

  void visit(const Node& node) {
    if (node.is("Add|Sub|Mul|Div|Pow|Mod|And|Or|Xor|Equal|Less|LessOrEqual|Greater|"
                "GreaterOrEqual|Where|Min|Max|Sum|Mean|PRelu")) {
      visit_elementwise(node);
    } else if (node.is("MatMul|MatMulInteger")) {
      visit_product(node);
    } else if (node.is("Conv|ConvTranspose|ConvInteger|MaxPool|AveragePool|LpPool")) {
      visit_window(node);
    } else if (node.is("Concat")) {
      visit_concat(node);
    } else if (node.is("Softmax|LogSoftmax|ArgMax|ArgMin")) {
      for (const Dim& size : *node.input(0)->shape) at_least(size, 1);
    } else if (node.is("Attention|com.microsoft.Attention|com.microsoft.MultiHeadAttention|"
                       "com.microsoft.GroupQueryAttention")) {
      visit_fused_attention(node);
    } else {
      visit_layout(node);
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

  void visit_product(const Node& node) {
    const Value& a = *node.input(0);
    const Value* b = node.input(1);
    if (a.rank() < 1 || !b || b->rank() < 1) return;
    equal(a.dim(-1), b->dim(b->rank() == 1 ? 0 : -2));
    if (a.rank() > 2 && b->rank() > 2) {
      broadcast(std::span(*a.shape).first(a.rank() - 2), std::span(*b->shape).first(b->rank() - 2));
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
    if (node.is("Reshape|DepthToSpace|SpaceToDepth") && has_shape(node.output())) {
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
      if (left != 1 && right != 1) equal(left, right);
    }
  }

  void equal(const Dim& a, const Dim& b) {
    if (a != b) add({a - b, true, is_unconditional_});
  }

  void at_least(const Dim& size, const Dim& minimum) {
    add({size - minimum, false, is_unconditional_});
  }

  void add(SizeCondition constraint) {
    if (constraint.excess.is_constant() || uses_.constraints.size() >= kMaxConstraints) return;
    if (seen_.insert(constraint.excess.hash() * 2 + (constraint.is_exact ? 1 : 0)).second) {
      uses_.constraints.push_back(std::move(constraint));
    }
  }

  AxisUses uses_;
  bool is_unconditional_ = true;
  std::unordered_set<size_t> seen_;
  std::unordered_set<size_t> seen_spatial_;
};

}  // namespace

AxisUses gather_axis_uses(const Model& model, const ShapeAnalysis& shapes) {
  return UseGatherer().gather(model, shapes);
}

}  // namespace onnx_opt
