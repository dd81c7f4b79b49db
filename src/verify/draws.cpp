#include "verify/draws.hpp"

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

std::vector<Value*> random_results(const Model& model) {
  std::vector<Value*> results;
  for (const Node* node : all_nodes(model.graph())) {
    const bool is_read = node->output() && node->output()->is_used();
    if (is_read && draws_random_numbers(*node)) results.push_back(node->output());
  }
  return results;
}

/// Those of `values` whose name none of `others` has.
std::vector<Value*> without_namesake(std::vector<Value*> values, std::span<Value* const> others) {
  std::unordered_set<std::string_view> names;
  for (const Value* other : others) names.insert(other->name);
  std::erase_if(values, [&](const Value* value) { return names.contains(value->name); });
  return values;
}

}  // namespace

std::optional<Model> with_same_draws(const Model& expected, const Model& actual) {
  const std::vector<Value*> wanted = random_results(expected);
  if (wanted.empty()) return std::nullopt;
  Model copy = actual.clone();
  const std::vector<Value*> present = random_results(copy);
  std::unordered_map<std::string, std::deque<std::string>> names_by_operator;
  for (const Value* value : without_namesake(wanted, present)) {
    names_by_operator[value->producer()->op].push_back(value->name);
  }
  for (Value* value : without_namesake(present, wanted)) {
    std::deque<std::string>& names = names_by_operator[value->producer()->op];
    if (names.empty()) continue;
    value->name = names.front();
    names.pop_front();
  }
  return copy;
}

std::optional<Model> with_seeds(const Model& model, uint64_t seed) {
  // Most operators take the seed as a float32.
  constexpr uint64_t kSeeds = 1 << 24;
  if (random_results(model).empty()) return std::nullopt;
  Model copy = model.clone();
  for (const Value* result : random_results(copy)) {
    Node& node = *result->producer();
    if (node.find_attribute("seed") || (node.is("Dropout") && node.opset() < 12)) continue;
    const auto own = static_cast<int64_t>((std::hash<std::string>()(result->name) + seed) % kSeeds);
    node.attributes.push_back(node.is("Dropout") ? Attribute{"seed", own}
                                                 : Attribute{"seed", static_cast<float>(own)});
  }
  return copy;
}

}  // namespace onnx_opt
