#include "passes/function_rule.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "ir/operands.hpp"
#include "ops/traits.hpp"
#include "schema/text_functions.hpp"

namespace onnx_opt {
namespace {

using Patterns = std::unordered_map<const Value*, Pattern>;

bool is_one_float(const Tensor& tensor) {
  return tensor.size() == 1 && is_float(tensor.dtype()) && is_plain_number(tensor.dtype());
}

Pattern pattern_of(const Value* value, Patterns& patterns) {
  if (!value) return omitted();
  if (const auto found = patterns.find(value); found != patterns.end()) return found->second;
  const auto made = [&](Pattern pattern) {
    return patterns.emplace(value, std::move(pattern)).first->second;
  };
  const Node* node = value->producer();
  if (is_one_float(value->constant)) return made(number(value->constant.double_at(0)));
  if (value->constant || (node && node->op == kBoundConstant)) return made(constant());
  if (!node) return made(any());
  std::vector<Pattern> inputs;
  for (const Value* input : node->inputs()) inputs.push_back(pattern_of(input, patterns));
  return made(op(node->full_op(), std::move(inputs)));
}

/// Floats keep their values, whichever floating-point type a rule spells them in.
Tensor in_type(const Tensor& tensor, DType type) {
  const auto is_plain_float = [](DType t) { return is_float(t) && is_plain_number(t); };
  if (!is_plain_float(tensor.dtype()) || !is_plain_float(type)) return tensor;
  return Tensor::from_doubles(type, tensor.dims(), tensor.to_doubles());
}

/// The constant as the attribute `name` of a Constant node would hold it.
std::optional<Attribute::Content> as_attribute(const Value& constant, const std::string& name) {
  if (name == "value") return constant.constant;
  const std::optional<Ints> ints = known_ints(&constant);
  if (name == "value_ints" && ints && constant.rank() == 1) return *ints;
  if (name == "value_int" && ints && ints->size() == 1) return ints->front();
  if (name == "value_float" && is_one_float(constant.constant))
    return static_cast<float>(constant.constant.double_at(0));
  return std::nullopt;
}

Tensor as_tensor(const Attribute::Content& content) {
  if (const auto* tensor = std::get_if<Tensor>(&content)) return *tensor;
  if (const auto* ints = std::get_if<Ints>(&content)) return Tensor::list(*ints);
  if (const auto* whole = std::get_if<int64_t>(&content))
    return Tensor::list({*whole}).reshaped({});
  if (const auto* real = std::get_if<float>(&content)) return Tensor::scalar(DType::Float, *real);
  throw Declined(decline("other-attribute", "a Constant is given an attribute that is no number"));
}

/// What the names of a rule stand for at one match. A mismatch throws Declined.
class Binding {
 public:
  Binding(const Graph& from, const Patterns& patterns, const Match& match) : from_(from) {
    const std::vector<Node*> nodes = from.nodes();
    nodes_[nodes.back()] = &match.root();
    // Readers come first, so each node has been bound by the time it is compared.
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if ((*node)->op == kBoundConstant) continue;
      compare(**node, *nodes_.at(*node));
      for (const Value* input : (*node)->inputs()) {
        if (input) bind(*input, *match[patterns.at(input)]);
      }
    }
  }

  Outcome replace_with(const Graph& to, Patch& patch) {
    for (size_t index = 0; index < to.inputs().size(); ++index)
      values_[to.inputs()[index].value] = values_[from_.inputs()[index].value];
    for (const Node* node : to.nodes()) {
      if (node->op != kBoundConstant) emit(*node, patch);
    }
    Outcome outcome;
    for (size_t index = 0; index < to.outputs().size(); ++index) {
      const Value& result = *from_.outputs()[index].value;
      const Value* old = nodes_.at(result.producer())->output(result.output_index());
      if (old) outcome = patch.replace(old, operand(to.outputs()[index].value, old->dtype, patch));
    }
    return outcome;
  }

 private:
  void bind(const Value& wanted, const Value& found) {
    values_[&wanted] = &found;
    const Node* node = wanted.producer();
    if (node && node->op == kBoundConstant) {
      const Attribute& attribute = node->attributes.front();
      const auto content = as_attribute(found, attribute.name);
      if (!content)
        throw Declined(decline("other-constant", "'{}' is no {}", found.name, attribute.name));
      bind(attribute, content, found.name);
    } else if (node) {
      const Node* bound = nodes_.emplace(node, found.producer()).first->second;
      if (bound != found.producer() || wanted.output_index() != found.output_index())
        throw Declined(
            decline("other-result", "'{}' is another result than the rule's", found.name));
    } else if (wanted.constant && !is_one_float(wanted.constant) &&
               in_type(wanted.constant, found.dtype) != found.constant) {
      throw Declined(
          decline("other-constant", "'{}' is not the rule's '{}'", found.name, wanted.name));
    }
  }

