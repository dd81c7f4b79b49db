// ONNX Runtime has its blocked layout only for images with two axes, so a sequence becomes an image
// of one row, or of a few.

#include <algorithm>
#include <unordered_map>

#include "ir/dim_terms.hpp"
#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

// The widest block, and the last opset whose Conv the runtime moves to that layout.
constexpr int64_t kBlock = 16, kLastOpset = 21;

Attributes attributes_with_one_row(const ops::Window& window, const Node& conv) {
  Attributes attributes = {{"kernel_shape", Ints{1, window.kernel[0].offset()}},
                           {"strides", Ints{1, window.strides[0]}},
                           {"dilations", Ints{1, window.dilations[0]}},
                           {"group", window.groups}};
  if (window.pads_to_same()) return with_attribute(attributes, *conv.find_attribute("auto_pad"));
  return with_attribute(attributes, {"pads", Ints{0, window.pad_begin(0), 0, window.pad_end(0)}});
}

/// A 1-D Conv over each row of `image`, with `zeros` more input channels.
const Value* emit_along_rows(Patch& patch, const Node& conv, const Value* image,
                             int64_t zeros = 0) {
  const Tensor& weight = conv.input(1)->constant;
  const Value* taps =
      emit_reshaped(patch, conv.input(1), {weight.dim(0), weight.dim(1), 1, weight.dim(2)});
  const auto widened = [&](const Value* x) {
    return zeros == 0 ? x : patch.add("Pad", {x, patch.ints({0, 0, 0, 0, 0, zeros, 0, 0})});
  };
  return patch.add("Conv", {widened(image), widened(taps), conv.input(2)},
                   attributes_with_one_row(ops::window_of(conv).value(), conv));
}

/// Whether it is a small layer on a few frames, as in a streaming model of speech. The plain kernel
/// works on 16 positions at once, and the blocked one on channels, of which each thread takes 32.
bool is_small_and_short(const Node& conv) {
  constexpr int64_t kMinOutputs = 64, kMaxWeights = 1 << 17, kMaxFrames = 32;
  static constexpr int64_t kSamples = 1024;
  const Tensor& weight = conv.input(1)->constant;
  if (weight.dim(0) < kMinOutputs || weight.size() > kMaxWeights || conv.output()->rank() != 3)
    return false;
  const auto frames =
      evaluate(conv.output()->dim(2), [](const Atom&) { return std::optional(kSamples); });
  return frames && *frames <= kMaxFrames;
}

/// How many channels of zeros make an input that the runtime takes into its blocked layout.
int64_t missing_channels(int64_t inputs) {
  constexpr int64_t kReadPlainly = 8, kUnit = 4;
  return inputs < kReadPlainly ? 0 : (kUnit - inputs % kUnit) % kUnit;
}

Outcome convolve_one_row(const Node& conv, Patch& patch) {
  // Measured: beyond this many channels, the plain kernel is as fast.
  constexpr int64_t kMaxDenseChannels = 128, kPadOpset = 11;
  const Tensor& weight = conv.input(1)->constant;
  const auto window = ops::window_of(conv);
  if (weight.rank() != 3 || weight.dtype() != DType::Float || !window || window->kernel[0] == 1 ||
      patch.opset() > kLastOpset) {
    return no_match();
  }
  const int64_t outputs = weight.dim(0), inputs = weight.dim(1);
  const bool is_depthwise = inputs == 1 && window->groups == outputs;
  const bool is_narrow =
      window->groups == 1 && inputs <= kMaxDenseChannels && outputs <= kMaxDenseChannels;
  const bool is_short = window->groups == 1 && patch.opset() >= kPadOpset &&
                        patch.target().prefers("short-conv-as-2d") && is_small_and_short(conv);
  if (!is_short && !(is_depthwise && patch.target().prefers("depthwise-conv-as-2d")) &&
      !(is_narrow && patch.target().prefers("dense-conv-as-2d"))) {
    return decline("no-faster", "{} runs it no faster", patch.target().name());
  }
  if (!is_short && (outputs % kBlock != 0 || inputs * window->groups % kBlock != 0)) {
    return decline("part-blocks", "its channels do not fill blocks of {}", kBlock);
  }
  const int64_t zeros = is_short ? missing_channels(inputs) : 0;
  const int64_t growth =
      cost_of_copy(*conv.input(1)) + byte_size(DType::Float, outputs * zeros * weight.dim(2));
  if (!fits(growth, patch)) return too_large(growth);

  const Value* row = emit_along_rows(patch, conv, emit_unsqueeze(patch, conv.input(0), {2}), zeros);
  // The runtime does an activation within the Conv that stands right before it.
  const Node* activation = private_reader(*conv.output(), Trait::Elementwise);
  if (activation && activation->inputs().size() != 1) activation = nullptr;
  if (activation) row = patch.copy_of(*activation, {row}).output();
  patch.known_to_pay();
  return patch.replace((activation ? *activation : conv).output(), emit_squeeze(patch, row, {2}));
}

