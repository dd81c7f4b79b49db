#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// Describes a value by how it is computed. Any pattern can be looked up in a Match, and one that
/// occurs twice must match the same value both times.
class Pattern {
 public:
  struct Description;
  explicit Pattern(std::shared_ptr<const Description> description)
      : description_(std::move(description)) {}

  const Description& description() const { return *description_; }
  /// The operators at the top of the pattern; empty if it matches any.
  std::vector<std::string> root_operators() const;

 private:
  std::shared_ptr<const Description> description_;
};

Pattern any();
Pattern constant();
/// An optional input that is left out.
Pattern omitted();
/// A constant of one element that equals `value`, up to the rounding of the constant's type.
Pattern number(double value);
/// A result of one of `full_ops` ("Mul|Div") whose leading inputs match `inputs`. The two operands
/// of a commutative operator match in either order.
Pattern op(std::string_view full_ops, std::vector<Pattern> inputs = {});
/// A result of any node.
Pattern any_op();
Pattern one_of(std::vector<Pattern> alternatives);

class Match {
 public:
  explicit Match(const Node& root) : root_(&root) {}

  const Node& root() const { return *root_; }
  /// Null if the pattern is in an alternative that was not taken.
  const Value* operator[](const Pattern& pattern) const;
  const Node& node(const Pattern& pattern) const { return *(*this)[pattern]->producer(); }

 private:
  friend class Matcher;

  const Node* root_;
  std::vector<std::pair<const Pattern::Description*, const Value*>> bindings_;
};

/// Offers `accept` each way in which `pattern` matches at `root`, until it returns true.
bool for_each_match(const Pattern& pattern, const Node& root,
                    const std::function<bool(const Match&)>& accept);

}  // namespace onnx_opt
