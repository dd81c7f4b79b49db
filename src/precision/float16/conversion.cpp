#include "precision/float16/conversion.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "precision/emitter.hpp"

namespace onnx_opt {
namespace {

DType float_type(bool half) { return half ? DType::Float16 : DType::Float; }

bool is_set(const auto& table, const auto* key, size_t index) {
  const auto found = table.find(key);
  return found != table.end() && found->second[index];
}

}  // namespace

Tensor rounded_to_float16(const Tensor& tensor) {
  constexpr int64_t kBlock = 1 << 14;
  constexpr double kSmallest = 0x1p-24;
  Tensor result = Tensor::allocate(DType::Float16, tensor.dims());
  for (int64_t first = 0; first < tensor.size(); first += kBlock) {
    const Ints dims{std::min(kBlock, tensor.size() - first)};
    const std::byte* data = tensor.bytes().data() + first * sizeof(float);
    std::vector<double> values = Tensor(DType::Float, dims, tensor.storage(), data).to_doubles();
    for (double& value : values) {
      const double size = std::abs(value);
      if (size >= kLeastFill && std::isfinite(size)) value = std::copysign(kHalfFill, value);
      if (tensor.size() == 1 && size > 0 && size < kSmallest)
        value = std::copysign(kSmallest, value);
    }
    const Tensor block = Tensor::from_doubles(DType::Float16, dims, values);
    std::ranges::copy(block.bytes(), result.mutable_bytes().begin() + 2 * first);
  }
  tensor.release_pages();
  return result;
}

/// Walks the model and its copy side by side. The plan speaks of the one, and the other changes.
class Float16Scheme::Pass {
 public:
  Pass(Float16Scheme& scheme, const Plan& plan) : scheme_(scheme), plan_(plan) {}

  void convert(const Graph& graph, Graph& copy) {
    for (size_t index = 0; index < graph.inputs().size(); ++index) {
      if (!plan_.halves.contains(graph.inputs()[index].value)) continue;
      Port& port = copy.inputs()[index];
      port.dtype = port.value->dtype = DType::Float16;
    }
    const std::vector<Node*> copies = copy.nodes();
    auto next = copies.begin();
    for (const Node* node : graph.nodes()) convert(*node, **next++);
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      const Value& value = *graph.outputs()[index].value;
      if (value.dtype != DType::Float) continue;
      const bool half = is_set(plan_.returns, &graph, index);
      copy.set_output(index, in_type(value, *copy.outputs()[index].value, half, copy, nullptr));
      copy.outputs()[index].dtype = float_type(half);
    }
    for (Node* node : copies) {
      const Value* result = node->output();
      if (node->is("Cast") && result && !result->is_used()) copy.remove(*node);
    }
  }

 private:
  void convert(const Node& node, Node& copy) {
    for (size_t index = 0; index < node.inputs().size(); ++index) {
      const Value* input = node.input(index);
      if (!input || input->dtype != DType::Float) continue;
      const bool half = is_set(plan_.reads, &node, index);
      copy.set_input(index, in_type(*input, *copy.input(index), half, copy.graph(), &copy));
    }
    const std::vector<Graph*> bodies = copy.subgraphs();
    auto next = bodies.begin();
    for (const Graph* body : node.subgraphs()) convert(*body, **next++);
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      if (plan_.halves.contains(node.output(index))) copy.output(index)->dtype = DType::Float16;
    }
  }

  const Tensor& rounded(const Value& constant) {
    Tensor& tensor = scheme_.rounded_[&constant];
    if (!tensor) tensor = scheme_.store_(rounded_to_float16(constant.constant));
    return tensor;
  }

  /// `copy` in the wanted type, for `reader` in `graph`, or else for that graph to return.
  Value* in_type(const Value& value, Value& copy, bool half, Graph& graph, const Node* reader) {
    const bool is_half = plan_.halves.contains(&value);
    if (is_half && value.constant) {
      copy.constant = rounded(value);
      copy.dtype = DType::Float16;
    }
    if (half == is_half) return &copy;
    // All branches share the other form of a constant.
    Graph& home = value.constant ? copy.graph() : graph;
    Value*& other = others_[{&value, &home}];
    if (other) return other;
    const std::string name = copy.name + (half ? "_float16" : "_float32");
    const Emitter emit = value.constant ? Emitter(home, name, 0)
                         : reader       ? Emitter(*reader, name)
                                        : Emitter(home, name);
    const bool is_mask = plan_.masks.contains(&value);
    if (value.constant && half && (is_mask || !is_weight(value))) {
      return other = emit.constant(rounded(value));
    }
    Value* source = half && is_mask ? clamped(emit, copy) : &copy;
    // An integer that was cast to float32 can go straight to float16.
    if (const Node* cast = produced_by(source, "Cast"); cast && half) source = cast->input(0);
    return other = emit.cast(source, float_type(half));
  }

  static Value* clamped(const Emitter& emit, Value& mask) {
    if (emit.opset() < 11)
      return emit.node("Clip", {&mask}, {{"min", -kHalfFill}, {"max", kHalfFill}});
    return emit.node("Clip", {&mask, emit.scalar(-kHalfFill), emit.scalar(kHalfFill)});
  }

  Float16Scheme& scheme_;
  const Plan& plan_;
  /// A value in the type that it does not have, for each graph that has needed it.
  std::map<std::pair<const Value*, const Graph*>, Value*> others_;
};

Lowering Float16Scheme::lower(const Nodes& restored) {
  Plan plan = planner_.plan(restored);
  Model copy = model_.clone();
  // This spaces the nodes' orders, which leaves room for Casts.
  copy.graph().tidy();
  Pass(*this, plan).convert(model_.graph(), copy.graph());
  copy.graph().tidy();
  return {std::move(copy), plan.converted, plan.converted, std::move(plan.kept)};
}

}  // namespace onnx_opt
