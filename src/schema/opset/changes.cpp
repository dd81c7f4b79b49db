#include "schema/opset/changes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "ir/operands.hpp"
#include "schema/opset/spelling.hpp"

namespace onnx_opt {

void DraftNode::set_input(size_t index, Value* value) {
  if (index >= inputs.size()) inputs.resize(index + 1);
  inputs[index] = value;
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
}

void DraftNode::set_attribute(std::string name, Attribute::Content content) {
  erase_attribute(name);
  attributes.push_back({std::move(name), std::move(content)});
}

void DraftNode::erase_attribute(std::string_view name) {
  std::erase_if(attributes, [&](const Attribute& entry) { return entry.name == name; });
}

Value* DraftNode::constant(std::string_view role, Tensor tensor) const {
  return graph.add_constant(graph.scope().fresh_name(text("{}_{}", original.label(), role)),
                            std::move(tensor));
}

Value* DraftNode::emit(std::string_view helper_op, std::vector<Value*> helper_inputs,
                       Attributes helper_attributes) const {
  const std::string name = graph.scope().fresh_name(text("{}_{}", original.label(), helper_op));
  return graph
      .add_node(helper_op, std::move(helper_inputs), {&name, 1}, std::move(helper_attributes))
      ->output();
}

void DraftNode::refuse(std::string_view reason) const {
  refuse_conversion(original, target(), reason);
}

namespace {

// Attributes that became inputs.

enum class Form { IntList, IntInList, IntScalar, FloatList, FloatScalar, ScalarLikeData };

struct MovedOperand {
  int64_t version;
  std::string_view ops;
  std::string_view attribute;
  size_t input;
  Form form;
};

constexpr std::string_view kReductions =
    "ReduceL1|ReduceL2|ReduceLogSum|ReduceLogSumExp|ReduceMax|ReduceMean|ReduceMin|ReduceProd|"
    "ReduceSumSquare";

constexpr MovedOperand kMovedOperands[] = {
    {5, "Reshape", "shape", 1, Form::IntList},
    {9, "Upsample|Resize", "scales", 1, Form::FloatList},
    {10, "Slice", "starts", 1, Form::IntList},
    {10, "Slice", "ends", 2, Form::IntList},
    {10, "Slice", "axes", 3, Form::IntList},
    {10, "TopK", "k", 1, Form::IntInList},
    {11, "Clip", "min", 1, Form::ScalarLikeData},
    {11, "Clip", "max", 2, Form::ScalarLikeData},
    {11, "Pad", "pads", 1, Form::IntList},
    {11, "Pad", "value", 2, Form::ScalarLikeData},
    {12, "Dropout", "ratio", 1, Form::FloatScalar},
    {13, "Squeeze|Unsqueeze|ReduceSum", "axes", 1, Form::IntList},
    {13, "Split", "split", 1, Form::IntList},
    {18, kReductions, "axes", 1, Form::IntList},
    {20, "DFT", "axis", 2, Form::IntScalar},
};

Value* scalar_like_data(const DraftNode& draft, std::string_view role, double number) {
  const DType type = draft.input(0)->dtype;
  if (type != DType::Undefined) return draft.constant(role, Tensor::scalar(type, number));
  if (draft.target() < 15) draft.refuse("the type of its input is unknown");
  return draft.emit("CastLike",
                    {draft.constant(role, Tensor::scalar(DType::Float, number)), draft.input(0)});
}

Value* as_input(const DraftNode& draft, const MovedOperand& operand) {
  const std::string_view name = operand.attribute;
  if (const auto* list = draft.attribute<Ints>(name)) {
    // An empty list of axes meant the same as none.
    const bool is_optional = name == "split" || (name == "axes" && draft.op != "Unsqueeze");
    return list->empty() && is_optional ? nullptr : draft.constant(name, Tensor::list(*list));
  }
  if (const auto* number = draft.attribute<int64_t>(name)) {
    const Tensor list = Tensor::list({*number});
    return draft.constant(name, operand.form == Form::IntInList ? list : list.reshaped({}));
  }
  if (const auto* list = draft.attribute<std::vector<float>>(name)) {
    const std::vector<double> numbers(list->begin(), list->end());
    return draft.constant(name, Tensor::from_doubles(DType::Float, {std::ssize(numbers)}, numbers));
  }
  const auto* number = draft.attribute<float>(name);
  if (!number) return nullptr;
  if (operand.form == Form::ScalarLikeData) return scalar_like_data(draft, name, *number);
  return draft.constant(name, Tensor::scalar(DType::Float, *number));
}

std::optional<Attribute::Content> as_attribute(const Value& value, Form form) {
  if (form == Form::FloatList) {
    if (!value.constant) return std::nullopt;
    const std::vector<double> numbers = value.constant.to_doubles();
    return std::vector<float>(numbers.begin(), numbers.end());
  }
  if (form == Form::FloatScalar || form == Form::ScalarLikeData) {
    const auto number = single_number(&value);
    if (!number || static_cast<float>(*number) != *number) return std::nullopt;
    return static_cast<float>(*number);
  }
  const auto numbers = known_ints(&value);
  if (!numbers || (form != Form::IntList && numbers->size() != 1)) return std::nullopt;
  return form == Form::IntList ? Attribute::Content(*numbers) : numbers->front();
}

void move_to_input(DraftNode& draft, const MovedOperand& operand) {
  draft.set_input(operand.input, as_input(draft, operand));
  draft.erase_attribute(operand.attribute);
}

void move_to_attribute(DraftNode& draft, const MovedOperand& operand) {
  const Value* value = draft.input(operand.input);
  if (!value) return;
  const auto content = as_attribute(*value, operand.form);
  if (!content) draft.refuse(text("its '{}' would have to be a constant", operand.attribute));
  if (*content != Attribute::Content(Ints{}) || operand.attribute != "axes")
    draft.set_attribute(std::string(operand.attribute), *content);
  draft.set_input(operand.input, nullptr);
}

// Changes of meaning. Each function is named for its operator and its direction.

std::string string_of(const DraftNode& draft, std::string_view name, std::string_view fallback) {
  const auto* found = draft.attribute<std::string>(name);
  return found ? *found : std::string(fallback);
}

void default_to(DraftNode& draft, const std::string& name, Attribute::Content content) {
  if (!draft.original.find_attribute(name)) draft.set_attribute(name, std::move(content));
}

void refuse_always(DraftNode& draft) { draft.refuse("its meaning changed in between"); }

void refuse_later_outputs(DraftNode& draft) {
  for (const Value* output : draft.original.outputs().subspan(1)) {
    if (output && (output->is_used() || draft.op == "BatchNormalization"))
      draft.refuse("it has outputs for training, whose meaning changed in between");
  }
}

/// Before opset 7 the second operand is laid along the first from `axis` on, not from the end.
void align_operand(DraftNode& draft, int64_t axis) {
  const int64_t rank = draft.input(0)->rank();
  const int64_t operand_rank = draft.input(1)->rank();
  if (operand_rank == 0) return;
  if (rank < 0 || operand_rank < 0) draft.refuse("its broadcasting needs known ranks");
  Ints added(std::max<int64_t>(rank - operand_rank - (axis < 0 ? axis + rank : axis), 0));
  if (added.empty()) return;
  std::iota(added.begin(), added.end(), operand_rank);
  draft.set_input(1, draft.emit("Unsqueeze", {draft.input(1)}, {{"axes", added}}));
}

void raise_broadcast(DraftNode& draft) {
  const Node& node = draft.original;
  if (node.int_attr("broadcast", 0) != 0 && node.find_attribute("axis"))
    align_operand(draft, node.int_attr("axis", 0));
  draft.erase_attribute("broadcast");
  draft.erase_attribute("axis");
}

/// A list of slopes was one for each channel.
void raise_prelu(DraftNode& draft) {
  if (draft.input(1)->rank() == 1) align_operand(draft, 1);
}

void raise_test_mode(DraftNode& draft) {
  if (draft.original.int_attr("is_test", 0) == 0) draft.refuse("it is in training mode");
  draft.erase_attribute("is_test");
}

void raise_pad(DraftNode& draft) {
  draft.set_attribute("pads", draft.original.ints_attr("paddings"));
  draft.erase_attribute("paddings");
}

void raise_cast(DraftNode& draft) {
  const std::string name = string_of(draft, "to", "");
  const std::optional<DType> type = dtype_spelled(name);
  if (!type) draft.refuse(text("'{}' is no type", name));
  draft.set_attribute("to", static_cast<int64_t>(*type));
}

void raise_selu(DraftNode& draft) {
  default_to(draft, "alpha", 1.6732F);
  default_to(draft, "gamma", 1.0507F);
}

void raise_upsample_to_7(DraftNode& draft) {
  const Node& node = draft.original;
  if (node.find_attribute("scales")) return;
  draft.set_attribute("scales", std::vector<float>{1, 1, node.float_attr("height_scale", 1),
                                                   node.float_attr("width_scale", 1)});
  draft.erase_attribute("height_scale");
  draft.erase_attribute("width_scale");
  if (string_of(draft, "mode", "") == "bilinear") draft.set_attribute("mode", "linear");
}

void raise_upsample(DraftNode& draft) {
  draft.op = "Resize";
  if (string_of(draft, "mode", "") == "bilinear") draft.set_attribute("mode", "linear");
}

/// Before opset 11, the nearest element is found by rounding down on axes that grow, and up on
/// axes that shrink.
std::string old_nearest_mode(const DraftNode& draft, const Value* scales) {
  if (draft.original.is("Upsample")) return "floor";
  if (!scales || !scales->constant) draft.refuse("its rounding depends on computed scales");
  const std::vector<double> factors = scales->constant.to_doubles();
  if (std::ranges::all_of(factors, [](double factor) { return factor >= 1; })) return "floor";
  if (std::ranges::all_of(factors, [](double factor) { return factor <= 1; })) return "ceil";
  draft.refuse("it grows some axes and shrinks others, which round differently");
}

Value* empty_operand(const DraftNode& draft) {
  return draft.constant("empty", Tensor::zeros(DType::Float, {0}));
}

void raise_resize_to_11(DraftNode& draft) {
  Value* scales = draft.input(1);
  draft.set_attribute("coordinate_transformation_mode", "asymmetric");
  if (string_of(draft, "mode", "nearest") == "nearest")
    draft.set_attribute("nearest_mode", old_nearest_mode(draft, scales));
  draft.inputs = {draft.input(0), empty_operand(draft), scales};
}

bool grows_by_whole_factors(const Value* scales) {
  return scales && scales->constant && scales->constant.size() > 0 &&
         std::ranges::all_of(scales->constant.to_doubles(), [](double factor) {
           return factor >= 1 && factor == std::floor(factor);
         });
}

/// The scales that a Resize's sizes stand for, if they are whole numbers; else null.
Value* whole_scales(const DraftNode& draft) {
  const Value& data = *draft.original.input(0);
  const Value& result = *draft.original.output();
  if (!data.shape || !result.shape) return nullptr;
  Ints factors;
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    const std::optional<Dim> factor = exact_div(result.dim(axis), data.dim(axis));
    if (!factor || !factor->is_constant()) return nullptr;
    factors.push_back(*factor->constant());
  }
  return draft.constant("scales", Tensor::from_ints(DType::Float, {data.rank()}, factors));
}

/// Whether the Resize takes its samples where those before opset 11 did.
bool samples_as_of_old(const DraftNode& draft, const std::string& mode, const Value* scales) {
  const std::string origin = string_of(draft, "coordinate_transformation_mode", "half_pixel");
  if (mode != "nearest") return mode == "linear" && origin == "asymmetric";
  const std::string rounding = string_of(draft, "nearest_mode", "round_prefer_floor");
  if (origin == "asymmetric") return rounding == old_nearest_mode(draft, scales);
  return origin.ends_with("half_pixel") && rounding.starts_with("round") &&
         grows_by_whole_factors(scales);
}

void lower_resize_from_11(DraftNode& draft) {
  const std::string mode = string_of(draft, "mode", "nearest");
  Value* scales = draft.input(3) ? whole_scales(draft) : draft.input(2);
  if (!scales || !samples_as_of_old(draft, mode, scales))
    draft.refuse("its way of resizing needs opset 11");
  draft.inputs = {draft.input(0), scales};
  draft.attributes = {{"mode", mode}};
}

void lower_resize_from_10(DraftNode& draft) {
  const Value& scales = *draft.input(1);
  if (!scales.constant ||
      std::ranges::any_of(scales.constant.to_doubles(), [](double factor) { return factor < 1; }))
    draft.refuse("it may shrink an axis, which needs opset 10");
  draft.op = "Upsample";
}

void raise_resize_to_13(DraftNode& draft) {
  if (string_of(draft, "coordinate_transformation_mode", "") == "tf_half_pixel_for_nn")
    draft.refuse("tf_half_pixel_for_nn ended with opset 12");
  const Value* roi = draft.input(1);
  if (roi && roi->constant && roi->constant.size() == 0) draft.set_input(1, nullptr);
  if (draft.input(3)) draft.set_input(2, nullptr);
}

void lower_resize_from_13(DraftNode& draft) {
  for (const size_t index : {1, 2}) {
    if (!draft.input(index)) draft.set_input(index, empty_operand(draft));
  }
}

void lower_slice(DraftNode& draft) {
  const auto steps = known_ints(draft.input(4));
  if (steps && std::ranges::count(*steps, 1) == steps->size()) draft.set_input(4, nullptr);
}

void lower_gemm(DraftNode& draft) {
  if (!draft.input(2)) draft.set_input(2, scalar_like_data(draft, "bias", 0));
}

void lower_negative_axes(DraftNode& draft) {
  int64_t rank = draft.input(0)->rank();
  const auto* axes = draft.attribute<Ints>("axes");
  if (rank >= 0 && axes && draft.op == "Unsqueeze") rank += std::ssize(*axes);
  const auto from_front = [&](int64_t axis) {
    if (axis < 0 && rank < 0) draft.refuse("its negative axis needs a known rank");
    return axis < 0 ? axis + rank : axis;
  };
  if (const auto* axis = draft.attribute<int64_t>("axis"))
    draft.set_attribute("axis", from_front(*axis));
  if (axes && !draft.attribute<int64_t>("axis")) {
    Ints positive = *axes;
    std::ranges::transform(positive, positive.begin(), from_front);
    draft.set_attribute("axes", positive);
  }
}

void lower_dropout(DraftNode& draft) {
  if (single_number(draft.input(2)) == 0) draft.set_input(2, nullptr);
  draft.erase_attribute("seed");
}

/// Whether normalizing along `axis` is the same as normalizing over all axes from it onward.
bool is_last_real_axis(const Value& data, int64_t axis) {
  if (axis == -1) return true;
  const auto from_front = normalized_axis(axis, data.rank());
  return from_front && std::all_of(data.shape->begin() + *from_front + 1, data.shape->end(),
                                   [](const Dim& dim) { return dim == 1; });
}

void raise_softmax(DraftNode& draft) {
  Value* data = draft.input(0);
  const int64_t axis = draft.original.int_attr("axis", 1);
  if (is_last_real_axis(*data, axis))
    return draft.set_attribute("axis", axis == data->rank() - 1 ? -1 : axis);
  draft.set_input(0, draft.emit("Flatten", {data}, {{"axis", axis}}));
  draft.set_attribute("axis", int64_t{-1});
  draft.finish = [&draft, data](Value* flat) {
    const Attributes zeros_are_sizes{{"allowzero", int64_t{1}}};
    return draft.emit("Reshape", {flat, draft.emit("Shape", {data})},
                      draft.target() >= 14 ? zeros_are_sizes : Attributes{});
  };
}

void lower_softmax(DraftNode& draft) {
  Value* data = draft.input(0);
  const int64_t axis = draft.original.int_attr("axis", -1);
  if (is_last_real_axis(*data, axis)) return draft.set_attribute("axis", axis);
  const auto from_front = normalized_axis(axis, data->rank());
  if (!from_front) draft.refuse("the rank of its input is unknown");
  Ints swap;
  for (int64_t index = 0; index < data->rank(); ++index) swap.push_back(index);
  std::swap(swap[*from_front], swap.back());
  draft.set_input(0, draft.emit("Transpose", {data}, {{"perm", swap}}));
  draft.set_attribute("axis", data->rank() - 1);
  draft.finish = [&draft, swap](Value* result) {
    return draft.emit("Transpose", {result}, {{"perm", swap}});
  };
}

void lower_quantization(DraftNode& draft) {
  const Value& scale = *draft.input(1);
  if (!scale.shape || product(*scale.shape) != 1)
    draft.refuse("quantization along an axis needs opset 13");
  draft.erase_attribute("axis");
}

void lower_reduction(DraftNode& draft) {
  if (draft.attribute<Ints>("axes")) draft.erase_attribute("noop_with_empty_axes");
}

void lower_shape(DraftNode& draft) {
  const Ints starts{draft.original.int_attr("start", 0)};
  const Ints ends{draft.original.int_attr("end", INT64_MAX)};
  draft.attributes.clear();
  if (starts[0] == 0 && ends[0] == INT64_MAX) return;
  draft.finish = [&draft, starts, ends](Value* whole) {
    if (draft.target() < 10)
      return draft.emit("Slice", {whole}, {{"starts", starts}, {"ends", ends}});
    return draft.emit("Slice", {whole, draft.constant("starts", Tensor::list(starts)),
                                draft.constant("ends", Tensor::list(ends))});
  };
}

void lower_cast_like(DraftNode& draft) {
  const DType type = draft.input(1)->dtype;
  if (type == DType::Undefined) draft.refuse("the type that it casts to is unknown");
  draft.op = "Cast";
  draft.set_input(1, nullptr);
  draft.attributes = {{"to", static_cast<int64_t>(type)}};
}

void lower_roi_align(DraftNode& draft) {
  if (string_of(draft, "coordinate_transformation_mode", "") != "output_half_pixel")
    draft.refuse("half_pixel coordinates need opset 16");
  draft.erase_attribute("coordinate_transformation_mode");
}

void raise_split(DraftNode& draft) {
  if (!draft.input(1)) draft.set_attribute("num_outputs", std::ssize(draft.original.outputs()));
}

/// Parts that may be uneven have been spelled out before.
void lower_split(DraftNode& draft) { draft.erase_attribute("num_outputs"); }

void lower_symmetric_resize(DraftNode& draft) {
  if (string_of(draft, "coordinate_transformation_mode", "") != "half_pixel_symmetric") return;
  // The two differ only by what rounding the new size cuts off.
  if (!draft.input(3) && !grows_by_whole_factors(draft.input(2)))
    draft.refuse("half_pixel_symmetric needs opset 19");
  draft.set_attribute("coordinate_transformation_mode", "half_pixel");
}

/// Antialiasing acts only on axes that shrink, and the policy only on given sizes.
void lower_resize_from_18(DraftNode& draft) {
  const std::string mode = string_of(draft, "mode", "nearest");
  if (mode == "nearest" || (mode == "linear" && grows_by_whole_factors(draft.input(2))))
    draft.erase_attribute("antialias");
  if (!draft.input(3)) draft.erase_attribute("keep_aspect_ratio_policy");
}

/// These attributes matter only to floats of 8 bits, which have come with them.
void lower_saturation(DraftNode& draft) { draft.erase_attribute("saturate"); }
void lower_round_mode(DraftNode& draft) { draft.erase_attribute("round_mode"); }

void raise_grid_sample(DraftNode& draft) {
  const std::string mode = string_of(draft, "mode", "");
  if (mode.starts_with("bi")) draft.set_attribute("mode", mode.substr(2));
}

void lower_grid_sample(DraftNode& draft) {
  const std::string mode = string_of(draft, "mode", "nearest");
  if (mode != "nearest") draft.set_attribute("mode", "bi" + mode);
}

/// The scale and bias were per group, and are now per channel.
void raise_group_normalization(DraftNode& draft) {
  const Value& data = *draft.input(0);
  const int64_t groups = draft.original.int_attr("num_groups", 0);
  const auto channels = data.rank() > 1 ? data.dim(1).constant() : std::nullopt;
  if (!channels || groups <= 0) draft.refuse("its number of channels is unknown");
  const auto list = [&](const Ints& sizes) { return draft.constant("shape", Tensor::list(sizes)); };
  for (const size_t index : {1, 2}) {
    Value* column = draft.emit("Reshape", {draft.input(index), list({groups, 1})});
    Value* table = draft.emit("Expand", {column, list({groups, *channels / groups})});
    draft.set_input(index, draft.emit("Reshape", {table, list({*channels})}));
  }
}

struct Change {
  int64_t version;
  std::string_view ops;
  /// Runs before that version's operands move to inputs; may be null.
  void (*raise)(DraftNode&);
  /// Runs after they have moved back to attributes; may be null.
  void (*lower)(DraftNode&);
};

constexpr Change kChanges[] = {
    {2, "Pad", raise_pad, nullptr},
    {4, "Concat", [](DraftNode& draft) { default_to(draft, "axis", int64_t{1}); }, nullptr},
    {6, "Cast", raise_cast, nullptr},
    {6, "Selu", raise_selu, nullptr},
    {6, "Tile", refuse_always, nullptr},
    {7, "Add|Sub|Mul|Div|Pow|And|Or|Xor|Equal|Greater|Less|Gemm", raise_broadcast, nullptr},
    {7, "PRelu", raise_prelu, nullptr},
    {7, "BatchNormalization|Dropout", raise_test_mode, nullptr},
    {7, "RNN|GRU|LSTM", [](DraftNode& draft) { draft.erase_attribute("output_sequence"); },
     nullptr},
    {7, "Upsample", raise_upsample_to_7, nullptr},
    {9, "Scan", refuse_always, refuse_always},
    {10, "Dropout", refuse_later_outputs, refuse_later_outputs},
    {10, "Slice", nullptr, lower_slice},
    {10, "Upsample", raise_upsample, nullptr},
    {10, "Resize", nullptr, lower_resize_from_10},
    {11, "Resize|Upsample", raise_resize_to_11, lower_resize_from_11},
    {11, "Scatter", [](DraftNode& draft) { draft.op = "ScatterElements"; }, nullptr},
    {11, "ScatterElements", nullptr, [](DraftNode& draft) { draft.op = "Scatter"; }},
    {11, "Gemm", nullptr, lower_gemm},
    {11, kReductions, nullptr, lower_negative_axes},
    {11,
     "ArgMax|ArgMin|Compress|Concat|Flatten|Gather|Hardmax|LogSoftmax|ReduceSum|ScatterElements|"
     "Softmax|Split|Squeeze|TopK|Unsqueeze",
     nullptr, lower_negative_axes},
    {12, "Dropout", nullptr, lower_dropout},
    {13, "Softmax|LogSoftmax|Hardmax", raise_softmax, lower_softmax},
    {13, "Resize|Upsample", raise_resize_to_13, lower_resize_from_13},
    {13, "QuantizeLinear|DequantizeLinear", nullptr, lower_quantization},
    {13, "ReduceSum", nullptr, lower_reduction},
    {14, "BatchNormalization", refuse_later_outputs, refuse_later_outputs},
    {15, "Shape", nullptr, lower_shape},
    {15, "CastLike", nullptr, lower_cast_like},
    {16, "RoiAlign",
     [](DraftNode& draft) {
       default_to(draft, "coordinate_transformation_mode", "output_half_pixel");
     },
     lower_roi_align},
    // From here on onnx.checker cannot expand the operator without its axes.
    {18, "MeanVarianceNormalization",
     [](DraftNode& draft) { default_to(draft, "axes", Ints{0, 2, 3}); }, nullptr},
    {18, "Split", raise_split, lower_split},
    {18, kReductions, nullptr, lower_reduction},
    {18, "Resize", nullptr, lower_resize_from_18},
    {19, "Resize", nullptr, lower_symmetric_resize},
    {19, "Cast|CastLike|QuantizeLinear", nullptr, lower_saturation},
    {20, "DFT", [](DraftNode& draft) { default_to(draft, "axis", int64_t{1}); },
     [](DraftNode& draft) {
       if (!draft.original.input(2)) draft.set_attribute("axis", int64_t{-2});
     }},
    {20, "GridSample", raise_grid_sample, lower_grid_sample},
    {21, "GroupNormalization", raise_group_normalization, nullptr},
    {24, "Cast|CastLike", nullptr, lower_round_mode},
};

void raise_to(int64_t version, DraftNode& draft) {
  for (const Change& change : kChanges) {
    if (change.version == version && change.raise && draft.original.is(change.ops))
      change.raise(draft);
  }
  for (const MovedOperand& operand : kMovedOperands) {
    if (operand.version == version && draft.original.is(operand.ops)) move_to_input(draft, operand);
  }
}

void lower_from(int64_t version, DraftNode& draft) {
  for (const MovedOperand& operand : kMovedOperands) {
    if (operand.version == version && draft.original.is(operand.ops))
      move_to_attribute(draft, operand);
  }
  for (const Change& change : kChanges) {
    if (change.version == version && change.lower && draft.original.is(change.ops))
      change.lower(draft);
  }
}

}  // namespace

void apply_opset_changes(DraftNode& draft) {
  const int64_t source = draft.original.opset();
  // A hint about memory that the first opsets had.
  draft.erase_attribute("consumed_inputs");
  for (int64_t version = source + 1; version <= draft.target(); ++version) raise_to(version, draft);
  for (int64_t version = source; version > draft.target(); --version) lower_from(version, draft);
}

}  // namespace onnx_opt
