#include <numeric>

#include "schema/opset/spelling.hpp"

namespace onnx_opt {
namespace {

/// The axes from the node's `axis` to the last.
Value* trailing_axes(Spelling& s) {
  int64_t first = s.node().int_attr("axis", -1);
  if (first >= 0) first -= s.rank();
  if (first >= 0) s.refuse("its axis is out of range");
  Ints axes(-first);
  std::iota(axes.begin(), axes.end(), first);
  return s.ints(axes);
}

/// `x` in the type of the statistics, which is never narrower than its own.
Value* stashed(Spelling& s, Value* x) {
  if (x->dtype == DType::Double) return x;
  return s.cast(x, static_cast<DType>(s.node().int_attr("stash_type", 1)));
}

Value* root_mean_square(Spelling& s, Value* x, Value* axes) {
  Value* squares = s.add("Pow", {x, s.number(x->dtype, 2)});
  Value* epsilon = s.number(x->dtype, s.node().float_attr("epsilon", 1e-5F));
  return s.add("Sqrt", {s.add("Add", {s.add("ReduceMean", {squares, axes}), epsilon})});
}

struct Standardized {
  Value* result;
  Value* mean;
  Value* deviation;
};

/// Takes the variance of the centred values: the mean square less the squared mean can be negative.
Standardized standardize(Spelling& s, Value* x, Value* axes) {
  Value* wide = stashed(s, x);
  Value* mean = s.add("ReduceMean", {wide, axes});
  Value* centred = s.add("Sub", {wide, mean});
  Value* deviation = root_mean_square(s, centred, axes);
  return {s.cast(s.add("Div", {centred, deviation}), x->dtype), mean, deviation};
}

/// Applies the scale and bias along an axis that `trailing` others follow.
Value* scale_and_shift(Spelling& s, Value* x, int64_t trailing) {
  Ints axes(trailing);
  std::iota(axes.begin(), axes.end(), 1);
  Value* scaled = s.add("Mul", {x, s.unsqueeze(s.input(1), axes)});
  return s.input(2) ? s.add("Add", {scaled, s.unsqueeze(s.input(2), axes)}) : scaled;
}

}  // namespace

Spelling::Values spell_layer_norm(Spelling& s) {
  const auto [result, mean, deviation] = standardize(s, s.input(0), trailing_axes(s));
  const auto stash = static_cast<DType>(s.node().int_attr("stash_type", 1));
  return {scale_and_shift(s, result, 0), s.cast(mean, stash),
          s.cast(s.add("Reciprocal", {deviation}), stash)};
}

Spelling::Values spell_rms_norm(Spelling& s) {
  Value* wide = stashed(s, s.input(0));
  Value* result = s.add("Div", {wide, root_mean_square(s, wide, trailing_axes(s))});
  return {scale_and_shift(s, s.cast(result, s.input(1)->dtype), 0)};
}

Spelling::Values spell_group_norm(Spelling& s) {
  Value* x = s.input(0);
  if (s.rank() < 2) s.refuse("its input has no channels");
  Value* groups = s.add("Reshape", {x, s.ints({0, s.node().int_attr("num_groups", 0), -1})});
  Value* result = standardize(s, groups, s.ints({2})).result;
  // The scale and bias were per group at first, and are per channel since opset 21.
  if (s.node().opset() < 21)
    return {s.add("Reshape", {scale_and_shift(s, result, 1), s.add("Shape", {x})})};
  return {scale_and_shift(s, s.add("Reshape", {result, s.add("Shape", {x})}), s.rank() - 2)};
}

}  // namespace onnx_opt
