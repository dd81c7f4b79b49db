#pragma once

// What rules of several families ask about a node's operands and its neighbours.

#include <string_view>
#include <vector>

#include "ir/operands.hpp"
#include "ops/traits.hpp"
#include "shape/view.hpp"

namespace onnx_opt {

/// float16, bfloat16, float32 or float64: the types in which rules may compute new constants.
bool is_plain_float(DType type);
/// Whether both shapes are known and provably equal.
bool same_shape(const Value& a, const Value& b);
/// Whether `operand` provably broadcasts to the shape of `x`, and so leaves it unchanged.
bool broadcasts_to(const Value& operand, const Value& x);
/// Whether a Softmax or LogSoftmax provably works on the last axis alone.
bool normalizes_rows(const Node& softmax);
/// Likewise, on the last axis but one.
bool normalizes_columns(const Node& softmax);
/// Whether the shape is known and has no axis other than 1.
bool has_one_element(const Value& value);

/// The producer of `value` if it is one of `full_ops` and `reader`, in the same graph, alone reads
/// it. Merging the two then neither repeats work nor moves it into a loop. `value` may be null.
const Node* private_producer(const Value* value, std::string_view full_ops, const Node& reader);
const Node* private_producer(const Value* value, Trait traits, const Node& reader);
/// The one reader of `value` if it is one of `full_ops`, in the same graph.
const Node* private_reader(const Value& value, std::string_view full_ops);
const Node* private_reader(const Value& value, Trait traits);
/// A node of the constant's own graph that reads it. All readers can see what is added there.
const Node& first_reader_of(const Value& constant);
/// The operand of a binary node that is not `operand`.
const Value* other_operand(const Node& node, const Value* operand);

/// A few layout operators in a row, each of which only the next reads.
struct LayoutPath {
  const Value* source;
  /// The first step, or else the node after the path.
  const Node* first_reader;
  std::vector<const Node*> steps;
};
LayoutPath private_layout_before(const Value* value, const Node& reader);

}  // namespace onnx_opt
