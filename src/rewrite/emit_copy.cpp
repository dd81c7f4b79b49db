#include "rewrite/emit_copy.hpp"

#include <algorithm>

namespace onnx_opt {

Inputs inputs_of(const Node& node) { return {node.inputs().begin(), node.inputs().end()}; }

Attributes with_attribute(Attributes attributes, Attribute attribute) {
  const auto found = std::ranges::find(attributes, attribute.name, &Attribute::name);
  if (found == attributes.end()) {
    attributes.push_back(std::move(attribute));
  } else {
    *found = std::move(attribute);
  }
  return attributes;
}

const Value* emit_along(Patch& patch, std::span<const Node* const> steps, const Value* x) {
  for (const Node* step : steps) {
    Inputs inputs = inputs_of(*step);
    inputs[0] = x;
    x = patch.copy_of(*step, inputs).output();
  }
  return x;
}

}  // namespace onnx_opt
