// Pixels that move between the image and the channels. DepthToSpace and SpaceToDepth do that two to
// ten times faster in ONNX Runtime than a Transpose of six axes, and a Conv can read them in place.

#include <algorithm>

#include "ops/slice.hpp"
#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

/// The side of the squares in which `large` has a pixel of `small`, with as many fewer channels.
std::optional<int64_t> block_between(const Dims& small, const Dims& large) {
  const auto ratio = exact_div(large[2], small[2]);
  if (!ratio || !ratio->is_constant() || ratio->offset() < 2) return std::nullopt;
  const Dims expected{large[0], large[1] * *ratio * *ratio, small[2], small[3]};
  return small == expected && large[3] == small[3] * *ratio ? ratio->constant() : std::nullopt;
}

/// Whether `view` regroups its source as `apart`, and permutes that.
bool shuffles(const View& view, const Dims& apart, const Ints& permutation) {
  return Layout::dense(apart).transposed(permutation).reshaped(view.layout.dims()) == view.layout;
}

const Value* emit_shuffle(Patch& patch, const View& view) {
  const Dims &from = *view.source->shape, to = view.layout.dims();
  if (const auto block = block_between(from, to)) {
    const Attribute size{"blocksize", *block};
    if (shuffles(view, {to[0], *block, *block, to[1], from[2], from[3]}, {0, 3, 4, 1, 5, 2}))
      return patch.add("DepthToSpace", {view.source}, {size});
    constexpr int64_t kModeOpset = 11;
    if (patch.opset() >= kModeOpset &&
        shuffles(view, {to[0], to[1], *block, *block, from[2], from[3]}, {0, 1, 4, 2, 5, 3}))
      return patch.add("DepthToSpace", {view.source}, {size, {"mode", std::string("CRD")}});
  } else if (const auto side = block_between(to, from)) {
    if (shuffles(view, {to[0], from[1], to[2], *side, to[3], *side}, {0, 3, 5, 1, 2, 4}))
      return patch.add("SpaceToDepth", {view.source}, {{"blocksize", *side}});
  } else {
    return nullptr;
  }
  throw Declined(decline("other-order", "no operator of this opset orders the channels this way"));
}

Outcome fuse_shuffle(const Node& reshape, Patch& patch) {
  const Value& result = *reshape.output();
  if (result.rank() != 4) return no_match();
  const View view = trace_view(result, {.max_nodes = 3});
  const Value* shuffled = view.source->rank() == 4 ? emit_shuffle(patch, view) : nullptr;
  if (!shuffled) return no_match();
  if (!reshape.input(0)->only_reader())
    return decline("shared", "'{}' has other readers", reshape.input(0)->name);
  if (result.dtype != DType::Float)
    return decline("element-type", "runtimes have these operators for float32 alone");
  return patch.replace(&result, shuffled);
}

/// An image dealt into its phases: every `block`th pixel, from each start in turn.
struct Phases {
  const Value* image = nullptr;
  int64_t block = 0;
  /// For each phase in row-major order, which input of the Concat holds it.
  Ints parts;
};

/// The phase that `slice` takes, in row-major order.
std::optional<int64_t> phase_of(const Node& slice, int64_t block) {
  auto ranges = ops::ranges_of(slice);
  if (!ranges || ranges->size() != 2) return std::nullopt;
  std::ranges::sort(*ranges, {}, &ops::AxisRange::axis);
  int64_t phase = 0;
  for (const auto& [axis, start, end, step] : *ranges) {
    const Dim& size = slice.input(0)->dim(axis);
    const auto range = ops::range_of({axis, start, end, step}, size);
    if (axis < 2 || step != block || start < 0 || start >= block || !range || range->end != size)
      return std::nullopt;
    phase = phase * block + start;
  }
  return phase;
}

