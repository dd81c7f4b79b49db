#include "patterns/analysis/nodes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/reduction.hpp"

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

const Node* private_reader(const Value& value) {
  const Node* reader = value.only_reader();
  return reader && &reader->graph() == &value.graph() ? reader : nullptr;
}

}  // namespace

bool is_elementwise(const Node& node) { return has_trait(node, Trait::Elementwise); }

bool is_plain_float(DType type) { return is_float(type) && bit_width(type) >= 16; }

bool same_shape(const Value& a, const Value& b) { return a.shape && a.shape == b.shape; }

bool broadcasts_to(const Value& operand, const Value& x) {
  if (!operand.shape || operand.rank() > std::max<int64_t>(x.rank(), 0)) return false;
  for (int64_t axis = -operand.rank(); axis < 0; ++axis) {
    if (operand.dim(axis) != 1 && operand.dim(axis) != x.dim(axis)) return false;
  }
  return true;
}

bool normalizes_rows(const Node& softmax) {
  const int64_t rank = softmax.input(0)->rank();
  return ops::normalized_axes_of(softmax) == ops::AxisSpan{rank - 1, rank};
}

bool normalizes_columns(const Node& softmax) {
  const int64_t rank = softmax.input(0)->rank();
  return ops::normalized_axes_of(softmax) == ops::AxisSpan{rank - 2, rank - 1};
}

bool has_one_element(const Value& value) {
  return value.shape && std::ranges::all_of(*value.shape, [](const Dim& dim) { return dim == 1; });
}

const Node* private_producer(const Value* value, std::string_view full_ops, const Node& reader) {
  const Node* producer = produced_by(value, full_ops);
  return producer && private_reader(*value) == &reader ? producer : nullptr;
}

const Node* private_reader(const Value& value, std::string_view full_ops) {
  const Node* reader = private_reader(value);
  return reader && reader->is(full_ops) ? reader : nullptr;
}

const Node* private_producer(const Value* value, Trait traits, const Node& reader) {
  const Node* producer = produced_by(value, traits);
  return producer && private_reader(*value) == &reader ? producer : nullptr;
}

const Node* private_reader(const Value& value, Trait traits) {
  const Node* reader = private_reader(value);
  return reader && has_trait(*reader, traits) ? reader : nullptr;
}

const Value* other_operand(const Node& node, const Value* operand) {
  return node.input(node.input(0) == operand ? 1 : 0);
}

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

LayoutPath private_layout_before(const Value* value, const Node& reader) {
  constexpr size_t kMaxSteps = 4;
  LayoutPath path{value, &reader, {}};
  while (path.steps.size() < kMaxSteps) {
    const Node* step = private_producer(path.source, Trait::Rearranges, *path.first_reader);
    if (!step) break;
    path.steps.insert(path.steps.begin(), step);
    path.source = step->input(0);
    path.first_reader = step;
  }
  return path;
}

const Value* emit_along(Patch& patch, const LayoutPath& path, const Value* x) {
  for (const Node* step : path.steps) {
    Inputs inputs = inputs_of(*step);
    inputs[0] = x;
    x = patch.copy_of(*step, inputs).output();
  }
  return x;
}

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
