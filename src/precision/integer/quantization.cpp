#include "precision/integer/quantization.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/product.hpp"
#include "precision/emitter.hpp"
#include "precision/integer/grids.hpp"

namespace onnx_opt {
namespace {

using Kind = Layer::Kind;

constexpr std::string_view kBlockProduct = "com.microsoft.MatMulNBits";
constexpr std::string_view kScaledProduct = "com.microsoft.MatMulIntegerToFloat";
/// A bias is added to the integer sums, so it is counted in their steps, and shares their 32 bits.
constexpr double kMostBiasSteps = 1 << 30;

/// The 4-bit numbers of `packed`, which has a whole number of bytes for each of `rows`.
Tensor as_uint4(const Tensor& packed, int64_t rows, int64_t columns) {
  Tensor result = Tensor::zeros(DType::UInt4, {rows, columns});
  const std::byte* const from = packed.bytes().data();
  std::byte* const to = result.mutable_bytes().data();
  const int64_t row_bytes = packed.size() / rows;
  for (int64_t row = 0, index = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column, ++index) {
      const std::byte code =
          (from[row * row_bytes + column / 2] >> (column % 2 * 4)) & std::byte{15};
      to[index / 2] |= code << (index % 2 * 4);
    }
  }
  return result;
}

void replace(Node& node, Value& result) {
  Value& old = *node.output();
  result.name = old.name;
  result.dtype = old.dtype;
  result.shape = old.shape;
  Graph::replace_uses(old, result);
  node.graph().remove(node);
}

}  // namespace

/// Rewrites the layers of one copy of the model.
class IntegerScheme::Pass {
 public:
  Pass(IntegerScheme& scheme, Model& copy, const Grids& grids)
      : scheme_(scheme), copy_(copy), grids_(grids) {}

  void convert(const Layer& layer, Form form, Node& node) {
    if (layer.kind == Kind::Embedding) return embed(layer, form, node);
    if (form == Form::Stored) return node.set_input(layer.input, stored(layer));
    if (layer.kind == Kind::Conv) return convolve(layer, node);
    const ops::Product product = ops::read_product(node);
    const Emitter emit(node, node.output()->name);
    Value* const x = smoothed_input(layer, emit, node);
    Value* y = form == Form::Blocks ? multiply_blocks(layer, emit, x)
                                    : multiply_integers(layer, emit, x, node.graph());
    if (product.scale != 1) y = emit.node("Mul", {y, emit.scalar(product.scale)});
    if (product.addend) y = emit.node("Add", {y, node.input(2)});
    replace(node, *y);
  }

 private:
  /// For weights, which go first in the main graph, so that all branches share them.
  Emitter ahead(const Layer& layer) const {
    return {copy_.graph(), layer.source->name + "_quantized", 0};
  }

  /// One constant for each tensor that the scheme keeps.
  Value* constant(const Layer& layer, const Tensor& kept, const Ints& dims = {}) {
    Value*& value = constants_[{&kept, dims}];
    if (!value) value = ahead(layer).constant(dims.empty() ? kept : kept.reshaped(dims));
    return value;
  }

  const ChannelCodes& codes_of(const Layer& layer, bool multiplied) const {
    return scheme_.channel_codes(*layer.source, layer.source_axis, multiplied);
  }

  /// The codes with their channels along `axis`. Runtimes fold the Transpose when they load it.
  Value* arranged(const Layer& layer, const ChannelCodes& codes, int64_t axis) {
    Value* value = constant(layer, codes.codes);
    if (axis == layer.source_axis) return value;
    Value*& transposed = transposes_[value];
    if (!transposed) transposed = ahead(layer).node("Transpose", {value}, {{"perm", Ints{1, 0}}});
    return transposed;
  }

  Value* stored(const Layer& layer) {
    Value*& weight = stored_[{layer.source, layer.axis}];
    if (weight) return weight;
    const ChannelCodes& codes = codes_of(layer, /*multiplied=*/false);
    Ints dims(layer.source->rank(), 1);
    dims[layer.axis] = codes.scales.size();
    const Emitter emit = ahead(layer);
    return weight = emit.node("Mul", {emit.cast(arranged(layer, codes, layer.axis), DType::Float),
                                      constant(layer, codes.scales, dims)});
  }

