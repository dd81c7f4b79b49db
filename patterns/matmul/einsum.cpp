// An Einsum that is a matrix product or a permutation, as MatMul and Transpose. Runtimes run those
// faster, and the other rules understand them.

#include <algorithm>
#include <cctype>

#include "patterns/analysis/assumptions.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_shape.hpp"

namespace onnx_opt {
namespace {

/// A value with one letter for each axis. The axes of an ellipsis are digits, counted from its end.
struct Term {
  const Value* value;
  std::string axes;

  bool has(char axis) const { return axes.find(axis) != std::string::npos; }
  const Dim& size(char axis) const { return value->dim(static_cast<int64_t>(axes.find(axis))); }
  Dims sizes(std::string_view some) const {
    Dims dims;
    for (const char axis : some) dims.push_back(size(axis));
    return dims;
  }
};

struct Equation {
  std::vector<Term> operands;
  Term result;
};

/// Absent if the labels do not fit the rank, or one repeats (a diagonal).
std::optional<Term> parse_term(std::string labels, const Value* value) {
  constexpr std::string_view kEllipsisAxes = "9876543210";
  if (const size_t dots = labels.find("..."); dots != std::string::npos) {
    const int64_t hidden = value->rank() - (std::ssize(labels) - 3);
    if (hidden < 0 || hidden > std::ssize(kEllipsisAxes)) return std::nullopt;
    labels.replace(dots, 3, kEllipsisAxes.substr(kEllipsisAxes.size() - hidden));
  }
  const auto is_unique = [&](char axis) { return std::ranges::count(labels, axis) == 1; };
  if (std::ssize(labels) != value->rank() || !std::ranges::all_of(labels, is_unique)) {
    return std::nullopt;
  }
  return Term{value, labels};
}

/// Without "->", the result has the labels that occur once, in alphabetical order.
std::string implicit_result(const std::string& operands) {
  std::string labels;
  for (const char label : operands) {
    const bool is_letter = std::isalpha(static_cast<unsigned char>(label)) != 0;
    if (is_letter && std::ranges::count(operands, label) == 1) labels += label;
  }
  std::ranges::sort(labels);
  return operands.find("...") == std::string::npos ? labels : "..." + labels;
}

std::optional<Equation> parse_equation(const Node& einsum) {
  std::string equation = einsum.string_attr("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  const auto result =
      parse_term(arrow == std::string::npos ? implicit_result(left) : equation.substr(arrow + 2),
                 einsum.output());
  if (!result || std::ranges::count(left, ',') + 1 != std::ssize(einsum.inputs())) {
    return std::nullopt;
  }
  Equation parsed{{}, *result};
  size_t start = 0;
  for (const Value* input : einsum.inputs()) {
    const size_t comma = left.find(',', start);
    const auto term = parse_term(left.substr(start, comma - start), input);
    if (!term) return std::nullopt;
    parsed.operands.push_back(*term);
    start = comma + 1;
  }
  return parsed;
}

const Value* emit_in_order(Patch& patch, const Term& term, std::string_view order) {
  Ints permutation;
  for (const char axis : order) permutation.push_back(static_cast<int64_t>(term.axes.find(axis)));
  return emit_transpose(patch, term.value, permutation);
}

/// `term` as [leading..., rows, columns], where the last two each merge a group of axes.
const Value* emit_matrices(Patch& patch, const Term& term, const std::string& leading,
                           const std::string& rows, const std::string& columns) {
  Dims dims = term.sizes(leading);
  dims.push_back(product(term.sizes(rows)));
  dims.push_back(product(term.sizes(columns)));
  return emit_reshape(patch, emit_in_order(patch, term, leading + rows + columns), dims);
}

/// The part that each axis plays in a product of two operands.
struct Roles {
  std::string batch;
  std::string left_only;
  std::string right_only;
  std::string summed;
};

Roles roles_of(const Term& left, const Term& right, const Term& result) {
  Roles roles;
  for (const char axis : result.axes) {
    if (left.has(axis) && right.has(axis)) roles.batch += axis;
    if (left.has(axis) && !right.has(axis)) roles.left_only += axis;
    if (!left.has(axis) && right.has(axis)) roles.right_only += axis;
  }
  for (const char axis : left.axes) {
    if (right.has(axis) && !result.has(axis)) roles.summed += axis;
  }
  return roles;
}

/// Whether `weights` are probabilities, and only a mask could have made them outnumber `values`.
bool weighs_masked_keys(const Term& weights, const Term& values, const std::string& summed) {
  const Value* source = weights.value;
  if (const Node* guard = produced_by(source, "Where"))
    source = guard->input(guard->input(2)->constant ? 1 : 2);
  if (summed.size() != 1 || !produced_by(source, "Softmax")) return false;
  const Dim &masked = weights.size(summed[0]), &keys = values.size(summed[0]);
  return !keys.is_constant() && broadcast_of(masked, keys) == masked;
}

Outcome lower_product(const Term& left, const Term& right, const Term& result, Patch& patch) {
  const Roles roles = roles_of(left, right, result);
  const size_t shared = roles.batch.size() + roles.summed.size();
  if (roles.summed.empty() || left.axes.size() != shared + roles.left_only.size() ||
      right.axes.size() != shared + roles.right_only.size() ||
      result.axes.size() != roles.batch.size() + roles.left_only.size() + roles.right_only.size()) {
    return decline("not-a-product",
                   "it does not sum over exactly the axes that both operands have");
  }
  if (left.sizes(roles.summed) != right.sizes(roles.summed)) {
    if (!weighs_masked_keys(left, right, roles.summed) &&
        !weighs_masked_keys(right, left, roles.summed))
      return decline("may-broadcast", "a summed axis may have size 1 in one operand only");
    patch.assume(kMaskWithinKeys);
  }

  // The left operand's other axes go in front, where MatMul broadcasts the right one over them.
  const size_t outer_count = roles.left_only.empty() ? 0 : roles.left_only.size() - 1;
  const std::string leading = roles.left_only.substr(0, outer_count) + roles.batch;
  const std::string rows = roles.left_only.substr(outer_count);
  const Value* a = emit_matrices(patch, left, leading, rows, roles.summed);
  const Value* b = emit_matrices(patch, right, roles.batch, roles.summed, roles.right_only);
  const Value* matrices = a && b ? patch.add("MatMul", {a, b}) : nullptr;
  if (!matrices || !matrices->shape) return no_match();

  Dims dims(matrices->shape->begin(), matrices->shape->end() - 2);
  for (const Dim& size : left.sizes(rows)) dims.push_back(size);
  for (const Dim& size : right.sizes(roles.right_only)) dims.push_back(size);
  const Term product{emit_reshape(patch, matrices, dims), leading + rows + roles.right_only};
  if (!product.value) return no_match();
  return patch.replace(result.value, emit_in_order(patch, product, result.axes));
}

Outcome lower_einsum(const Node& einsum, Patch& patch) {
  const auto equation = einsum.inputs().size() <= 2 ? parse_equation(einsum) : std::nullopt;
  if (!equation) return decline("not-a-product", "it is no equation in one or two plain operands");
  const auto& [operands, result] = *equation;
  if (operands.size() == 1) {
    if (!std::ranges::is_permutation(operands[0].axes, result.axes)) return no_match();
    return patch.replace(result.value, emit_in_order(patch, operands[0], result.axes));
  }
  if (!is_plain_float(result.value->dtype)) return no_match();
  // A weight belongs on the right, and so does the operand that gives the result its last axis.
  const bool ends_in_first = !result.axes.empty() && !operands[1].has(result.axes.back());
  const bool swaps = !operands[1].value->constant && (operands[0].value->constant || ends_in_first);
  return lower_product(operands[swaps ? 1 : 0], operands[swaps ? 0 : 1], result, patch);
}

}  // namespace

Rules einsum_rules() {
  return {
      {"einsum",
       "Turns an Einsum that is a matrix product or a permutation into MatMul and Transpose",
       op("Einsum"), lower_einsum, kRegroups},
  };
}

}  // namespace onnx_opt