  void bind(const Attribute& wanted, const std::optional<Attribute::Content>& found,
            const std::string& where) {
    const auto reference = reference_in(wanted);
    const bool agrees = reference ? attributes_.emplace(*reference, found).first->second == found
                                  : found == wanted.content;
    if (!agrees)
      throw Declined(decline("other-attribute", "'{}' has another {}", where, wanted.name));
  }

  void compare(const Node& wanted, const Node& found) {
    for (size_t index = wanted.inputs().size(); index < found.inputs().size(); ++index) {
      if (found.input(index))
        throw Declined(
            decline("more-inputs", "'{}' has more inputs than the rule's", found.label()));
    }
    const Attributes theirs = effective_attributes(found), ours = effective_attributes(wanted);
    for (const Attribute& attribute : ours) {
      const auto same = std::ranges::find(theirs, attribute.name, &Attribute::name);
      if (same != theirs.end()) {
        bind(attribute, same->content, found.label());
      } else if (wanted.find_attribute(attribute.name)) {
        bind(attribute, std::nullopt, found.label());
      }
    }
    for (const Attribute& attribute : found.attributes) {
      if (std::ranges::count(ours, attribute.name, &Attribute::name) == 0)
        bind(attribute, std::nullopt, found.label());
    }
  }

  /// A floating-point constant of the rule takes the `type` of what it is combined with.
  const Value* operand(const Value* value, DType type, Patch& patch) const {
    if (!value) return nullptr;
    if (const auto found = values_.find(value); found != values_.end()) return found->second;
    Tensor tensor = value->constant;
    if (!tensor) {
      const auto& content = attributes_.at(*reference_in(value->producer()->attributes.front()));
      if (!content)
        throw Declined(decline("other-attribute", "'{}' has no value here", value->name));
      tensor = as_tensor(*content);
    }
    if (in_type(tensor, type).dtype() == tensor.dtype()) return patch.constant(tensor);
    return patch.numbers(type, tensor.dims(), tensor.to_doubles());
  }

  DType data_type(const Node& node) const {
    if (has_trait(node, Trait::TakesSizes | Trait::Quantizes) && !has_trait(node, Trait::Fills))
      return DType::Undefined;
    for (const Value* input : node.inputs()) {
      const auto found = values_.find(input);
      if (found != values_.end() && is_float(found->second->dtype)) return found->second->dtype;
    }
    return DType::Undefined;
  }

  void emit(const Node& node, Patch& patch) {
    Inputs inputs;
    for (const Value* input : node.inputs())
      inputs.push_back(operand(input, data_type(node), patch));
    Attributes attributes;
    for (const Attribute& attribute : node.attributes) {
      const auto reference = reference_in(attribute);
      const auto content = reference ? attributes_.at(*reference) : attribute.content;
      if (content) attributes.push_back({attribute.name, *content});
    }
    Scope& scope = patch.root().graph().scope();
    if (scope.opset(node.domain) == 0) scope.set_opset(node.domain, node.opset());
    const Node& made = patch.add_node(node.full_op(), inputs, attributes, node.outputs().size());
    if (const auto objection = standard_objection(made))
      throw Declined(decline("not-valid", "{}", *objection));
    for (const Value* output : node.outputs()) {
      if (output) values_[output] = made.output(output->output_index());
    }
  }

  const Graph& from_;
  std::unordered_map<const Node*, const Node*> nodes_;
  std::unordered_map<const Value*, const Value*> values_;
  /// Nothing where the matched node leaves out an attribute that has no default.
  std::map<std::string, std::optional<Attribute::Content>> attributes_;
};

}  // namespace

Rule function_rule(std::string name, std::shared_ptr<const Model> from,
                   std::shared_ptr<const Model> to) {
  Patterns patterns;
  const Pattern root = pattern_of(from->graph().nodes().back()->output(), patterns);
  const auto rewrite = [patterns, from = std::move(from), to = std::move(to)](const Match& match,
                                                                              Patch& patch) {
    // The user may be after an operator that their engine has, at any price.
    patch.known_to_pay();
    return Binding(from->graph(), patterns, match).replace_with(to->graph(), patch);
  };
  return {std::move(name), "From a rules file", root, rewrite, kRegroups, kFusion};
}

}  // namespace onnx_opt
