#pragma once

// Questions about nodes that rules of several families ask.

#include <optional>
#include <string>
#include <string_view>

#include "ir/operands.hpp"
#include "ops/traits.hpp"
#include "rewrite/rule.hpp"
#include "shape/view.hpp"

namespace onnx_opt {

/// The standard operators whose inputs broadcast against each other.
inline constexpr std::string_view kBroadcastingOps =
    "Add|Sub|Mul|Div|Pow|Mod|Min|Max|Sum|Mean|Where|And|Or|Xor|Equal|Less|LessOrEqual|Greater|"
    "GreaterOrEqual|BitShift|BitwiseAnd|BitwiseOr|BitwiseXor";

/// Whether each element of the one result depends only on the same element of the broadcast
/// inputs. Quantization is left out, so that no rule moves work across it.
bool is_elementwise(const Node& node);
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
/// The operand of a binary node that is not `operand`.
const Value* other_operand(const Node& node, const Value* operand);
Inputs inputs_of(const Node& node);
/// `attributes`, with `attribute` added or in place of its namesake.
Attributes with_attribute(Attributes attributes, Attribute attribute);

/// A few layout operators in a row, each of which only the next reads.
struct LayoutPath {
  const Value* source;
  /// The first step, or else the node after the path.
  const Node* first_reader;
  std::vector<const Node*> steps;
};
LayoutPath private_layout_before(const Value* value, const Node& reader);
/// Takes `x`, which has the shape of the path's source, through the same steps.
const Value* emit_along(Patch& patch, const LayoutPath& path, const Value* x);

/// The operands of `x + c`, `c + x`, `x - c`, `x * c`, `c * x` or `x / c` with a constant `c`.
struct ConstantOperation {
  const Value* x;
  const Value* constant;
};
std::optional<ConstantOperation> constant_operation(const Node& node);

/// The interval to which a floating-point Clip, Relu, Min or Max limits `x`. Either end may be
/// infinite.
struct Clamp {
  const Value* x;
  double low;
  double high;
};
std::optional<Clamp> clamp_of(const Node& node);

}  // namespace onnx_opt
