// Where, Not and comparisons.

#include <array>

#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

/// The operand that a Where returns whatever its inputs hold, or null.
const Value* foregone_choice(const Node& where) {
  if (where.input(1) == where.input(2)) return where.input(1);
  if (const auto condition = uniform_number(where.input(0))) {
    return where.input(*condition != 0 ? 1 : 2);
  }
  const bool returns_condition = where.output()->dtype == DType::Bool &&
                                 uniform_number(where.input(1)) == 1 &&
                                 uniform_number(where.input(2)) == 0;
  return returns_condition ? where.input(0) : nullptr;
}

Outcome remove_where(const Node& where, Patch& patch) {
  const Value* chosen = foregone_choice(where);
  if (!chosen) return no_match();
  if (!same_shape(*chosen, *where.output())) {
    return decline("broadcasts", "the other operands may widen {}", chosen->name);
  }
  return patch.replace(where.output(), chosen);
}

Outcome swap_branches(const Node& where, Patch& patch) {
  const Node* negation = produced_by(where.input(0), "Not");
  if (!negation) return no_match();
  return patch.replace(where.output(),
                       patch.add("Where", {negation->input(0), where.input(2), where.input(1)}));
}

Outcome invert_comparison(const Node& negation, Patch& patch) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kOpposites = {{
      {"Less", "GreaterOrEqual"},
      {"Greater", "LessOrEqual"},
      {"LessOrEqual", "Greater"},
      {"GreaterOrEqual", "Less"},
  }};
  for (const auto& [name, opposite] : kOpposites) {
    const Node* comparison = private_producer(negation.input(0), name, negation);
    if (!comparison || patch.opset() < 12) continue;
    const DType type = comparison->input(0)->dtype;
    if (is_float(type)) return decline("may-be-nan", "a NaN fails both a test and its opposite");
    if (type != DType::Int32 && type != DType::Int64) return no_match();
    return patch.replace(negation.output(), patch.add(opposite, inputs_of(*comparison)));
  }
  return no_match();
}

/// Equal(flag, true) -> flag, and Equal(flag, false) -> Not(flag)
Outcome remove_boolean_test(const Node& equal, Patch& patch) {
  const Value* flag = equal.input(equal.input(0)->constant ? 1 : 0);
  const Value* constant = other_operand(equal, flag);
  const auto truth = flag->dtype == DType::Bool ? uniform_number(constant) : std::nullopt;
  if (!truth) return no_match();
  if (!broadcasts_to(*constant, *flag))
    return decline("broadcasts", "{} may widen {}", constant->name, flag->name);
  return patch.replace(equal.output(), *truth != 0 ? flag : patch.add("Not", {flag}));
}

}  // namespace

Rules logic_rules() {
  return {
      {"no-op-where", "Removes a Where whose choice is known beforehand", op("Where"), remove_where,
       kExact},
      {"where-not", "Swaps the branches of a Where to drop a Not before it", op("Where"),
       swap_branches, kExact},
      {"invert-comparison", "Turns the Not of an integer comparison into the opposite comparison",
       op("Not"), invert_comparison, kExact},
      {"boolean-test", "Removes the comparison of a boolean with a constant", op("Equal"),
       remove_boolean_test, kExact},
  };
}

}  // namespace onnx_opt
