#include "schema/opset/spelling.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "schema/inference.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kOldestSpellingOpset = 18;

struct Novelty {
  /// The opset that brought the operator, or that use of it.
  int64_t version;
  std::string_view ops;
  Speller* spell;
};

// The standard's own function bodies serve for the operators that are not here. Those for the
// normalizations and Attention lose digits or give NaN, and others hide sizes behind an If.
constexpr Novelty kNovelties[] = {
    {24, "TensorScatter", spell_tensor_scatter},
    {24, "Attention", spell_attention},
    {23, "RotaryEmbedding", spell_rotary},
    {23, "RMSNormalization", spell_rms_norm},
    {23, "QuantizeLinear|DequantizeLinear", spell_quantization},
    {21, "GroupNormalization", spell_group_norm},
    {20, "GridSample", spell_grid_sample},
    {20, "AffineGrid", spell_affine_grid},
    {20, "DFT", spell_dft},
    {19, "Pad", spell_wrapping},
    {18, "Pad", spell_pad_axes},
    {18, "Resize", spell_resize_axes},
    {18, "OptionalHasElement|OptionalGetElement", spell_optional},
    {18, "ScatterElements|ScatterND", spell_reducing_scatter},
    {18, "Split", spell_split},
    {18, "Col2Im", spell_col2im},
    {18, "BitwiseAnd|BitwiseOr|BitwiseXor|BitwiseNot", spell_bitwise},
    {18,
     "ReduceL1|ReduceL2|ReduceLogSum|ReduceLogSumExp|ReduceMax|ReduceMean|ReduceMin|ReduceProd|"
     "ReduceSumSquare",
     spell_empty_reduction},
    {17, "LayerNormalization", spell_layer_norm},
    {17, "STFT", spell_stft},
    {14, "Trilu", spell_trilu},
    {14, "Reshape", spell_reshape},
    {14, "Relu", spell_integer_relu},
    {14, "RNN|GRU|LSTM", spell_batch_first},
    {13, "ReduceSum", spell_empty_reduction},
};

/// Holds every value of `type`, and wraps or rounds to the same when cast back.
std::optional<DType> wider_type(DType type) {
  if (type == DType::Float16 || type == DType::BFloat16) return DType::Float;
  if (is_plain_number(type) && bit_width(type) < 32) return DType::Int32;
  return std::nullopt;
}

}  // namespace

void refuse_conversion(const Node& node, int64_t target, std::string_view reason) {
  fail("cannot convert {} node '{}' from opset {} to {}: {}", node.op, node.label(), node.opset(),
       target, reason);
}

void infer_results(const Node& node) {
  const std::vector<InferredType> types = infer_types(node);
  for (size_t index = 0; index < types.size(); ++index) {
    Value* result = node.output(index);
    if (!result) continue;
    result->dtype = types[index].dtype;
    const auto& sizes = types[index].shape;
    if (!sizes || std::ranges::count(*sizes, std::optional<Dim>()) > 0) continue;
    result->shape.emplace();
    for (const std::optional<Dim>& size : *sizes) result->shape->push_back(*size);
  }
}

Spelling::Spelling(const Node& node, int64_t target) : node_(node), target_(target) {
  model_.scope().set_opset("", std::max(node.opset(), kOldestSpellingOpset));
  for (const Value* actual : node.inputs()) {
    Value*& input = inputs_.emplace_back();
    if (!actual) continue;
    input = model_.graph().add_input({.name = model_.scope().fresh_name("input")});
    input->dtype = actual->dtype;
    input->shape = actual->shape;
    input->elements = actual->elements;
    input->constant = actual->constant;
  }
}

int64_t Spelling::rank(size_t index) const {
  if (input(index)->rank() < 0)
    refuse(text("the rank of '{}' is unknown", node_.input(index)->name));
  return input(index)->rank();
}

Attributes Spelling::attributes_without(const std::vector<std::string_view>& names) const {
  Attributes kept = node_.attributes;
  std::erase_if(kept,
                [&](const Attribute& one) { return std::ranges::count(names, one.name) > 0; });
  return kept;
}

Value* Spelling::add(std::string_view op, Values inputs, Attributes attributes) {
  const std::string name = model_.scope().fresh_name(std::string(op));
  const Node* node = graph_->add_node(op, std::move(inputs), {&name, 1}, std::move(attributes));
  infer_results(*node);
  return node->output();
}