/// All parts of a Concat have one size, so the block divides the sides of the image.
std::optional<Phases> phases_of(const Node& concat) {
  const int64_t count = std::ssize(concat.inputs());
  Phases phases{.block = 2, .parts = Ints(count, -1)};
  while (phases.block * phases.block < count) ++phases.block;
  if (phases.block * phases.block != count || concat.output()->rank() != 4 ||
      normalized_axis(concat.int_attr("axis", 0), 4) != 1)
    return std::nullopt;
  for (int64_t part = 0; part < count; ++part) {
    const Node* slice = produced_by(concat.input(part), "Slice");
    const auto phase = slice ? phase_of(*slice, phases.block) : std::nullopt;
    if (!phase || phases.parts[*phase] >= 0) return std::nullopt;
    if (part > 0 && slice->input(0) != phases.image) return std::nullopt;
    phases.image = slice->input(0);
    phases.parts[*phase] = part;
  }
  return phases;
}

/// [outputs, phases * channels, k, k] as [outputs, channels, k * block, k * block].
const Value* emit_interleaved(Patch& patch, const Value* weight, const Phases& phases) {
  const Ints& dims = weight->constant.dims();
  const int64_t block = phases.block;
  const int64_t channels = dims[1] / (block * block);
  const Value* by_part =
      emit_reshaped(patch, weight, {dims[0], block * block, channels, dims[2], dims[3]});
  const Value* order = patch.constant(Tensor::list(phases.parts).reshaped({block, block}));
  const Value* by_phase = patch.add("Gather", {by_part, order}, {{"axis", int64_t{1}}});
  return patch.add("Reshape", {emit_transpose(patch, by_phase, {0, 3, 4, 1, 5, 2}),
                               patch.ints({dims[0], channels, dims[2] * block, dims[3] * block})});
}

Outcome read_phases_in_place(const Node& conv, Patch& patch) {
  const Node& concat = *conv.input(0)->producer();
  const auto is_slice = [](const Value* part) { return produced_by(part, "Slice") != nullptr; };
  if (concat.inputs().size() < 4 || !std::ranges::all_of(concat.inputs(), is_slice))
    return no_match();
  const auto phases = phases_of(concat);
  if (!phases) return decline("not-phases", "the parts are not each phase of one image once");
  if (!private_producer(conv.input(0), "Concat", conv))
    return decline("shared", "'{}' has other readers", conv.input(0)->name);
  const Value* weight = conv.input(1);
  auto window = ops::window_of(conv);
  if (!window || window->groups != 1 || window->is_dilated() || window->pads_to_same() ||
      weight->constant.size() == 0 || weight->constant.dim(1) % std::ssize(phases->parts) != 0)
    return decline("not-plain", "'{}' has groups, dilations or automatic padding", conv.label());
  if (!fits(cost_of_copy(*weight), patch)) return too_large(cost_of_copy(*weight));

  for (Ints* list : {&window->strides, &window->pads}) {
    for (int64_t& entry : *list) entry *= phases->block;
  }
  Inputs inputs = inputs_of(conv);
  inputs[0] = phases->image;
  inputs[1] = emit_interleaved(patch, weight, *phases);
  const Attributes attributes{{"kernel_shape", Ints{weight->constant.dim(2) * phases->block,
                                                    weight->constant.dim(3) * phases->block}},
                              {"strides", window->strides},
                              {"pads", window->pads}};
  return patch.replace(conv.output(), patch.add("Conv", inputs, attributes));
}

}  // namespace

Rules pixel_rules() {
  return {
      {"pixel-shuffle",
       "Turns a Reshape, Transpose and Reshape that trade channels for pixels into DepthToSpace or "
       "SpaceToDepth",
       op("Reshape", {op("Transpose")}), fuse_shuffle, kExact, kFusion},
      {"phases-into-conv",
       "Lets a Conv with a larger kernel and stride read an image that strided Slices dealt into "
       "channels",
       op("Conv", {op("Concat"), constant()}), read_phases_in_place, kRegroups, kFusion},
  };
}

}  // namespace onnx_opt