  void embed(const Layer& layer, Form form, Node& node) {
    const ChannelCodes& table = codes_of(layer, form == Form::Integers);
    const Emitter emit(node, node.output()->name);
    Value* rows = emit.node("Gather", {arranged(layer, table, 0), node.input(1)});
    Value* scales = emit.node(
        "Gather", {constant(layer, table.scales, {table.scales.size(), 1}), node.input(1)});
    replace(node, *emit.node("Mul", {emit.cast(rows, DType::Float), scales}));
  }

  void convolve(const Layer& layer, Node& node) {
    const ChannelCodes& weight = codes_of(layer, /*multiplied=*/true);
    const Emitter emit(node, layer.source->name + "_dequantized");
    const Attributes per_filter{{"axis", int64_t{0}}};
    Value* zeros = emit.constant(Tensor::zeros(DType::Int8, weight.scales.dims()));
    node.set_input(1,
                   emit.node("DequantizeLinear",
                             {constant(layer, weight.codes), constant(layer, weight.scales), zeros},
                             per_filter));
    if (!node.input(2)) return;
    std::vector<double> steps = weight.scales.to_doubles();
    std::vector<double> bias = node.input(2)->constant.to_doubles();
    for (size_t filter = 0; filter < steps.size(); ++filter) {
      steps[filter] *= grids_.of(*layer.node->input(0)).scale;
      bias.at(filter) = std::clamp(std::nearbyint(bias.at(filter) / steps[filter]), -kMostBiasSteps,
                                   kMostBiasSteps);
    }
    const Ints& dims = weight.scales.dims();
    node.set_input(2, emit.node("DequantizeLinear",
                                {emit.constant(Tensor::from_doubles(DType::Int32, dims, bias)),
                                 emit.constant(Tensor::from_doubles(DType::Float, dims, steps)),
                                 emit.constant(Tensor::zeros(DType::Int32, dims))},
                                per_filter));
  }

  Value* smoothed_input(const Layer& layer, const Emitter& emit, const Node& reader) {
    const Tensor* factors = scheme_.smoothing_.factors_for(*layer.source);
    if (!factors) return reader.input(0);
    Value*& smoothed = smoothed_[{reader.input(0), factors, &reader.graph()}];
    if (!smoothed) smoothed = emit.node("Mul", {reader.input(0), constant(layer, *factors)});
    return smoothed;
  }

  /// Each row over its largest magnitude, as codes.
  struct Rows {
    Value* codes = nullptr;
    Value* largest = nullptr;
  };

  const Rows& quantized_rows(const Emitter& emit, Value* x, const Graph& graph, int64_t rank) {
    Rows& rows = rows_[{x, &graph}];
    if (rows.codes) return rows;
    Value* sizes = emit.node("Abs", {x});
    // ONNX Runtime misreads a negative axis when the tensor is empty.
    const Ints last{rank - 1};
    if (emit.opset() < 18) {
      sizes = emit.node("ReduceMax", {sizes}, {{"axes", last}});
    } else {
      sizes = emit.node("ReduceMax", {sizes, emit.constant(Tensor::list(last))});
    }
    rows.largest = emit.node("Max", {sizes, emit.scalar(std::numeric_limits<float>::min())});
    rows.codes =
        emit.node("QuantizeLinear", {emit.node("Div", {x, rows.largest}), emit.scalar(1.0 / 127),
                                     emit.scalar(128, DType::UInt8)});
    return rows;
  }

  Value* multiply_integers(const Layer& layer, const Emitter& emit, Value* x, const Graph& graph) {
    const ChannelCodes& weight = codes_of(layer, /*multiplied=*/true);
    const Rows& rows = quantized_rows(emit, x, graph, layer.node->input(0)->rank());
    Value* const step = rows.codes->producer()->input(1);
    Value* const zero = rows.codes->producer()->input(2);
    Value* const codes = arranged(layer, weight, 1);
    Value* const scales = constant(layer, weight.scales);
    Value* y = nullptr;
    if (uses(kScaledProduct)) {
      y = emit.node(kScaledProduct, {rows.codes, codes, step, scales, zero});
    } else {
      y = emit.cast(emit.node("MatMulInteger", {rows.codes, codes, zero}), DType::Float);
      y = emit.node("Mul", {y, emit.node("Mul", {step, scales})});
    }
    return emit.node("Mul", {y, rows.largest});
  }

