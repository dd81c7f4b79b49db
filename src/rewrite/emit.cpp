#include "rewrite/emit.hpp"

#include <algorithm>

namespace onnx_opt {
namespace {

// The opsets at which lists moved from attributes to inputs.
constexpr int64_t kSliceInputsOpset = 10;
constexpr int64_t kAxesInputOpset = 13;

const Value* emit_with_axes(Patch& patch, std::string_view op, const Value* x, const Ints& axes) {
  if (axes.empty()) return x;
  if (patch.opset() < kAxesInputOpset) return patch.add(op, {x}, {{"axes", axes}});
  return patch.add(op, {x, patch.ints(axes)});
}

}  // namespace

const Value* emit_cast(Patch& patch, const Value* x, DType to) {
  if (x->dtype == to) return x;
  return patch.add("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
}

const Value* emit_with_dims(Patch& patch, const Value* x, const Ints& dims) {
  return patch.add("Reshape", {x, patch.ints(dims)});
}

const Value* emit_transpose(Patch& patch, const Value* x, const Ints& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  return patch.add("Transpose", {x}, {{"perm", permutation}});
}

const Value* emit_squeeze(Patch& patch, const Value* x, const Ints& axes) {
  return emit_with_axes(patch, "Squeeze", x, axes);
}

const Value* emit_unsqueeze(Patch& patch, const Value* x, const Ints& axes) {
  return emit_with_axes(patch, "Unsqueeze", x, axes);
}

const Value* emit_concat(Patch& patch, const Inputs& parts, int64_t axis) {
  if (parts.size() == 1) return parts.front();
  // Negative axes are allowed from opset 11 only.
  if (axis < 0 && parts.front()->rank() > 0) axis += parts.front()->rank();
  return patch.add("Concat", parts, {{"axis", axis}});
}

const Value* emit_slice(Patch& patch, const Value* x, int64_t axis, int64_t start, int64_t end) {
  if (axis < 0 && x->rank() > 0) axis += x->rank();
  if (start == 0 && axis < x->rank() && provably_le(x->dim(axis), end)) return x;
  if (patch.opset() < kSliceInputsOpset) {
    return patch.add("Slice", {x},
                     {{"starts", Ints{start}}, {"ends", Ints{end}}, {"axes", Ints{axis}}});
  }
  return patch.add("Slice", {x, patch.ints({start}), patch.ints({end}), patch.ints({axis})});
}

const Node& emit_split(Patch& patch, const Value* x, int64_t axis, const Ints& sizes) {
  if (axis < 0 && x->rank() > 0) axis += x->rank();
  if (patch.opset() < kAxesInputOpset)
    return patch.add_node("Split", {x}, {{"axis", axis}, {"split", sizes}}, sizes.size());
  return patch.add_node("Split", {x, patch.ints(sizes)}, {{"axis", axis}}, sizes.size());
}

const Value* emit_maximum(Patch& patch, const Value* x, int64_t axis) {
  constexpr int64_t kAxesInputOpset = 18;
  if (patch.opset() < kAxesInputOpset) return patch.add("ReduceMax", {x}, {{"axes", Ints{axis}}});
  return patch.add("ReduceMax", {x, patch.ints({axis})});
}

const Value* emit_scaled(Patch& patch, const Value* x, double factor) {
  if (factor == 1) return x;
  return patch.add("Mul", {x, patch.scalar(x->dtype, factor)});
}

}  // namespace onnx_opt
