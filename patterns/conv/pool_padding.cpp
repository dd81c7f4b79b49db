// Padding that ONNX Runtime gets right only while it stays outside a pool.

#include <cmath>

#include "ops/pad.hpp"
#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

/// ONNX Runtime folds a Pad of zeros into any pool, also where fold-pad would not. It leaves one of
/// negative zeros alone.
Outcome keep_pad_apart(const Node& pad, Patch& patch) {
  const auto padding = ops::pad_of(pad);
  const Node* cast = private_reader(*pad.output(), "Cast");
  if (!private_reader(*(cast ? cast : &pad)->output(), "AveragePool|MaxPool") || !padding ||
      padding->mode != ops::Pad::Mode::Constant || padding->fill != 0 ||
      std::signbit(*padding->fill) || !padding->spatial_amounts() || pad.input(3) ||
      patch.opset() < 11 || !is_plain_float(pad.output()->dtype) ||
      patch.target().allows("zero-pad-before-pool")) {
    return no_match();
  }
  const Value* fill = patch.scalar(pad.output()->dtype, -0.0);
  return patch.replace(pad, patch.copy_of(pad, {pad.input(0), pad.input(1), fill}));
}

/// Whether a last window could start in the padding. A pool leaves that one out, but only if the
/// padding is its own.
bool may_start_in_padding(const ops::Window& window) {
  for (size_t axis = 0; window.ceil_mode && axis < window.rank(); ++axis) {
    if (!provably_le(window.pad_end(axis) + window.strides[axis], window.extent(axis))) return true;
  }
  return false;
}

Outcome take_padding_out(const Node& pool, Patch& patch) {
  const auto window = patch.target().objection(pool) ? ops::window_of(pool) : std::nullopt;
  if (!window || window->pads_to_same() || may_start_in_padding(*window)) return no_match();
  // None for the batch and the channels.
  Ints amounts = window->pads;
  amounts.insert(amounts.begin() + std::ssize(amounts) / 2, 2, 0);
  amounts.insert(amounts.begin(), 2, 0);
  const Value* fill = patch.scalar(pool.input(0)->dtype, -0.0);
  const Value* x = patch.add("Pad", {pool.input(0), patch.ints(amounts), fill});
  Attributes attributes = pool.attributes;
  std::erase_if(attributes, [](const Attribute& attribute) {
    return attribute.name == "pads" || attribute.name == "count_include_pad";
  });
  patch.known_to_pay();
  return patch.replace(pool.output(), patch.add(pool.op, {x}, std::move(attributes)));
}

}  // namespace

Rules pool_padding_rules() {
  return {{"keep-pad-apart", "Respells a Pad that ONNX Runtime would wrongly fold into a pool",
           op("Pad"), keep_pad_apart, kExact}};
}

Rules converted_pool_rules() {
  return {{"pad-outside-pool", "Takes the padding out of an AveragePool that the target miscounts",
           op("AveragePool"), take_padding_out, kExact}};
}

}  // namespace onnx_opt
