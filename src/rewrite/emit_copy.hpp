#pragma once

// For nodes that are like existing ones.

#include <span>

#include "rewrite/patch.hpp"

namespace onnx_opt {

Inputs inputs_of(const Node& node);
/// `attributes`, with `attribute` added or in place of its namesake.
Attributes with_attribute(Attributes attributes, Attribute attribute);
/// Takes `x` through copies of `steps`, each of which reads the one before as its first input.
const Value* emit_along(Patch& patch, std::span<const Node* const> steps, const Value* x);

}  // namespace onnx_opt
