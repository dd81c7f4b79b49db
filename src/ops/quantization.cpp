#include "ops/quantization.hpp"

#include "ops/traits.hpp"

namespace onnx_opt::ops {

Quantization read_quantization(const Node& node) {
  return {.x = node.input(0),
          .scale = node.input(1),
          .zero_point = node.input(2),
          .axis = node.int_attr("axis", 1),
          .block_size = node.int_attr("block_size", 0),
          .saturates = node.int_attr("saturate", 1) != 0,
          .output_type = static_cast<DType>(node.int_attr("output_dtype", 0))};
}

const Node* dequantizer_of(const Value* value) {
  constexpr int kMaxSteps = 16;
  for (int step = 0; step < kMaxSteps && produced_by(value, Trait::Rearranges); ++step)
    value = value->producer()->input(0);
  return produced_by(value, Trait::Dequantizes);
}

bool is_quantization(const Node& node) {
  if (has_trait(node, Trait::Quantizes | Trait::Dequantizes)) return true;
  // A single zero point is no weight.
  const Value* source = node.input(0);
  return node.is("Cast") && source && is_integer(source->dtype) && bit_width(source->dtype) <= 8 &&
         source->rank() >= 2 && source->constant.size() > 1 &&
         is_float(static_cast<DType>(node.int_attr("to", 0)));
}

}  // namespace onnx_opt::ops
