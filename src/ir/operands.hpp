#pragma once

// Reads what a node is told to do, whether its opset puts that in an attribute or in an input.

#include <optional>
#include <string_view>

#include "ir/graph.hpp"

namespace onnx_opt {

/// The content of an integer value if it is constant, or proven to be. `value` may be null.
std::optional<Ints> known_ints(const Value* value);
/// The number that fills a constant, if one does. Says nothing of its shape. `value` may be null.
std::optional<double> uniform_number(const Value* value);
/// The number in a constant of exactly one element, of any rank. `value` may be null.
std::optional<double> single_number(const Value* value);

/// The list in `attribute`, or else in input `index`: empty when the node has neither, and absent
/// when the input is computed at run time.
std::optional<Ints> ints_operand(const Node& node, std::string_view attribute, size_t index);
/// Counts a negative axis from the end; absent when out of range or when `rank` is negative.
std::optional<int64_t> normalized_axis(int64_t axis, int64_t rank);
/// A Transpose's permutation, if valid; the default needs the input's rank.
std::optional<Ints> permutation_of(const Node& transpose);

}  // namespace onnx_opt
