#include "shape/inference.hpp"

#include <algorithm>
#include <limits>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "schema/inference.hpp"
#include "shape/scope.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kMaxRank = 64;

using RuleTable = std::unordered_map<std::string, const ShapeRule*>;

/// Of the rules for an operator's traits the first counts, so the most general family is last.
RuleTable make_rule_table() {
  RuleTable table;
  for (const auto family :
       {layout_shape_rules, indexing_shape_rules, generator_shape_rules, reduction_shape_rules,
        spatial_shape_rules, layer_shape_rules, quantized_shape_rules, sequence_shape_rules,
        control_flow_shape_rules, elementwise_shape_rules}) {
    for (const ShapeRule& rule : family()) {
      if (const auto* name = std::get_if<std::string_view>(&rule.operators)) {
        table[std::string(*name)] = &rule;
        continue;
      }
      std::istringstream names(operators_with(std::get<Trait>(rule.operators)));
      for (std::string name; std::getline(names, name, '|');) table.emplace(name, &rule);
    }
  }
  return table;
}

const ShapeRule* rule_for(const Node& node) {
  static const RuleTable table = make_rule_table();
  const auto found = node.domain.empty() ? table.find(node.op) : table.find(node.full_op());
  return found == table.end() ? nullptr : found->second;
}

bool tracks_elements(DType type) {
  return type == DType::Int64 || type == DType::Int32 || type == DType::Bool;
}

void describe_constant(Value& value) {
  const Tensor& tensor = value.constant;
  if (value.elements || !tracks_elements(tensor.dtype()) || tensor.size() > kMaxElements) return;
  const Ints numbers = tensor.to_ints();
  value.elements = Dims(numbers.begin(), numbers.end());
}

void apply(const ShapeRule& rule, Inference& in) {
  const Node& node = in.node();
  for (size_t index = 0; index < node.outputs().size(); ++index) in.out(index).dtype = in.dtype(0);
  if (has_trait(node, Trait::GivesBool)) in.out().dtype = DType::Bool;
  if (rule.types) rule.types(in);
  if (node.outputs().empty()) return;
  const size_t ranked =
      rule.ranked_inputs == ShapeRule::kEveryInput ? node.inputs().size() : rule.ranked_inputs;
  for (size_t index = 0; index < ranked; ++index) {
    if (!in.has_shape(index)) return;
  }
  rule.shapes(in);
}

/// For the rare operators that have no rule here.
void infer_from_schema(Inference& in) {
  const Node& node = in.node();
  const std::vector<InferredType> types = infer_types(node);
  for (size_t index = 0; index < types.size(); ++index) {
    Inferred& result = in.out(index) = {types[index].dtype};
    // Only the file can say what type a custom operator gives.
    if (result.dtype == DType::Undefined && !node.domain.empty() && node.output(index)) {
      result.dtype = node.output(index)->dtype;
    }
    if (!types[index].shape) continue;
    Dims& shape = result.shape.emplace();
    for (const auto& size : *types[index].shape) {
      shape.push_back(size ? *size : in.unknown(shape.size(), index));
    }
  }
}

/// Sizes are taken to fit in 32 bits, but a large number times a size may wrap around.
bool may_wrap_in_32_bits(const Dim& element) {
  constexpr int64_t kMaxCoefficient = 1 << 16;
  const auto is_large = [](const Term& term) {
    return term.coefficient > kMaxCoefficient || term.coefficient < -kMaxCoefficient ||
           bounds_of(dim_of(Term{.factors = term.factors})).low < 0;
  };
  const int64_t limit = element.is_constant() ? std::numeric_limits<int32_t>::max() : 1 << 30;
  return element.offset() > limit || element.offset() < -limit - 1 ||
         std::ranges::any_of(terms_of(element), is_large);
}

bool elements_are_usable(const Inferred& result) {
  if (!result.shape || !tracks_elements(result.dtype)) return false;
  const int64_t count = std::ssize(*result.elements);
  if (count > kMaxElements || product(*result.shape) != count || !constants_of(*result.shape)) {
    return false;
  }
  return result.dtype != DType::Int32 ||
         std::ranges::none_of(*result.elements, may_wrap_in_32_bits);
}

