// Standard operators that do the work of several nodes in one pass over the data.

#include <algorithm>

#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/slicing.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

bool is_dequantized(const Value* value) { return produced_by(value, "DequantizeLinear"); }

Outcome fuse_gemm(const Node& add, Patch& patch) {
  const DType type = add.output()->dtype;
  if (type != DType::Float && type != DType::Float16 && type != DType::Double) return no_match();
  for (const Value* operand : add.inputs()) {
    const Node* product = private_producer(operand, "MatMul|Gemm|com.microsoft.FusedMatMul", add);
    if (!product || product->input(2) || product->input(0)->rank() != 2 ||
        product->input(1)->rank() != 2) {
      continue;
    }
    const Value* addend = other_operand(add, operand);
    if (!broadcasts_to(*addend, *operand)) {
      return decline("broadcasts", "{} may widen the product", addend->name);
    }
    if (std::ranges::any_of(product->inputs().first(2), is_dequantized)) {
      return decline("quantized", "runtimes find a quantized product by its MatMul");
    }
    const Attributes attributes = {{"alpha", product->float_attr("alpha", 1)},
                                   {"transA", product->int_attr("transA", 0)},
                                   {"transB", product->int_attr("transB", 0)}};
    return patch.replace(
        add.output(),
        patch.add("Gemm", {product->input(0), product->input(1), addend}, attributes));
  }
  return no_match();
}

Outcome absorb_transposes(const Node& gemm, Patch& patch) {
  Inputs inputs = inputs_of(gemm);
  Attributes attributes = gemm.attributes;
  for (const size_t side : {0, 1}) {
    const Node* transpose = produced_by(inputs[side], "Transpose");
    if (!transpose || permutation_of(*transpose) != Ints{1, 0}) continue;
    const std::string flag = side == 0 ? "transA" : "transB";
    const int64_t flipped = gemm.int_attr(flag, 0) == 0 ? 1 : 0;
    attributes = with_attribute(std::move(attributes), {flag, flipped});
    inputs[side] = transpose->input(0);
  }
  if (inputs == inputs_of(gemm)) return no_match();
  return patch.replace(gemm.output(), patch.add("Gemm", inputs, std::move(attributes)));
}

/// A constant section of a tensor, and the value that holds it.
struct Piece {
  const Value* value;
  int64_t begin;
  int64_t end;
  bool drops_axis;
};

std::optional<Piece> piece_of(const Node& reader, const Value* source, int64_t axis) {
  const auto section = reader.input(0) == source ? section_of(reader) : std::nullopt;
  if (!section || section->axis != axis) return std::nullopt;
  const auto begin = section->begin.constant();
  const auto end = section->end.constant();
  if (!begin || !end || *begin >= *end) return std::nullopt;
  // The Squeeze that restores a dropped axis is free only if it merges with a Reshape.
  if (section->drops_axis && !private_reader(*reader.output(), kReshapeOps)) return std::nullopt;
  return Piece{reader.output(), *begin, *end, section->drops_axis};
}

Outcome split_once(const Node& first, Patch& patch) {
  const auto section = section_of(first);
  if (!section || section->begin != 0 || section->source->elements) return no_match();
  const Value* source = section->source;
  const int64_t axis = section->axis;
  const auto own = piece_of(first, source, axis);
  if (!own || !source->dim(axis).is_constant() || source->constant) return no_match();

  std::vector<Piece> others;
  for (const Use& use : source->uses()) {
    if (&use.node->graph() != &first.graph()) continue;
    if (const auto piece = piece_of(*use.node, source, axis)) others.push_back(*piece);
  }
  std::ranges::sort(others, {}, [](const Piece& piece) {
    return std::tuple(piece.begin, piece.end, piece.value->producer()->order());
  });
  std::vector<Piece> pieces = {*own};
  for (const Piece& piece : others) {
    if (piece.begin == pieces.back().end) pieces.push_back(piece);
  }
  if (pieces.size() < 2 || source->dim(axis) != pieces.back().end) return no_match();

  Ints sizes;
  for (const Piece& piece : pieces) sizes.push_back(piece.end - piece.begin);
  const Node& split = emit_split(patch, source, axis, sizes);
  Outcome outcome;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Value* part = split.output(i);
    if (pieces[i].drops_axis) part = emit_squeeze(patch, part, {axis});
    outcome = patch.replace(pieces[i].value, part);
  }
  return outcome;
}

/// x * scale + shift along the channels of an image, as it ends a group normalization.
Outcome fuse_channel_affine(const Node& add, Patch& patch) {
  // The variance and epsilon add up to exactly 1, and cuDNN refuses an epsilon of 0.
  constexpr double kEpsilon = 0x1p-10;
  const auto shifted = constant_operation(add);
  const Node* mul = shifted ? private_producer(shifted->x, "Mul", add) : nullptr;
  const auto scaled = mul ? constant_operation(*mul) : std::nullopt;
  if (!scaled || patch.target() != Target::OnnxRuntime || patch.opset() < 9) return no_match();
  const Value* x = scaled->x;
  if (x->dtype != DType::Float || x->rank() < 3 || x->rank() > 5 ||
      scaled->constant->constant.size() == 1) {
    return no_match();
  }
  const auto scale = per_channel(*scaled->constant, *x, 1);
  const auto shift = per_channel(*shifted->constant, *x, 1);
  if (!scale || !shift) return no_match();

  const int64_t channels = std::ssize(*scale);
  const int64_t growth = 2 * byte_size(x->dtype, channels);
  if (!fits(growth, patch)) return too_large(growth);
  Inputs inputs = {x};
  for (const Numbers& numbers :
       {*scale, *shift, Numbers(channels, 0), Numbers(channels, 1 - kEpsilon)}) {
    inputs.push_back(emit_numbers(patch, x->dtype, {channels}, numbers));
    if (!inputs.back()) return no_match();
  }
  return patch.replace(add.output(), patch.add("BatchNormalization", inputs,
                                               {{"epsilon", static_cast<float>(kEpsilon)}}));
}

}  // namespace

Rules grouping_rules() {
  const std::string gemm_summary =
      "Fuses a product of two matrices, Transposes before it and an Add after it into Gemm";
  return {
      {"gemm", gemm_summary, op("Add"), fuse_gemm, kRegroups},
      {"gemm", gemm_summary, op("Gemm"), absorb_transposes, kRegroups},
      {"slices-as-split", "Turns Slices or Gathers that together cover an axis into one Split",
       op("Slice|Gather"), split_once, kExact},
      {"channel-affine",
       "Does a per-channel Mul and Add in one pass, as BatchNormalization, for ONNX Runtime",
       op("Add"), fuse_channel_affine, kRegroups},
  };
}

}  // namespace onnx_opt