  Value* multiply_blocks(const Layer& layer, const Emitter& emit, Value* x) {
    const BlockCodes& weight = scheme_.block_codes(*layer.source, layer.source_axis);
    const int64_t channels = weight.codes.dim(0);
    const int64_t blocks = weight.codes.dim(1);
    const int64_t depth = layer.source->constant.size() / channels;
    if (uses(kBlockProduct)) {
      // Level 4 lets the runtime round the activations to 8 bits in each block.
      return emit.node(kBlockProduct,
                       {x, constant(layer, weight.codes), constant(layer, weight.scales),
                        constant(layer, weight.zeros)},
                       {{"K", depth},
                        {"N", channels},
                        {"bits", int64_t{4}},
                        {"block_size", kBlockSize},
                        {"accuracy_level", int64_t{4}}});
    }
    Value*& matrix = dequantized_[&weight];
    if (!matrix) {
      const Emitter first = ahead(layer);
      matrix = first.node("DequantizeLinear",
                          {first.constant(scheme_.store_(as_uint4(weight.codes, channels, depth))),
                           constant(layer, weight.scales, {channels, blocks}),
                           first.constant(as_uint4(weight.zeros, channels, blocks))},
                          {{"axis", int64_t{1}}, {"block_size", kBlockSize}});
      matrix = first.node("Transpose", {matrix}, {{"perm", Ints{1, 0}}});
    }
    return emit.node("MatMul", {x, matrix});
  }

  bool uses(std::string_view contrib_operator) const {
    if (!scheme_.target_.has(contrib_operator)) return false;
    copy_.scope().set_opset(kMicrosoftDomain, 1);
    return true;
  }

  IntegerScheme& scheme_;
  Model& copy_;
  const Grids& grids_;
  std::map<std::pair<const Tensor*, Ints>, Value*> constants_;
  std::map<const Value*, Value*> transposes_;
  std::map<std::pair<const Value*, int64_t>, Value*> stored_;
  std::map<const BlockCodes*, Value*> dequantized_;
  std::map<std::tuple<const Value*, const Tensor*, const Graph*>, Value*> smoothed_;
  std::map<std::pair<const Value*, const Graph*>, Rows> rows_;
};

IntegerScheme::IntegerScheme(const Model& model, std::vector<Layer> layers, Precision type,
                             const Ranges& ranges, const Target& target, const StoreConstant& store)
    : model_(model),
      layers_(std::move(layers)),
      type_(type),
      calibrated_(type == Precision::Int8 && is_convolutional(layers_) ? ranges : Ranges()),
      smoothing_(layers_, ranges),
      target_(target),
      store_(store) {}

IntegerScheme::Form IntegerScheme::lowest_form(const Layer& layer) const {
  if (layer.kind == Kind::Product && type_ == Precision::Int4 && !layer.is_tied) {
    // Its codes, a scale and a zero point.
    constexpr int64_t kBlockBytes = kBlockSize / 2 + 5;
    const int64_t depth = layer.source->constant.dim(1 - layer.source_axis);
    const bool saves_bytes = (depth + kBlockSize - 1) / kBlockSize * kBlockBytes < depth;
    // OpenVINO refuses a DequantizeLinear whose last block is not full.
    if (depth % kBlockSize == 0 || (saves_bytes && target_.has(kBlockProduct))) return Form::Blocks;
  }
  const bool has_kernel = layer.kind == Kind::Conv ? Grids::can_calibrate(*layer.node, calibrated_)
                                                   : layer.kind == Kind::Product || layer.is_tied;
  return has_kernel ? Form::Integers : Form::Stored;
}