void settle(Inferred& result, const Inference& in) {
  for (auto* dims : {&result.shape, &result.elements}) {
    if (!*dims) continue;
    for (Dim& dim : **dims) dim = in.facts().resolve(dim);
  }
  const auto is_negative = [](const Dim& dim) { return dim.is_constant() && dim.offset() < 0; };
  if (result.shape &&
      (std::ssize(*result.shape) > kMaxRank || std::ranges::any_of(*result.shape, is_negative))) {
    result.shape.reset();
  }
  if (result.elements && !elements_are_usable(result)) result.elements.reset();
  if (!result.shape) return;
  for (const Dim& dim : *result.shape) {
    if (bounds_of(dim).low < 0) in.require_at_most(0, dim);
  }
}

bool clash(std::span<const Dim> a, std::span<const Dim> b) {
  for (auto x = a.rbegin(), y = b.rbegin(); x != a.rend() && y != b.rend(); ++x, ++y) {
    if (x->is_constant() && y->is_constant() && *x != *y && *x != 1 && *y != 1) return true;
  }
  return false;
}

/// The nodes that no result of the graph depends on. A runtime need not run them.
std::unordered_set<const Node*> dead_nodes(std::span<Node* const> nodes) {
  std::unordered_set<const Node*> dead;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto is_live = [&](const Use& use) {
      return !dead.contains(enclosing_node(*use.node, (*node)->graph()));
    };
    const auto is_needed = [&](const Value* value) {
      return value && (value->is_output() || std::ranges::any_of(value->uses(), is_live));
    };
    if (std::ranges::none_of((*node)->outputs(), is_needed)) dead.insert(*node);
  }
  return dead;
}

}  // namespace

Inference::Inference(const Node& node, ShapeScope& scope, Learning learning)
    : node_(node),
      scope_(scope),
      facts_(scope.facts()),
      learning_(learning),
      results_(node.outputs().size() + 1) {}

DType Inference::dtype(size_t index) const {
  return has_input(index) ? node_.input(index)->dtype : DType::Undefined;
}

const Dims& Inference::shape(size_t index) const {
  if (!has_shape(index)) fail("input {} of '{}' has no known rank", index, node_.label());
  return *node_.input(index)->shape;
}

const Dim& Inference::dim(size_t index, int64_t axis) const {
  return shape(index)[axis_in(axis, rank(index))];
}

const Dims* Inference::elements(size_t index) const {
  const Value* value = node_.input(index);
  return value && value->shape && value->elements ? &*value->elements : nullptr;
}

std::optional<Dim> Inference::scalar(size_t index) const {
  const Dims* known = elements(index);
  return known && known->size() == 1 ? std::optional(known->front()) : std::nullopt;
}

std::optional<int64_t> Inference::length(size_t index) const {
  if (!has_shape(index) || rank(index) != 1) return std::nullopt;
  const auto size = dim(index, 0).constant();
  return size && *size <= kMaxRank ? size : std::nullopt;
}

// The last entry takes what a rule says of results that the node does not have.
Inferred& Inference::out(size_t index) { return results_[std::min(index, results_.size() - 1)]; }

Dim Inference::unknown(size_t axis, size_t output) const {
  const Value* value = node_.output(output);
  return value ? facts_.symbols().axis(*value, axis) : Dim();
}

Dims Inference::unknown_shape(int64_t rank, size_t output) const {
  Dims shape;
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(unknown(axis, output));
  return shape;
}

void Inference::cannot_run(std::string reason) const {
  if (learning_ == Learning::Facts) scope_.note_fault(node_, std::move(reason));
}

