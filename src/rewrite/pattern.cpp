#include "rewrite/pattern.hpp"

#include <algorithm>
#include <cmath>

#include "ir/operands.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {

struct Pattern::Description {
  enum class Kind { Any, Omitted, Constant, Number, Operator, OneOf };
  Kind kind;
  /// Empty for any operator.
  std::string full_ops;
  /// An operator's inputs, or the alternatives.
  std::vector<Pattern> parts;
  double number = 0;
};

namespace {

using Kind = Pattern::Description::Kind;

Pattern make_pattern(Pattern::Description description) {
  return Pattern(std::make_shared<const Pattern::Description>(std::move(description)));
}

bool is_commutative(const Node& node) {
  return node.inputs().size() == 2 && has_trait(node, Trait::Commutes);
}

bool holds_number(const Value& value, double wanted) {
  const std::optional<double> held = single_number(&value);
  if (!held) return false;
  const DType type = value.constant.dtype();
  if (!is_float(type) || Tensor::scalar(type, wanted).double_at(0) == wanted)
    return *held == wanted;
  // Exporters compute such constants in float32 or wider, then round once more.
  const int mantissa_bits = type == DType::Float16 ? 10 : type == DType::BFloat16 ? 7 : 23;
  return std::abs(*held - wanted) <= std::ldexp(std::abs(wanted), -mantissa_bits);
}

}  // namespace

/// Backtracks: each step binds one pattern, tries the rest, and unbinds if the rest fails.
class Matcher {
 public:
  Matcher(const Node& root, const std::function<bool(const Match&)>& accept)
      : match_(root), accept_(accept) {}

  bool match(const Pattern& pattern, const Value* value) { return with({{&pattern, value}}); }

 private:
  struct Goal {
    const Pattern* pattern;
    const Value* value;
  };

  bool with(const std::vector<Goal>& goals) {
    goals_.insert(goals_.end(), goals.rbegin(), goals.rend());
    const bool found = solve();
    goals_.resize(goals_.size() - goals.size());
    return found;
  }

  bool solve() {
    if (goals_.empty()) return accept_(match_);
    const Goal goal = goals_.back();
    goals_.pop_back();
    const bool found = goal.value ? bind(*goal.pattern, *goal.value)
                                  : goal.pattern->description().kind == Kind::Omitted && solve();
    goals_.push_back(goal);
    return found;
  }

  bool bind(const Pattern& pattern, const Value& value) {
    if (const Value* bound = match_[pattern]) return bound == &value && solve();
    match_.bindings_.emplace_back(&pattern.description(), &value);
    const bool found = descend(pattern.description(), value);
    match_.bindings_.pop_back();
    return found;
  }

  bool descend(const Pattern::Description& pattern, const Value& value) {
    switch (pattern.kind) {
      case Kind::Any:
        return solve();
      case Kind::Omitted:
        return false;
      case Kind::Constant:
        return value.constant && solve();
      case Kind::Number:
        return holds_number(value, pattern.number) && solve();
      case Kind::OneOf:
        return std::ranges::any_of(pattern.parts,
                                   [&](const Pattern& part) { return match(part, &value); });
      case Kind::Operator:
        return value.producer() && match_operator(pattern, *value.producer());
    }
    return false;
  }

  bool match_operator(const Pattern::Description& pattern, const Node& node) {
    if (!pattern.full_ops.empty() && !node.is(pattern.full_ops)) return false;
    std::vector<Goal> goals;
    for (const Pattern& part : pattern.parts) goals.push_back({&part, node.input(goals.size())});
    if (with(goals)) return true;
    if (goals.empty() || !is_commutative(node) || node.input(0) == node.input(1)) return false;
    goals[0].value = node.input(1);
    if (goals.size() > 1) goals[1].value = node.input(0);
    return with(goals);
  }

  Match match_;
  const std::function<bool(const Match&)>& accept_;
  std::vector<Goal> goals_;
};

std::vector<std::string> Pattern::root_operators() const {
  std::vector<std::string> operators;
  if (description_->kind == Kind::OneOf) {
    for (const Pattern& alternative : description_->parts) {
      const std::vector<std::string> more = alternative.root_operators();
      if (more.empty()) return {};
      operators.insert(operators.end(), more.begin(), more.end());
    }
  }
  const std::string& listed = description_->full_ops;
  for (size_t start = 0; start < listed.size(); start += operators.back().size() + 1)
    operators.push_back(listed.substr(start, listed.find('|', start) - start));
  return operators;
}

Pattern any() { return make_pattern({.kind = Kind::Any}); }

Pattern omitted() { return make_pattern({.kind = Kind::Omitted}); }

Pattern constant() { return make_pattern({.kind = Kind::Constant}); }

Pattern number(double value) { return make_pattern({.kind = Kind::Number, .number = value}); }

Pattern op(std::string_view full_ops, std::vector<Pattern> inputs) {
  return make_pattern({Kind::Operator, std::string(full_ops), std::move(inputs)});
}

Pattern any_op() { return op(""); }

Pattern one_of(std::vector<Pattern> alternatives) {
  return make_pattern({.kind = Kind::OneOf, .parts = std::move(alternatives)});
}

const Value* Match::operator[](const Pattern& pattern) const {
  for (const auto& [description, value] : bindings_) {
    if (description == &pattern.description()) return value;
  }
  return nullptr;
}

bool for_each_match(const Pattern& pattern, const Node& root,
                    const std::function<bool(const Match&)>& accept) {
  const auto first = std::ranges::find_if(root.outputs(), [](const Value* v) { return v; });
  return first != root.outputs().end() && Matcher(root, accept).match(pattern, *first);
}

}  // namespace onnx_opt
