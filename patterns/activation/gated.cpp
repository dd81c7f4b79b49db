#include "patterns/activation/gated.hpp"

#include <algorithm>
#include <cmath>

#include "patterns/analysis/nodes.hpp"

namespace onnx_opt {
namespace {

/// Nodes in a row on either side of the gate.
constexpr int kMaxDepth = 6;

/// plain(x) + gated(x) * gate
struct Polynomial {
  Cubic plain{};
  Cubic gated{};

  bool is_number() const { return gated == Cubic{} && plain == Cubic{plain[0]}; }
};

/// a + factor * b
Polynomial plus(Polynomial a, const Polynomial& b, double factor) {
  for (size_t i = 0; i < a.plain.size(); ++i) {
    a.plain[i] += factor * b.plain[i];
    a.gated[i] += factor * b.gated[i];
  }
  return a;
}

/// Adds a * b to `sum`; false if the degree gets too high.
bool add_product(Cubic& sum, const Cubic& a, const Cubic& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= sum.size()) return false;
      sum[i + j] += a[i] * b[j];
    }
  }
  return true;
}

std::optional<Polynomial> times(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  const bool fits =
      (a.gated == Cubic{} || b.gated == Cubic{}) && add_product(product.plain, a.plain, b.plain) &&
      add_product(product.gated, a.plain, b.gated) && add_product(product.gated, a.gated, b.plain);
  return fits ? std::optional(product) : std::nullopt;
}

std::optional<Polynomial> combine(const Node& node, const Polynomial& a, const Polynomial& b) {
  if (has_trait(node, Trait::Adds)) return plus(a, b, node.is("Add") ? 1 : -1);
  if (node.is("Mul")) return times(a, b);
  if (!b.is_number() || b.plain[0] == 0) return std::nullopt;
  if (node.is("Div")) return plus({}, a, 1 / b.plain[0]);
  const auto square = times(a, a);
  if (square && b.plain[0] == 3) return times(*square, a);
  return b.plain[0] == 2 ? square : std::nullopt;
}

/// Multiplies values out in terms of `x` and of the gate's result.
class Expander {
 public:
  Expander(const Value* x, const Value* gate) : x_(x), gate_(gate) {}

  std::optional<Polynomial> expand(const Value* value, int depth = kMaxDepth) const {
    if (value == x_) return Polynomial{.plain = {0, 1}};
    if (value == gate_) return Polynomial{.gated = {1}};
    if (const auto number = single_number(value)) {
      if (!std::isfinite(*number) || !broadcasts_to(*value, *x_)) return std::nullopt;
      return Polynomial{.plain = {*number}};
    }
    const Node* node = produced_by(value, Trait::Polynomial);
    if (!node || depth == 0 || !is_as_precise(value->dtype)) return std::nullopt;
    const auto first = expand(node->input(0), depth - 1);
    if (!first || node->is("Cast")) return first;
    if (node->is("Neg")) return plus({}, *first, -1);
    const auto second = expand(node->input(1), depth - 1);
    return second ? combine(*node, *first, *second) : std::nullopt;
  }

 private:
  bool is_as_precise(DType type) const {
    return type == x_->dtype || (is_float(type) && bit_width(type) > bit_width(x_->dtype));
  }

  const Value* x_;
  const Value* gate_;
};

/// The values from which `argument` is computed by following first operands that are not constant.
/// Whatever the argument is a polynomial of lies on every such path.
std::vector<const Value*> possible_inputs(const Value* argument) {
  std::vector<const Value*> path = {argument};
  while (std::ssize(path) <= kMaxDepth) {
    const Node* node = produced_by(path.back(), Trait::Polynomial);
    const Value* operand = node ? node->input(node->input(0)->constant ? 1 : 0) : nullptr;
    if (!operand) break;
    path.push_back(operand);
  }
  return path;
}

std::vector<const Value*> possible_results(const Value* gate) {
  std::vector<const Value*> path = {gate};
  while (std::ssize(path) <= kMaxDepth) {
    const Node* reader = private_reader(*path.back(), Trait::Polynomial);
    if (!reader) break;
    path.push_back(reader->output());
  }
  return path;
}

}  // namespace

std::vector<GatedForm> gated_forms(const Node& gate) {
  std::vector<GatedForm> forms;
  const auto results = possible_results(gate.output());
  for (const Value* x : possible_inputs(gate.input(0))) {
    if (!is_plain_float(x->dtype)) break;
    const Expander expander(x, gate.output());
    const auto argument = expander.expand(gate.input(0));
    if (!argument) continue;
    for (const Value* result : results) {
      const auto whole = expander.expand(result);
      if (!whole) break;
      if (result->dtype != x->dtype) continue;
      forms.push_back({x, argument->plain, whole->plain, whole->gated, result});
    }
  }
  std::ranges::reverse(forms);
  return forms;
}

bool is_close(double a, double b, DType type) {
  // Models give sqrt(2) to five digits or more, and a half-precision constant has its own error.
  double tolerance = 1e-5;
  if (type == DType::Float16) tolerance = 2e-3;
  if (type == DType::BFloat16) tolerance = 1.6e-2;
  return std::abs(a - b) <= tolerance * std::abs(b);
}

bool is_close(const Cubic& a, const Cubic& b, DType type) {
  return std::ranges::equal(a, b, [&](double p, double q) { return is_close(p, q, type); });
}

}  // namespace onnx_opt