Spelling::Values Spelling::add_same(Values inputs, Attributes attributes) {
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  std::vector<std::string> names;
  for (const Value* output : node_.outputs())
    names.push_back(output ? model_.scope().fresh_name(node_.op) : "");
  const Node* node = graph_->add_node(node_.op, std::move(inputs), names, std::move(attributes));
  infer_results(*node);
  return {node->outputs().begin(), node->outputs().end()};
}

Value* Spelling::constant(Tensor tensor) {
  return model_.graph().add_constant(model_.scope().fresh_name("constant"), std::move(tensor));
}

Value* Spelling::cast(Value* x, DType type) {
  if (type == DType::Undefined) refuse("the type of its operands is unknown");
  if (x->dtype == type) return x;
  return add("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

Value* Spelling::unsqueeze(Value* x, const Ints& axes) {
  return axes.empty() ? x : add("Unsqueeze", {x, ints(axes)});
}

Value* Spelling::transpose(Value* x, Ints order) {
  return add("Transpose", {x}, {{"perm", std::move(order)}});
}

Value* Spelling::concat(Values parts, int64_t axis) {
  return add("Concat", std::move(parts), {{"axis", axis}});
}

Value* Spelling::size(Value* x, int64_t axis) {
  return add("Gather", {add("Shape", {x}), integer(axis)});
}

Value* Spelling::positions(Value* count) { return add("Range", {integer(0), count, integer(1)}); }

Spelling::Values Spelling::loop(Value* start, const Values& state,
                                const std::function<Values(const Values&)>& step) {
  auto body = std::make_shared<Graph>(model_.scope());
  const auto input = [&](DType type, size_t rank) {
    Value* value = body->add_input({.name = model_.scope().fresh_name("state"),
                                    .dtype = type,
                                    .axes = std::vector<DeclaredAxis>(rank)});
    value->dtype = type;
    return value;
  };
  input(DType::Int64, 0);
  input(DType::Bool, 0);
  Values inner, operands{nullptr, start};
  std::vector<std::string> names;
  for (Value* value : state) {
    inner.push_back(input(value->dtype, 1));
    operands.push_back(value);
    names.push_back(model_.scope().fresh_name("Loop"));
  }
  Graph* outer = std::exchange(graph_, body.get());
  for (Value* next : step(inner))
    body->add_output({.name = next->name, .value = next, .dtype = next->dtype});
  graph_ = outer;
  const Node* node = graph_->add_node("Loop", operands, names, {{"body", std::move(body)}});
  for (size_t index = 0; index < state.size(); ++index)
    node->output(index)->dtype = state[index]->dtype;
  return {node->outputs().begin(), node->outputs().end()};
}

Model Spelling::finish(const Values& results) && {
  for (size_t index = 0; index < node_.outputs().size(); ++index) {
    if (!node_.output(index)) continue;
    // Each result takes the name of the node's, so it has to be a value of its own.
    Value* result = results.at(index);
    if (!result->producer() || result->is_output()) result = add("Identity", {result});
    model_.graph().add_output({.name = result->name, .value = result});
  }
  const std::vector<Node*> nodes = model_.graph().nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto is_used = [](const Value* value) { return value && value->is_used(); };
    if (std::ranges::none_of((*node)->outputs(), is_used)) model_.graph().remove(**node);
  }
  return std::move(model_);
}

std::optional<Model> spell_out(const Node& node, int64_t target) {
  for (const Novelty& novelty : kNovelties) {
    if (target >= std::min(novelty.version, node.opset()) || !node.is(novelty.ops)) continue;
    Spelling spelling(node, target);
    const Spelling::Values results = novelty.spell(spelling);
    if (!results.empty()) return std::move(spelling).finish(results);
  }
  return std::nullopt;
}

std::optional<Model> spell_wider(const Node& node, int64_t target, DType narrow) {
  const auto is_narrow = [&](const Value* value) { return value && value->dtype == narrow; };
  const std::optional<DType> wide = wider_type(narrow);
  // A Cast is what does the widening, and an attribute that names a type would not follow.
  if (!wide || std::ranges::none_of(node.inputs(), is_narrow) || node.is("Cast") ||
      node.find_attribute("dtype") || !node.subgraphs().empty())
    return std::nullopt;
  Spelling s(node, target);
  Spelling::Values operands = s.inputs();
  for (Value*& operand : operands) {
    if (is_narrow(operand)) operand = s.cast(operand, *wide);
  }
  Spelling::Values results = s.add_same(operands, node.attributes);
  for (size_t index = 0; index < results.size(); ++index) {
    if (is_narrow(node.output(index))) results[index] = s.cast(results[index], narrow);
  }
  return std::move(s).finish(results);
}

}  // namespace onnx_opt
