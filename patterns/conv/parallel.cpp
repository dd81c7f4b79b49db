// Convs of one image whose results are added, as RepVGG and MobileOne are trained. A branch whose
// taps all lie under those of another adds its weights to that one's, and costs nothing more.

#include <algorithm>

#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

/// A term of the sum, as a filter of `x`.
struct Branch {
  const Value* x;
  /// Null where each channel is only scaled and shifted, by `affine`.
  const Node* conv;
  ops::Window window;
  Affine affine;
};

/// The operands of `sum`, and those of the sums that only it reads.
void collect_terms(const Node& sum, Inputs& terms, int depth = 8) {
  for (const Value* operand : sum.inputs()) {
    const Node* inner = depth > 0 ? private_producer(operand, "Add|Sum", sum) : nullptr;
    if (inner && terms.size() < 32) {
      collect_terms(*inner, terms, depth - 1);
    } else {
      terms.push_back(operand);
    }
  }
}

const Node* private_step(const Value& term, const Patch& patch) {
  return term.only_reader() && &term.graph() == &patch.root().graph() ? term.producer() : nullptr;
}

std::optional<Branch> conv_branch(const Node* conv) {
  if (!conv || !conv->is("Conv")) return std::nullopt;
  const Tensor& weight = conv->input(1)->constant;
  const auto window = ops::window_of(*conv);
  if (weight.size() == 0 || !is_plain_float(weight.dtype()) || !window ||
      (conv->input(2) && !conv->input(2)->constant) ||
      (window->pads_to_same() && window->is_padded())) {
    return std::nullopt;
  }
  return Branch{conv->input(0), conv, *window, {}};
}

/// The image of `host` itself, its BatchNormalization, or its product with a constant.
std::optional<Branch> channel_branch(const Value* term, const Node* step, const Branch& host) {
  const Tensor& weight = host.conv->input(1)->constant;
  const int64_t channels = weight.dim(0);
  std::optional<Affine> affine;
  if (term == host.x) {
    affine = {Numbers(channels, 1), Numbers(channels, 0)};
  } else if (step && step->is("BatchNormalization") && step->input(0) == host.x) {
    affine = batch_norm_affine(*step);
  } else if (step && std::ranges::count(step->inputs(), host.x) == 1) {
    affine = affine_of(*step, 1);
  }
  if (!affine || std::ssize(affine->scale) != channels ||
      weight.dim(1) * host.window.groups != channels) {
    return std::nullopt;
  }
  const size_t rank = host.window.rank();
  const ops::Window one_pixel{.kernel = Dims(rank, 1),
                              .strides = Ints(rank, 1),
                              .dilations = Ints(rank, 1),
                              .pads = Ints(2 * rank, 0),
                              .groups = host.window.groups};
  return Branch{host.x, nullptr, one_pixel, *affine};
}

