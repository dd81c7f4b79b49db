#include "api/pass_names.hpp"

#include <algorithm>
#include <vector>

#include "api/spelling.hpp"
#include "base/error.hpp"
#include "passes/pipeline.hpp"

namespace onnx_opt {

std::vector<std::string> pass_and_rule_names() {
  std::vector<std::string> names;
  for (const PassDescription& pass : list_passes()) {
    names.push_back(pass.name);
    for (const RuleDescription& rule : pass.rules) names.push_back(rule.name);
  }
  return names;
}

void check_pass_names(std::span<const std::string> names, const Rules& extra_rules,
                      const Rules& file_rules) {
  if (names.empty()) return;
  std::vector<std::string> known = pass_and_rule_names();
  if (!extra_rules.empty()) known.emplace_back("custom");
  for (const Rule& rule : extra_rules) known.push_back(rule.name);
  if (!file_rules.empty()) known.emplace_back(kFileRulesPass);
  for (const Rule& rule : file_rules) known.push_back(rule.name);

  for (const std::string& name : names) {
    if (std::ranges::find(known, name) != known.end()) continue;
    const auto nearest = nearest_name(name, known);
    fail("there is no pass or rule '{}'.{} --list-passes names them all", name,
         nearest ? text(" Did you mean '{}'?", *nearest) : "");
  }
}

std::string pass_list_text(const TextStyle& style) {
  const std::vector<PassDescription> passes = list_passes();
  size_t column = 0;
  for (const PassDescription& pass : passes) {
    column = std::max(column, pass.name.size());
    for (const RuleDescription& rule : pass.rules) column = std::max(column, rule.name.size() + 2);
  }
  const auto entry = [&](const std::string& name, const std::string& summary) {
    return wrapped(text("{:{}}  ", name, column), summary, style);
  };
  std::string result;
  for (const PassDescription& pass : passes) {
    if (!result.empty()) result += '\n';
    result += painted(entry(pass.name, pass.summary), Colour::Bold, style);
    for (const RuleDescription& rule : pass.rules) result += entry("  " + rule.name, rule.summary);
  }
  return result;
}

}  // namespace onnx_opt