Dim Inference::equal(const Dim& a, const Dim& b) const {
  if (a == b) return a;
  if ((a - b).is_constant())
    cannot_run(text("the sizes {} and {} must be equal", a.to_string(), b.to_string()));
  if (learning_ == Learning::Facts) facts_.require_equal(a, b);
  const auto weight = [](const Dim& dim) { return dim.terms() ? dim.terms()->weight : 0; };
  return weight(b) < weight(a) ? b : a;
}

Dims Inference::broadcast(std::span<const Dim> a, std::span<const Dim> b) const {
  if (a.size() < b.size()) std::swap(a, b);
  // Before opset 7, an attribute says which axes meet.
  if (clash(a, b) && !node_.find_attribute("axis"))
    cannot_run(text("{} and {} do not broadcast", dims_text(a), dims_text(b)));
  Dims result(a.begin(), a.end());
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Dim& size = result[a.size() - b.size() + axis];
    if (learning_ == Learning::Facts) facts_.require_broadcast(size, b[axis]);
    size = broadcast_of(size, b[axis]);
  }
  return result;
}

void Inference::check_parameter(size_t index, const Dims& shape) const {
  const Value* parameter = node_.input(index);
  if (parameter && parameter->shape && clash(shape, *parameter->shape))
    cannot_run(text("'{}' of shape {} does not fit {}", parameter->name,
                    dims_text(*parameter->shape), dims_text(shape)));
}

void Inference::require_at_most(const Dim& a, const Dim& b) const {
  if (a.is_constant() && b.is_constant() && a.offset() > b.offset())
    cannot_run(text("it needs a size of at least {} and gets {}", a.offset(), b.offset()));
  if (learning_ == Learning::Facts) facts_.require_at_most(a, b);
}

void Inference::require_positive(const Dim& size) const {
  if (size.is_constant() && size.offset() < 1)
    cannot_run(text("an axis of its result would have size {}", size.offset()));
  if (learning_ == Learning::Facts) facts_.require_positive(size);
}

Dim Inference::divide(const Dim& size, const Dim& divisor) const {
  if (divisor == 0) fail("'{}' divides a size by 0", node_.label());
  if (size.is_constant() && divisor.is_constant() && !exact_div(size, divisor))
    cannot_run(text("{} is no multiple of {}", size.offset(), divisor.offset()));
  if (learning_ == Learning::Facts) facts_.require_multiple(size, divisor);
  return floor_div(facts_.resolve(size), facts_.resolve(divisor));
}

bool infer_node(Node& node, ShapeScope& scope, Learning learning) {
  for (Value* input : node.inputs()) {
    if (input && input->constant) describe_constant(*input);
  }
  Inference in(node, scope, learning);
  try {
    const ShapeRule* rule = rule_for(node);
    rule ? apply(*rule, in) : infer_from_schema(in);
  } catch (const std::exception&) {
    // The node is invalid and cannot run. That is for the checker or the runtime to report.
    for (size_t index = 0; index < node.outputs().size(); ++index) in.out(index).shape.reset();
  }
  bool changed = false;
  for (Value* value : node.outputs()) {
    if (!value) continue;
    Inferred& result = in.out(value->output_index());
    settle(result, in);
    changed |= value->dtype != result.dtype || value->shape != result.shape ||
               value->elements != result.elements;
    value->dtype = result.dtype;
    value->shape = std::move(result.shape);
    value->elements = std::move(result.elements);
  }
  return changed;
}

void infer_graph(const Graph& graph, ShapeScope& scope, Learning learning) {
  for (Value* constant : graph.constants()) {
    if (constant->constant) describe_constant(*constant);
  }
  const std::vector<Node*> nodes = graph.nodes();
  const std::unordered_set<const Node*> dead = dead_nodes(nodes);
  for (Node* node : nodes)
    infer_node(*node, scope, dead.contains(node) ? Learning::None : learning);
}

void same_shape(Inference& in) { in.out().shape = in.shape(0); }

DType type_attribute(const Node& node, std::string_view attribute, DType fallback) {
  const auto type = static_cast<DType>(node.int_attr(attribute, 0));
  return type == DType::Undefined ? fallback : type;
}

}  // namespace onnx_opt