/// For each tap of `guest`, the tap of `host` that reads the same pixel. Absent if one has none, or
/// if the results differ in size for some image.
std::optional<Ints> matching_taps(const ops::Window& guest, const ops::Window& host) {
  if (guest.strides != host.strides || guest.groups != host.groups) return std::nullopt;
  Ints taps = {0};
  for (size_t axis = 0; axis < host.rank(); ++axis) {
    const auto growth = [&](const ops::Window& w) {
      return w.pad_begin(axis) + w.pad_end(axis) - w.extent(axis);
    };
    if (growth(guest) != growth(host)) return std::nullopt;
    const int64_t size = host.kernel[axis].offset(), spacing = host.dilations[axis];
    Ints longer;
    for (const int64_t outer : taps) {
      for (int64_t tap = 0; tap < guest.kernel[axis].offset(); ++tap) {
        const int64_t pixel =
            tap * guest.dilations[axis] - guest.pad_begin(axis) + host.pad_begin(axis);
        if (pixel < 0 || pixel % spacing != 0 || pixel / spacing >= size) return std::nullopt;
        longer.push_back(outer * size + pixel / spacing);
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

/// `weight` under `dims`, with its taps at `taps` and zeros elsewhere.
const Value* emit_spread(Patch& patch, const Value* weight, const Ints& taps, const Ints& dims) {
  if (weight->constant.dims() == dims) return weight;
  const int64_t filters = dims[0] * dims[1], window = element_count(dims) / filters;
  Numbers placement(taps.size() * window, 0);
  for (size_t tap = 0; tap < taps.size(); ++tap) placement[tap * window + taps[tap]] = 1;
  const Value* rows = patch.add("Reshape", {weight, patch.ints({filters, std::ssize(taps)})});
  const Value* matrix = patch.numbers(weight->dtype, {std::ssize(taps), window}, placement);
  return patch.add("Reshape", {patch.add("MatMul", {rows, matrix}), patch.ints(dims)});
}

/// Weights like `like` that multiply each channel by its `scale`, at one tap.
const Value* emit_diagonal(Patch& patch, const Numbers& scale, int64_t tap, const Tensor& like) {
  const int64_t outputs = like.dim(0), inputs = like.dim(1);
  const int64_t window = like.size() / outputs / inputs;
  Numbers kernels(outputs * window, 0);
  Ints own_input;
  for (int64_t channel = 0; channel < outputs; ++channel) {
    kernels[channel * window + tap] = scale[channel];
    own_input.push_back(channel % inputs);
  }
  const auto along = [&](int64_t axis, const Ints& numbers) {
    Ints dims(like.rank(), 1);
    dims[axis] = std::ssize(numbers);
    return patch.constant(Tensor::from_ints(DType::Int32, dims, numbers));
  };
  const Value* is_own =
      patch.add("Equal", {along(0, own_input), along(1, ops::first_axes(inputs))});
  Ints dims = like.dims();
  dims[1] = 1;
  return patch.add(
      "Mul", {emit_cast(patch, is_own, like.dtype()), patch.numbers(like.dtype(), dims, kernels)});
}

const Value* emit_sum(Patch& patch, const Value* a, const Value* b) {
  if (!a || !b) return a ? a : b;
  return patch.add("Add", {a, b});
}

const Value* emit_merged(Patch& patch, const Node& host, const Branch& guest, const Ints& taps) {
  const Tensor& own = host.input(1)->constant;
  const Value* weight = guest.conv ? emit_spread(patch, guest.conv->input(1), taps, own.dims())
                                   : emit_diagonal(patch, guest.affine.scale, taps.front(), own);
  const Value* bias = guest.conv ? guest.conv->input(2)
                                 : patch.numbers(own.dtype(), {own.dim(0)}, guest.affine.shift);
  const Inputs inputs = {guest.x, emit_sum(patch, host.input(1), weight),
                         emit_sum(patch, host.input(2), bias)};
  return patch.copy_of(host, inputs).output();
}

/// Merges two terms; the sum is then visited again.
Outcome merge_branches(const Node& sum, Patch& patch) {
  if (sum.output()->rank() == 2 || patch.opset() < 7) return no_match();
  Inputs terms;
  collect_terms(sum, terms);
  Outcome outcome;
  for (const Value*& term : terms) {
    const auto host = conv_branch(private_step(*term, patch));
    for (size_t index = 0; host && index < terms.size(); ++index) {
      const Value* other = terms[index];
      const Node* step = private_step(*other, patch);
      auto guest = channel_branch(other, step, *host);
      if (!guest) guest = conv_branch(step);
      if (other == term || !guest || guest->x != host->x || other->dtype != term->dtype) continue;

      const Value& weight = *host->conv->input(1);
      const auto taps = matching_taps(guest->window, host->window);
      if (!taps || (guest->conv && guest->conv->input(1)->dim(0) != weight.dim(0))) {
        outcome = decline("other-window", "neither branch reads all that the other does");
        continue;
      }
      if (!fits(cost_of_copy(weight), patch)) return too_large(cost_of_copy(weight));
      term = emit_merged(patch, *host->conv, *guest, *taps);
      terms[index] = nullptr;
      const Value* total = nullptr;
      for (const Value* left : terms) total = emit_sum(patch, total, left);
      return patch.replace(sum.output(), total);
    }
  }
  return outcome;
}

}  // namespace

Rules parallel_conv_rules() {
  return {{"parallel-convs",
           "Merges Convs of one image that are summed, and a normalized or plain copy of the image "
           "beside them, into one Conv",
           op("Add|Sum"), merge_branches, kRegroups, kFusion}};
}

}  // namespace onnx_opt