/// Narrow Convs that keep the length, and the elementwise nodes between them, all computed from
/// one signal: a stage of a vocoder.
struct Stage {
  const Value* entry;
  /// In running order.
  std::vector<const Node*> nodes;
  /// For the entry and each result, how far away a sample of the entry can still affect it.
  std::unordered_map<const Value*, int64_t> reach;
};

/// How far `node` itself reads to either side, if it can be part of a stage.
std::optional<int64_t> own_reach(const Node& node) {
  // Measured: with 64 channels, cutting the signal costs what the blocked kernel saves.
  constexpr int64_t kMaxChannels = 32;
  if (has_trait(node, Trait::Elementwise) && node.output()->rank() == 3) return 0;
  const auto window = node.is("Conv") ? ops::window_of(node) : std::nullopt;
  if (!window || node.input(1)->constant.rank() != 3) return std::nullopt;
  const Tensor& weight = node.input(1)->constant;
  if (weight.dtype() != DType::Float || weight.dim(0) > kMaxChannels ||
      weight.dim(1) > kMaxChannels || weight.dim(1) % kBlock != 0 || window->groups != 1 ||
      window->is_strided() || window->extent(0) != window->pad_begin(0) + window->pad_end(0) + 1) {
    return std::nullopt;
  }
  return std::max(window->pad_begin(0), window->pad_end(0));
}

/// Takes in `node` if all that it reads is in the stage, or is the same at each position.
void extend(Stage& stage, const Node& node) {
  const auto own = own_reach(node);
  if (!own || &node.graph() != &stage.entry->graph() || stage.reach.contains(node.output())) return;
  int64_t reach = 0;
  for (const Value* input : node.inputs()) {
    if (const auto found = stage.reach.find(input); found != stage.reach.end()) {
      reach = std::max(reach, found->second);
    } else if (input && !(input->constant && (node.is("Conv") || input->constant.size() == 1))) {
      return;
    }
  }
  stage.reach[node.output()] = reach + *own;
  stage.nodes.push_back(&node);
}

Stage stage_from(const Value* entry) {
  constexpr size_t kMaxNodes = 256;
  Stage stage{entry, {}, {{entry, 0}}};
  for (size_t next = 0; next <= stage.nodes.size() && next < kMaxNodes; ++next) {
    const Value* value = next == 0 ? entry : stage.nodes[next - 1]->output();
    for (const Use& use : value->uses()) extend(stage, *use.node);
  }
  return stage;
}

/// Cuts a signal into rows of one width that overlap by `margin`, and joins their middles again.
/// The first row starts and the last ends with the signal, so padding acts there as it did.
class Rows {
 public:
  static constexpr int64_t kCount = 8;

  Rows(Patch& patch, const Dim& length, int64_t margin) : patch_(patch) {
    const Value* total = emit_sizes(patch, {length});
    const Value* step =
        apply("Div", apply("Add", total, patch.ints({kCount - 1})), patch.ints({kCount}));
    width_ = apply("Min", apply("Add", step, patch.ints({2 * margin})), total);
    begins_ = apply("Min", apply("Mul", row_numbers(), step), total);
    ends_ = apply("Min", apply("Add", begins_, step), total);
    starts_ = apply("Max", apply("Sub", begins_, patch.ints({margin})), patch.ints({0}));
    starts_ = apply("Min", starts_, apply("Sub", total, width_));
  }

  const Value* cut(const Value* signal) {
    const Value* rows = emit_spans(signal, starts_, apply("Add", starts_, width_));
    return apply("Reshape", rows, emit_concat(patch_, {patch_.ints({0, 0, kCount}), width_}, 0));
  }

