#include "patterns/analysis/arithmetic.hpp"

#include <cmath>
#include <limits>

#include "patterns/analysis/nodes.hpp"

namespace onnx_opt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A bound that is an attribute before opset 11 and an optional input since.
std::optional<double> clip_bound(const Node& clip, std::string_view attribute, size_t index,
                                 double fallback) {
  if (const auto* bound = clip.attribute<float>(attribute)) return *bound;
  return clip.input(index) ? single_number(clip.input(index)) : fallback;
}

std::optional<Clamp> clamp_by_operand(const Node& node) {
  if (node.inputs().size() != 2) return std::nullopt;
  const Value* x = node.input(node.input(0)->constant ? 1 : 0);
  const Value* limit = other_operand(node, x);
  const auto bound = single_number(limit);
  if (!bound || std::isnan(*bound) || !broadcasts_to(*limit, *x)) return std::nullopt;
  return node.is("Max") ? Clamp{x, *bound, kInfinity} : Clamp{x, -kInfinity, *bound};
}

}  // namespace

std::optional<ConstantOperation> constant_operation(const Node& node) {
  if (!has_trait(node, Trait::Adds | Trait::Scales)) return std::nullopt;
  if (node.input(1)->constant) return ConstantOperation{node.input(0), node.input(1)};
  if (node.input(0)->constant && has_trait(node, Trait::Commutes)) {
    return ConstantOperation{node.input(1), node.input(0)};
  }
  return std::nullopt;
}

std::optional<Clamp> clamp_of(const Node& node) {
  if (!has_trait(node, Trait::Clamps) || !is_plain_float(node.input(0)->dtype)) return std::nullopt;
  if (node.is("Relu")) return Clamp{node.input(0), 0, kInfinity};
  if (has_trait(node, Trait::Extremum)) return clamp_by_operand(node);
  const auto low = clip_bound(node, "min", 1, -kInfinity);
  const auto high = clip_bound(node, "max", 2, kInfinity);
  if (low && high && *low <= *high) return Clamp{node.input(0), *low, *high};
  return std::nullopt;
}

}  // namespace onnx_opt
