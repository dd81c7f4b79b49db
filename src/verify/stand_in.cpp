#include "verify/stand_in.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "ir/model.hpp"
#include "ops/product.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

using Axis = StandIn::Axis;

constexpr size_t kMaxFollowedValues = 32;
constexpr int64_t kLargestAxis = 1 << 20;
/// The first in which Gather takes a negative axis.
constexpr int64_t kOldestOpset = 11;

/// Axis `index`, at the size of axis `source_axis` of `source` if that is a constant.
std::optional<Axis> sized_like(int64_t index, const Value* source, int64_t source_axis) {
  if (!source || source_axis >= source->rank() || -source_axis > source->rank()) return {};
  const auto size = source->dim(source_axis).constant();
  return size && *size <= kLargestAxis ? std::optional(Axis{index, *size}) : std::nullopt;
}

std::optional<Axis> broadcast_axis(const Node& node) {
  for (const Value* operand : node.inputs()) {
    for (int64_t axis = -1; operand && -axis <= operand->rank(); --axis) {
      const auto wanted = sized_like(axis, operand, axis);
      if (wanted && wanted->size > 1) return wanted;
    }
  }
  return std::nullopt;
}

std::optional<Axis> axis_wanted_by(const Use& use) {
  const Node& node = *use.node;
  if (has_trait(node, Trait::Broadcasts) || node.is("PRelu")) return broadcast_axis(node);
  if (use.index != 0) return std::nullopt;
  const Value* weights = node.input(1);
  if (node.is("MatMul")) return sized_like(-1, weights, -2);
  if (node.is("Gemm")) {
    const ops::Product product = ops::read_product(node);
    return sized_like(product.transpose_a ? 0 : 1, weights, product.transpose_b ? 1 : 0);
  }
  if (has_trait(node, Trait::NormalizesRows)) return sized_like(-1, weights, -1);
  if (node.is("ConvTranspose") || has_trait(node, Trait::NormalizesChannels)) {
    return sized_like(1, weights, 0);
  }
  auto channels = node.is("Conv") ? sized_like(1, weights, 1) : std::nullopt;
  if (channels) channels->size *= std::clamp<int64_t>(node.int_attr("group", 1), 1, kLargestAxis);
  return channels && channels->size <= kLargestAxis ? channels : std::nullopt;
}

/// What the nearest reader that meets a weight or a known shape wants.
std::optional<Axis> wanted_axis(const Value& result) {
  std::vector<const Value*> reached = {&result};
  for (size_t next = 0; next < std::min(reached.size(), kMaxFollowedValues); ++next) {
    for (const Use& use : reached[next]->uses()) {
      if (const auto axis = axis_wanted_by(use)) return axis;
      const Node& reader = *use.node;
      if (reader.output() && has_trait(reader, Trait::Broadcasts | Trait::KeepsShape)) {
        reached.push_back(reader.output());
      }
    }
  }
  return std::nullopt;
}

}  // namespace

StandIn stand_in_for(const Value& result) {
  const auto operands = result.producer()->inputs();
  const auto data =
      std::ranges::find_if(operands, [](const Value* value) { return value && !value->constant; });
  StandIn stand_in{.dtype = result.dtype};
  if (data == operands.end()) return stand_in;
  stand_in.operand = data - operands.begin();
  if (result.graph().scope().opset() >= kOldestOpset) stand_in.axis = wanted_axis(result);
  stand_in.adds_axis = is_integer((*data)->dtype) && !is_integer(result.dtype) && stand_in.axis &&
                       stand_in.axis->index == -1;
  if (stand_in.adds_axis && result.dtype == DType::Undefined) stand_in.dtype = DType::Float;
  return stand_in;
}

Value* add_stand_in(const StandIn& stand_in, Value* operand, const std::string& name) {
  Graph& graph = operand->graph();
  const auto add = [&](std::string_view op, std::vector<Value*> inputs, Attributes attributes) {
    const std::string result = graph.scope().fresh_name(name + " stand-in");
    return graph.add_node(op, std::move(inputs), {&result, 1}, std::move(attributes))->output();
  };
  const auto constant = [&](const Ints& values) {
    return graph.add_constant(graph.scope().fresh_name("indices"), Tensor::list(values));
  };
  if (stand_in.adds_axis) {
    Value* dims =
        add("Concat", {add("Shape", {operand}, {}), constant({1})}, {{"axis", int64_t{0}}});
    operand = add("Reshape", {operand, dims}, {});
  }
  if (const auto& axis = stand_in.axis) {
    Ints positions(axis->size);
    std::iota(positions.begin(), positions.end(), 0);
    Value* size = add("Gather", {add("Shape", {operand}, {}), constant({axis->index})}, {});
    Value* wrapped = add("Mod", {constant(positions), size}, {});
    operand = add("Gather", {operand, wrapped}, {{"axis", axis->index}});
  }
  if (stand_in.dtype == DType::Undefined) return operand;
  return add("Cast", {operand}, {{"to", static_cast<int64_t>(stand_in.dtype)}});
}

}  // namespace onnx_opt
