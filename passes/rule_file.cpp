#include "passes/rule_file.hpp"

#include <algorithm>
#include <memory>
#include <set>

#include "base/error.hpp"
#include "passes/function_rule.hpp"
#include "passes/pipeline.hpp"
#include "schema/operators.hpp"
#include "schema/text_functions.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kFrom = "_from", kTo = "_to";

std::set<std::string> references_in(const Graph& graph) {
  std::set<std::string> names;
  for (const Node* node : graph.nodes()) {
    for (const Attribute& attribute : node->attributes) {
      if (const auto name = reference_in(attribute)) names.insert(*name);
    }
  }
  return names;
}

void require_plain_nodes(const TextFunction& function) {
  for (const Node* node : function.body.graph().nodes()) {
    const auto reject = [&](std::string_view fault) {
      fail("{}: in {}, {} {}", function.place, function.name, node->op, fault);
    };
    if (!node->subgraphs().empty()) reject("has a subgraph, which a rule cannot have");
    if (!node->output()) reject("has no first result");
    if (node->op == kBoundConstant && node->attributes.size() != 1) reject("needs one attribute");
    if (node->domain.empty() && node->op != kBoundConstant && !is_known_operator(*node))
      reject(text("is no operator of opset {}", node->opset()));
  }
}

/// Why `from` cannot be matched and replaced with `to`; empty if it can.
std::string obstacle(const Graph& from, const Graph& to) {
  if (from.inputs().size() != to.inputs().size() || from.outputs().size() != to.outputs().size())
    return "its two functions differ in their numbers of inputs or outputs";
  const auto is_computed = [](const Port& port) {
    return port.value->producer() && port.value->producer()->op != kBoundConstant;
  };
  if (from.outputs().empty() || !std::ranges::all_of(from.outputs(), is_computed))
    return "each output of its pattern must be the result of a node";
  const std::vector<Node*> nodes = from.nodes();
  for (const Node* node : nodes) {
    if (node != nodes.back() && !depends_on(*nodes.back()->output(), *node))
      return text("'{}' does not lead to the last node of its pattern", node->label());
  }
  for (size_t index = 0; index < from.inputs().size(); ++index) {
    if (to.inputs()[index].value->is_used() && !from.inputs()[index].value->is_used())
      return text("its pattern does not read the input '{}'", from.inputs()[index].name);
  }
  const std::set<std::string> bound = references_in(from);
  for (const std::string& name : references_in(to)) {
    if (!bound.contains(name)) return text("its pattern does not bind @{}", name);
  }
  return "";
}

bool is_one_custom_operator(const Graph& graph) {
  std::vector<Node*> nodes = graph.nodes();
  std::erase_if(nodes, [](const Node* node) { return node->op == kBoundConstant; });
  return nodes.size() == 1 && !is_known_operator(*nodes.front());
}

/// The name without its ending.
std::string rule_name(const TextFunction& function) {
  for (const std::string_view ending : {kFrom, kTo}) {
    if (function.name.ends_with(ending) && function.name != ending)
      return function.name.substr(0, function.name.size() - ending.size());
  }
  fail("{}: the name {} does not end in _from or _to", function.place, function.name);
}

}  // namespace

void FileRules::add(const std::string& source, const std::string& file) {
  const auto functions = std::make_shared<std::vector<TextFunction>>(parse_functions(source, file));
  if (functions->empty()) fail("{} holds no rule", file);
  for (const TextFunction& function : *functions) {
    require_plain_nodes(function);
    if (&*std::ranges::find(*functions, function.name, &TextFunction::name) != &function)
      fail("{}: {} is defined twice", function.place, function.name);
    const std::string name = rule_name(function);
    const bool is_pattern = function.name.ends_with(kFrom);
    const std::string other_name = name + std::string(is_pattern ? kTo : kFrom);
    const auto other = std::ranges::find(*functions, other_name, &TextFunction::name);
    if (other == functions->end())
      fail("{}: {} has no {}", function.place, function.name, other_name);
    if (!is_pattern) continue;

    const std::shared_ptr<const Model> from(functions, &function.body), to(functions, &other->body);
    if (const std::string fault = obstacle(from->graph(), to->graph()); !fault.empty())
      fail("{}: the rule {} cannot be used: {}", function.place, name, fault);
    rules.push_back(function_rule(name, from, to));
    if (is_one_custom_operator(to->graph()) && obstacle(to->graph(), from->graph()).empty())
      definitions.emplace_back(function_rule(name, to, from)).numerics = kExact;
  }
}

void FileRules::expand_custom_operators(Model& model) const {
  run_pipeline(model, {.only = {std::string(kFileRulesPass)}, .file_rules = definitions});
}

}  // namespace onnx_opt
