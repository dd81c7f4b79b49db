#include "api/requirements.hpp"

#include <algorithm>
#include <array>

#include "api/option_text.hpp"
#include "api/spelling.hpp"
#include "base/error.hpp"
#include "report/numbers.hpp"
#include "schema/checker.hpp"
#include "schema/operators.hpp"

namespace onnx_opt {
namespace {

using Kind = Requirement::Kind;

std::string bare_op(const std::string& full_op) { return full_op.substr(full_op.rfind('.') + 1); }

bool is_operator_name(const std::string& op, int64_t opset) {
  Model probe;
  probe.scope().set_opset("", opset);
  probe.scope().set_opset(kMicrosoftDomain, 1);
  const auto is_known = [&probe](const std::string& full_op) {
    return is_known_operator(*probe.graph().make_node(full_op, {}, {}, {}));
  };
  return is_known(op) || is_known(text("{}.{}", kMicrosoftDomain, op));
}

RequirementResult verified(const Verification& verification) {
  if (verification.status == VerificationStatus::Passed) return {.met = true};
  const std::string reason = verification.reason.empty() ? "" : ": " + verification.reason;
  return {.detail =
              text("the verification's status is {}{}", status_name(verification.status), reason)};
}

RequirementResult attention_fused(const Journal& journal, const Model& output) {
  if (output.opset() > newest_opset()) {
    return {.detail = text("the operators of opset {} are not known, so none was looked at",
                           output.opset())};
  }
  if (functions_use(output, "Softmax"))
    return {.detail = "a Softmax in a function that could not be inlined was not looked at"};
  const auto [fused, unfused] = count_attention(journal);
  if (unfused == 0) return {.met = true};
  return {.detail = text("{} of {} stayed unfused", unfused,
                         counted(fused + unfused, "attention block"))};
}

RequirementResult operator_count(const Requirement& requirement, const ModelSummary& model) {
  int64_t found = 0;
  for (const auto& [op, count] : model.operators) {
    if (op == requirement.op || bare_op(op) == requirement.op) found += count;
  }
  const bool met = found == requirement.count ||
                   requirement.kind == (found > requirement.count ? Kind::AtLeast : Kind::AtMost);
  if (met) return {.met = true};
  return {.detail = text("the output has {}", counted(found, requirement.op + " node"))};
}

RequirementResult evaluate(const Requirement& requirement, const OptimizeResult& result,
                           const Model& output) {
  if (requirement.kind == Kind::Verified) return verified(result.verification);
  if (requirement.kind == Kind::Attention) return attention_fused(result.journal, output);
  return operator_count(requirement, result.after);
}

}  // namespace

Requirement parse_requirement(std::string_view source) {
  std::string spelling(source);
  std::erase(spelling, ' ');
  if (spelling == "verified") return {.spelling = spelling, .kind = Kind::Verified};
  if (spelling == "attention") return {.spelling = spelling, .kind = Kind::Attention};

  const size_t sign = std::min(spelling.find_first_of("<>="), spelling.size());
  const std::string_view rest = std::string_view(spelling).substr(sign);
  for (const auto& [symbol, kind] : {std::pair<std::string_view, Kind>{">=", Kind::AtLeast},
                                     {"<=", Kind::AtMost},
                                     {"==", Kind::Exactly},
                                     {"=", Kind::Exactly}}) {
    if (sign == 0 || !rest.starts_with(symbol)) continue;
    if (const auto count = parse_integer(rest.substr(symbol.size())); count && *count >= 0) {
      return {.spelling = spelling, .kind = kind, .op = spelling.substr(0, sign), .count = *count};
    }
  }
  const std::array<std::string, 2> words{"verified", "attention"};
  if (const auto nearest = nearest_name(spelling, words); nearest && rest.empty()) {
    fail("cannot require '{}'. Did you mean '{}'?", source, *nearest);
  }
  fail("cannot require '{}'. Write verified, attention, OP=N, OP>=N or OP<=N", source);
}

void check_operator_names(std::span<const Requirement> requirements, const Model& model) {
  for (const Requirement& requirement : requirements) {
    const std::string& op = requirement.op;
    if (op.empty() || is_operator_name(op, newest_opset())) continue;
    std::vector<std::string> known;
    for (const auto& [full_op, count] : count_operators(model)) {
      known.push_back(op.find('.') == std::string::npos ? bare_op(full_op) : full_op);
    }
    if (std::ranges::find(known, op) != known.end()) continue;
    const auto nearest = nearest_name(op, known);
    fail("cannot require {}: '{}' is not an operator{}", requirement.spelling, op,
         nearest ? text(". Did you mean '{}'?", *nearest) : "");
  }
}

std::vector<RequirementResult> evaluate_requirements(std::span<const Requirement> requirements,
                                                     const OptimizeResult& result,
                                                     const Model& output) {
  std::vector<RequirementResult> results;
  for (const Requirement& requirement : requirements) {
    results.push_back(evaluate(requirement, result, output));
    results.back().requirement = requirement.spelling;
  }
  return results;
}

}  // namespace onnx_opt
