// A vision transformer fits its table of positions to the image by a cubic Resize, which is slow.
// A Resize is linear in each axis, so resizing an identity matrix gives its weights along that
// axis, at any size. Two products then apply them to all planes.

#include <algorithm>

#include "ops/resize.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

/// The matrix by which `resize` takes `axis`, one of an image's last two, to the length `size`.
const Value* emit_weights(Patch& patch, const Node& resize, int64_t axis, const Dim& size) {
  const int64_t count = resize.input(0)->constant.dim(axis);
  Numbers identity(count * count, 0);
  for (int64_t i = 0; i < count; ++i) identity[i * count + i] = 1;
  Dims sizes = {1, 1, count, count};
  sizes[axis] = size;
  Inputs inputs = inputs_of(resize);
  inputs[0] = patch.numbers(DType::Float, {1, 1, count, count}, identity);
  inputs[3] = emit_sizes(patch, sizes);
  return patch.copy_of(resize, inputs).output();
}

Outcome resize_by_products(const Node& node, Patch& patch) {
  using enum ops::Resize::Alignment;
  constexpr int64_t kMaxLength = 128;
  const Tensor& table = node.input(0)->constant;
  const auto resize = ops::resize_of(node);
  if (table.rank() != 4 || table.dtype() != DType::Float || !resize ||
      resize->mode != ops::Resize::Mode::Cubic) {
    return no_match();
  }
  // Under scales, runtimes copy an image whose size stays, though its weights are no identity.
  if (!resize->sizes || resize->sizes->size() != 4 || resize->axes != Ints{0, 1, 2, 3} ||
      resize->aspect_policy != ops::Resize::AspectPolicy::Stretch ||
      resize->alignment == TfHalfPixel || resize->alignment == TfCropAndResize) {
    return decline("not-separable", "its axes are not given sizes that work one at a time");
  }
  const Dims& sizes = *resize->sizes;
  const int64_t planes = table.dim(0) * table.dim(1);
  if (sizes[0] != table.dim(0) || sizes[1] != table.dim(1) || planes == 1) return no_match();
  const int64_t rows = table.dim(2), columns = table.dim(3);
  // Each matrix takes as long as some planes of the table did.
  if (std::max(rows, columns) > kMaxLength || planes < 32) {
    return decline("few-planes", "the weights would take as long as the Resize");
  }
  const int64_t growth = byte_size(DType::Float, rows * rows + columns * columns);
  if (!fits(growth, patch)) return too_large(growth);

  const Value* wide = patch.add("MatMul", {node.input(0), emit_weights(patch, node, 3, sizes[3])});
  patch.known_to_pay();
  return patch.replace(node.output(),
                       patch.add("MatMul", {emit_weights(patch, node, 2, sizes[2]), wide}));
}

}  // namespace

Rules resize_rules() {
  return {{"resize-by-products",
           "Does the cubic Resize of a constant table of positions as two matrix products",
           op("Resize"), resize_by_products, kRegroups, kFusion}};
}

}  // namespace onnx_opt