  const Value* join(const Value* image) {
    const Value* length = apply("Mul", width_, patch_.ints({kCount}));
    const Value* rows =
        apply("Reshape", image, emit_concat(patch_, {patch_.ints({0, 0}), length}, 0));
    const Value* shifts = apply("Sub", apply("Mul", row_numbers(), width_), starts_);
    return emit_spans(rows, apply("Add", begins_, shifts), apply("Add", ends_, shifts));
  }

 private:
  const Value* apply(std::string_view op, const Value* a, const Value* b) {
    return patch_.add(op, {a, b});
  }
  const Value* row_numbers() { return patch_.ints(ops::first_axes(kCount)); }

  /// One span of `signal` for each row, end to end.
  const Value* emit_spans(const Value* signal, const Value* begins, const Value* ends) {
    const Ints ones(kCount, 1);
    const Node& first = emit_split(patch_, begins, 0, ones);
    const Node& last = emit_split(patch_, ends, 0, ones);
    Inputs spans;
    for (size_t row = 0; row < kCount; ++row)
      spans.push_back(
          patch_.add("Slice", {signal, first.output(row), last.output(row), patch_.ints({2})}));
    return emit_concat(patch_, spans, 2);
  }

  Patch& patch_;
  const Value* width_ = nullptr;
  /// For each row: where it starts in the signal, and the part that it is to compute.
  const Value* starts_ = nullptr;
  const Value* begins_ = nullptr;
  const Value* ends_ = nullptr;
};

/// The blocked kernel shares out rows among threads, so a stage gets several.
Outcome convolve_in_rows(const Node& conv, Patch& patch) {
  constexpr int64_t kMinConvs = 4, kMaxReach = 128, kMinLength = 4096, kMinUpsampling = 64;
  if (!own_reach(conv) || patch.opset() < 12 || patch.opset() > kLastOpset ||
      !patch.target().prefers("conv-in-rows")) {
    return no_match();
  }
  const Node* activation = produced_by(conv.input(0), Trait::Elementwise);
  const Value* entry =
      activation && activation->inputs().size() == 1 ? activation->input(0) : conv.input(0);
  if (entry->rank() != 3 || &entry->graph() != &conv.graph()) return no_match();
  const Dim& length = entry->dim(2);
  if (!provably_le(kMinLength, length) &&
      (length.is_constant() || !exact_div(length, kMinUpsampling))) {
    return decline("may-be-short", "the signal is neither long nor upsampled {} times",
                   kMinUpsampling);
  }

  const Stage stage = stage_from(entry);
  Inputs exits;
  int64_t convs = 0, growth = 0;
  for (const Node* node : stage.nodes) {
    const auto leaves = [&](const Use& use) { return !stage.reach.contains(use.node->output()); };
    if (node->output()->is_output() || std::ranges::any_of(node->output()->uses(), leaves))
      exits.push_back(node->output());
    convs += node->is("Conv");
    growth += node->is("Conv") ? cost_of_copy(*node->input(1)) : 0;
  }
  if (convs < kMinConvs || exits.size() != 1 || stage.reach.at(exits[0]) > kMaxReach) {
    return decline("no-stage", "too few Convs lead to one result, or they reach too far");
  }
  if (!fits(growth, patch)) return too_large(growth);

  Rows rows(patch, length, stage.reach.at(exits[0]));
  std::unordered_map<const Value*, const Value*> images = {{entry, rows.cut(entry)}};
  for (const Node* node : stage.nodes) {
    Inputs inputs = inputs_of(*node);
    for (const Value*& input : inputs) input = images.contains(input) ? images.at(input) : input;
    images[node->output()] = node->is("Conv") ? emit_along_rows(patch, *node, inputs[0])
                                              : patch.copy_of(*node, inputs).output();
  }
  patch.known_to_pay();
  return patch.replace(exits[0], rows.join(images.at(exits[0])));
}

}  // namespace

Rules one_dimensional_rules() {
  return {{"conv-in-rows",
           "Does the narrow 1-D Convs of a vocoder as 2-D ones, on overlapping rows of the signal",
           op("Conv"), convolve_in_rows, kExact},
          {"conv-as-2d", "Does a 1-D Conv as a 2-D one, for ONNX Runtime's blocked layout",
           op("Conv"), convolve_one_row, kExact}};
}

}  // namespace onnx_opt