std::vector<double> IntegerScheme::least_scales(const Value& weight) const {
  std::vector<double> scales;
  for (const Layer& layer : layers_) {
    if (layer.source != &weight || layer.kind != Kind::Conv || !layer.node->input(2) ||
        lowest_form(layer) != Form::Integers)
      continue;
    const double widest = kMostBiasSteps * grid_over(calibrated_.at(layer.node->input(0))).scale;
    const std::vector<double> bias = layer.node->input(2)->constant.to_doubles();
    scales.resize(weight.constant.dim(0));
    for (size_t filter = 0; filter < scales.size(); ++filter)
      scales[filter] = std::max(scales[filter], std::abs(bias.at(filter)) / widest);
  }
  return scales;
}

const ChannelCodes& IntegerScheme::channel_codes(const Value& weight, int64_t axis,
                                                 bool multiplied) {
  ChannelCodes& codes = channel_codes_[{&weight, axis, multiplied}];
  if (codes.codes) return codes;
  codes = quantize_channels(multiplied ? smoothing_.smoothed(weight, axis) : weight.constant, axis,
                            multiplied, multiplied ? least_scales(weight) : std::vector<double>());
  codes.codes = store_(codes.codes);
  return codes;
}

const BlockCodes& IntegerScheme::block_codes(const Value& weight, int64_t axis) {
  BlockCodes& codes = block_codes_[{&weight, axis}];
  if (codes.codes) return codes;
  codes = quantize_blocks(smoothing_.smoothed(weight, axis), axis);
  codes.codes = store_(codes.codes);
  codes.scales = store_(codes.scales);
  return codes;
}

Lowering IntegerScheme::lower(const Nodes& restored) {
  // All layers of one weight take the same form, so that it is stored once.
  std::unordered_map<const Value*, Form> forms;
  for (const Layer& layer : layers_) {
    const auto raised = static_cast<size_t>(lowest_form(layer)) + restored.count(layer.node);
    Form& form = forms[layer.source];
    form = std::max(form, static_cast<Form>(std::min(raised, static_cast<size_t>(Form::Float))));
  }
  Nodes convolutions;
  for (const Layer& layer : layers_) {
    if (layer.kind == Kind::Conv && forms[layer.source] == Form::Integers)
      convolutions.insert(layer.node);
  }

  Lowering lowering{model_.clone()};
  Graph& graph = lowering.model.graph();
  graph.tidy();
  Grids grids(model_, convolutions, calibrated_);
  Pass pass(*this, lowering.model, grids);
  const std::vector<Node*> copies = all_nodes(graph);
  std::vector<const Node*> in_blocks;
  auto copy = copies.begin();
  auto layer = layers_.begin();
  for (const Node* node : all_nodes(model_.graph())) {
    grids.insert_pairs(*node, **copy);
    if (layer != layers_.end() && layer->node == node) {
      const Form form = forms[layer->source];
      if (form != Form::Float) {
        pass.convert(*layer, form, **copy);
        lowering.converted.push_back(node);
        if (layer->kind != Kind::Embedding) lowering.restorable.push_back(node);
        if (form == Form::Blocks) in_blocks.push_back(node);
      }
      if (restored.contains(node)) {
        lowering.kept.push_back(
            {node->full_op(), node->label(),
             form == Form::Float ? KeptNode::Reason::Budget : KeptNode::Reason::Sensitive});
      }
      ++layer;
    }
    ++copy;
  }
  // From 4 bits to 8 costs little time, and from there on several times as much.
  if (!in_blocks.empty()) lowering.restorable = in_blocks;
  // A table in float32 costs most bytes and gains least, so it comes last.
  if (lowering.restorable.empty()) lowering.restorable = lowering.converted;
  for (Node* node : copies) {
    if (node->is("Transpose") && !node->output()->is_used()) node->graph().remove(*node);
  }
  graph.tidy();
  return lowering;
}

int64_t least_opset(Precision type, const Target& target) {
  if (type == Precision::Float16) return 0;
  // For 4-bit types and blocks; otherwise, for a scale along an axis.
  return type == Precision::Int4 && !target.has(kBlockProduct) ? 21 : 13;
}

}  // namespace onnx_opt
