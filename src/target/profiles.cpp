// All that this program knows of runtimes. "Run" marks what was measured on a CPU in the releases
// named; "read" marks what comes from a provider's source.

#include "target/profiles.hpp"

#include <algorithm>

#include "ir/graph.hpp"
#include "ops/traits.hpp"
#include "ops/window.hpp"
#include "target/target.hpp"

namespace onnx_opt {
namespace {

constexpr Profile kProfiles[] = {
    {"onnxruntime", kOrt, kOrtCpu},
    {"onnxruntime-cpu", kOrtCpu, kOrtCpu},
    {"onnxruntime-cuda", kOrtCuda, kOrtCuda},
    {"onnx", kStandardEngines, kStandardEngines},
};

constexpr Types kNone = 0;
constexpr Types kFloat = types(DType::Float);
// Where the CPU has only a float32 kernel, the runtime casts float16 to it. float64 does not load.
constexpr Types kFloatOrHalf = types(DType::Float, DType::Float16);
constexpr Types kHalves = types(DType::Float16, DType::BFloat16);
constexpr Types kFloatOrHalves = kFloat | kHalves;

// The CPU's column was run and CUDA's was read.
constexpr ExtraOperator kExtraOperators[] = {
    {"com.microsoft.Attention", kFloatOrHalf, kFloatOrHalf},
    {"com.microsoft.BiasGelu", kFloatOrHalf, kFloatOrHalves},
    {"com.microsoft.EmbedLayerNormalization", kFloatOrHalf, kFloatOrHalf},
    {"com.microsoft.FastGelu", kFloatOrHalf, kFloatOrHalves},
    {"com.microsoft.FusedConv", kFloat, kFloat},
    {"com.microsoft.FusedGemm", kFloat, kNone},
    {"com.microsoft.FusedMatMul", kFloatOrHalf, kFloatOrHalves},
    {"com.microsoft.Gelu", kFloatOrHalf, kFloatOrHalf},
    {"com.microsoft.GroupQueryAttention", kFloatOrHalf, kHalves, {1, 18}},
    // CUDA leaves it to the CPU, as it does a MatMulInteger of uint8.
    {"com.microsoft.MatMulIntegerToFloat", types(DType::UInt8), types(DType::UInt8)},
    {"com.microsoft.MatMulNBits", kFloat, kFloat},
    {"com.microsoft.MultiHeadAttention", kFloatOrHalf, kFloatOrHalf},
    {"com.microsoft.QuickGelu", kFloatOrHalf, kFloatOrHalf},
    {"com.microsoft.RotaryEmbedding", kFloatOrHalf, kFloatOrHalves},
    {"com.microsoft.SkipLayerNormalization", kFloatOrHalf, kFloatOrHalf},
    {"com.microsoft.SkipSimplifiedLayerNormalization", kFloatOrHalf, kFloatOrHalf},
};

constexpr std::string_view kPacked = "com.microsoft.Attention";
constexpr std::string_view kMultiHead = "com.microsoft.MultiHeadAttention";
constexpr std::string_view kGrouped = "com.microsoft.GroupQueryAttention";
constexpr std::string_view kSkipRmsNorm = "com.microsoft.SkipSimplifiedLayerNormalization";

bool gives(const Node& node, std::string_view full_op, DType type) {
  return node.is(full_op) && node.output() && node.output()->dtype == type;
}

bool is_packed_or_multi_head(const Node& node) { return node.is(kPacked) || node.is(kMultiHead); }

/// The attention_bias of Attention or MultiHeadAttention, if its shape is known.
const Value* attention_bias(const Node& node) {
  const Value* bias = is_packed_or_multi_head(node) ? node.input(5) : nullptr;
  return bias && bias->rank() == 4 && node.input(0)->rank() > 0 ? bias : nullptr;
}

bool shares_bias_between_heads(const Node& node) {
  const Value* bias = attention_bias(node);
  return bias && bias->dim(1) == 1 && node.int_attr("num_heads", 1) > 1;
}

bool shares_bias_across_batch(const Node& node) {
  const Value* bias = attention_bias(node);
  return bias && bias->dim(0) == 1 && node.input(0)->dim(0) != 1;
}

bool is_wide_attention_without_bias(const Node& node) {
  constexpr int64_t kWidestSafe = 4096;
  if (!node.is(kMultiHead) || node.input(3) || node.input(0)->rank() != 3) return false;
  return provably_le(kWidestSafe + 1, node.input(0)->dim(-1));
}

bool counts_uneven_padding(const Node& node) {
  const auto window =
      node.is("AveragePool") && node.opset() >= 19 ? ops::window_of(node) : std::nullopt;
  return window && window->counts_padding && window->rank() > 1 && window->is_padded() &&
         (window->pads_to_same() ||
          std::ranges::min(window->pads) != std::ranges::max(window->pads));
}

bool lacks_newer_kernel(const Node& node) {
  const bool is_affected =
      has_trait(node, Trait::Random) || node.is("RoiAlign|MaxRoiPool") || node.is("GlobalLpPool");
  return is_affected && node.opset() >= 22;
}

// clang-format off
constexpr Form kForms[] = {
    // Run: refused up to 1.19, and silently wrong at a batch above 1 in 1.20.0 to 1.21.0.
    {"bias-shared-by-heads", "an attention bias that the heads share", kOrt, {1, 22},
     shares_bias_between_heads},
    // Run: wrong, or a crash, up to 1.19.
    {"bias-shared-by-batch", "an attention bias that the batch shares", kOrt, {1, 20},
     shares_bias_across_batch},
    // Read: DirectML and WebGPU ignore the attribute.
    {"unidirectional", "attention that is causal by an attribute", kOrtOtherProviders, kNever,
     [](const Node& n) { return is_packed_or_multi_head(n) && n.int_attr("unidirectional", 0) != 0; }},
    // Read: the kernel follows a null pointer.
    {"wide-attention-without-bias", "attention of more than 4096 features without a bias", kOrtCuda,
     kNever, is_wide_attention_without_bias},
    // Run: the schema allows it, and the process crashes.
    {"packed-attention-without-bias", "packed attention without a bias", kOrt, kNever,
     [](const Node& n) { return n.is(kPacked) && !n.input(2); }},
    // Run: the process crashes in 1.23 and 1.26, and not in 1.32.
    {"empty-attention", "attention on an empty batch or query", kOrt, {1, 32}},
    // Run: the process crashes in 1.26 and 1.32.
    {"empty-grouped-attention", "GroupQueryAttention on an empty batch", kOrt},
    // Read: rows with left padding become NaN, unless the mask is capped at -1e30.
    {"lowest-float-mask", "a mask that holds the lowest float", kOrtCuda},
    // Run: neither loads before.
    {"grouped-attention-softcap", "GroupQueryAttention with a soft cap", kOrt, {1, 20},
     [](const Node& n) { return n.is(kGrouped) && n.find_attribute("softcap") != nullptr; }},
    {"grouped-attention-bias", "GroupQueryAttention with an attention bias", kOrt, {1, 22},
     [](const Node& n) { return n.is(kGrouped) && n.input(10) != nullptr; }},
    // Run in 1.32. The schema of 1.26 has no such attribute.
    {"grouped-attention-not-causal", "GroupQueryAttention that is not causal", kOrt, {1, 32},
     [](const Node& n) { return n.is(kGrouped) && n.find_attribute("causal") != nullptr; }},
    // Run: an empty past fails in 1.23.2. Read: TensorRT rejects any past.
    {"standard-attention-past", "a standard Attention with a past", kOrt | kStandardEngines, {1, 24},
     [](const Node& n) { return n.is("Attention") && n.input(4) != nullptr; }},
    // Run: with a mask it fails in 1.26, and its masked scores are other numbers in 1.26 and 1.32.
    {"float16-attention-scores", "a standard Attention that gives its scores in float16",
     kOrt | kStandardEngines, kNever,
     [](const Node& n) { return gives(n, "Attention", DType::Float16) && n.output(3) != nullptr; }},
    // Run: silently wrong up to 1.20.0.
    {"skip-rms-norm-bias", "SkipSimplifiedLayerNormalization with a bias", kOrt, {1, 20, 1},
     [](const Node& n) { return n.is(kSkipRmsNorm) && n.input(3) != nullptr; }},
    // Read: its sum of squares can overflow.
    {"float16-skip-rms-norm", "SkipSimplifiedLayerNormalization in float16", kOrtCuda, kNever,
     [](const Node& n) { return gives(n, kSkipRmsNorm, DType::Float16); }},
    // Run: the fused norms take the variance in one pass in 1.17 to 1.26, and not in 1.32. Portable
    // models run there too.
    {"norm-of-large-mean", "a fused normalization of values far from 0", kOrt | kStandardEngines,
     {1, 32}},
    // Read: it takes the variance in one pass and in the element type, unlike LayerNormalization.
    {"skip-norm-of-large-mean", "SkipLayerNormalization of values far from 0", kOrtCuda},
    // Run: the process crashes in 1.17 to 1.32.
    {"empty-instance-norm", "InstanceNormalization over no positions", kOrt | kStandardEngines},
    // Run: an error up to 1.19.
    {"empty-gemm", "a Gemm that sums over nothing", kOrt | kStandardEngines, {1, 20}},
    // Run: in 1.20 to 1.26 the result is what its buffer held before, and in 1.32 zeros.
    {"empty-fused-product", "a FusedMatMul that sums over nothing", kOrt, {1, 32}},
    // Run: from 1.17 to 1.26 the pool takes over the padding, and then ignores it or does not load.
    {"zero-pad-before-pool", "a Pad of zeros before a pool", kOrt | kStandardEngines, {1, 32}},
    // Run: the divisor is wrong from 1.21 to 1.24, and right in 1.26.
    {"pool-counting-uneven-padding", "an AveragePool that counts uneven padding, from opset 19 on",
     kOrt | kStandardEngines, {1, 26}, counts_uneven_padding},
    // Run: silently wrong once the runtime has moved it to its blocked layout.
    {"fused-conv-sum", "FusedConv with a summand", kOrt, kNever,
     [](const Node& n) { return n.is("com.microsoft.FusedConv") && n.input(3) != nullptr; }},
    // Run: 1.26 and 1.32 have kernels for these operators only up to opset 21.
    {"no-kernel-from-opset-22", "this operator from opset 22 on", kOrt, kNever, lacks_newer_kernel},
    // Run: 1.26 and 1.32 load it, and fail when it runs.
    {"float16-scatter-reduction", "a scatter with a reduction in float16", kOrt | kStandardEngines, kNever,
     [](const Node& n) { return has_trait(n, Trait::Scatters) && gives(n, n.full_op(), DType::Float16) &&
                                n.string_attr("reduction", "none") != "none"; }},
    // Run: these have no kernel before.
    {"bool-trilu", "Trilu of booleans", kOrt, {1, 19},
     [](const Node& n) { return gives(n, "Trilu", DType::Bool); }},
    {"int32-trilu", "Trilu of int32", kOrt, {1, 32},
     [](const Node& n) { return gives(n, "Trilu", DType::Int32); }},
    {"bool-where", "Where of booleans", kOrt, kNever,
     [](const Node& n) { return gives(n, "Where", DType::Bool); }},
};
// clang-format on

constexpr Preference kPreferences[] = {
    // Opset 17, for LayerNormalization, over the model's own.
    {"newer-opset", kOrt},
    // Dropping or moving a Reshape, over keeping the ranks by which an engine finds attention and
    // rotary embeddings. Run: OpenVINO 2026 loses those fusions otherwise.
    {"fewest-reshapes", kOrt},
    // Attention and MultiHeadAttention over the standard operator. Run: that one is 170 times
    // slower in float16.
    {"contrib-attention", kOrt},
    // No attention bias, even at the price of other work. Run on the CPU and read for CUDA: any
    // bias rules out flash attention.
    {"attention-without-bias", kOrtCpu | kOrtCuda},
    // A scale on a decoder's queries over one in the operator. Run: only with a scale of 1 does a
    // single query take the kernel for vectors.
    {"unit-attention-scale", kOrtCpu},
    // Heads of one size that is a multiple of 8, even if padded. Read: flash attention needs that.
    {"aligned-attention-heads", kOrtCuda},
    // A Loop over chunks of queries, for a causal mask. Run: it leaves out the hidden half of the
    // scores, and is 1.6 to 1.8 times as fast at 1,024 tokens.
    {"attention-in-chunks", kOrtCpu},
    // GroupQueryAttention for prompts without padding. Read for CUDA: it reaches flash attention.
    // Run: the CPU's kernel works in tiles in 1.32.
    {"grouped-attention", kOrtCpu | kOrtCuda, {1, 32}},
    // Sum and LayerNormalization over SkipLayerNormalization, from 256 features. Run: faster in
    // 1.32, though slower in 1.24.
    {"sum-before-norm", kOrtCpu | kStandardEngines},
    // One Max over a bias and a Relu between two layers.
    {"bias-past-relu", kOrt},
    // A depthwise 1-D Conv as a 2-D one. Run in 1.32: 1.3 to 3.5 times as fast.
    {"depthwise-conv-as-2d", kOrtCpu},
    // The same for a dense one of few channels. Run in 1.32: up to 1.19 times as fast on one
    // thread but 0.6 on two, since the blocked kernel shares out rows and there is only one.
    {"dense-conv-as-2d", 0},
    // The same for a small one on a few frames. Run in 1.32: 1.6 times as fast on 4 frames, and no
    // slower on 500.
    {"short-conv-as-2d", kOrtCpu},
    // Several such Convs in a row, on overlapping rows of a long signal. Run in 1.32: 1.27 times as
    // fast on one thread and 1.19 on two.
    {"conv-in-rows", kOrtCpu},
    // Wide Convs by Winograd's method, as MatMuls. Run in 1.32 with AVX2: 1.4 to 2.1 times as fast.
    // The libraries of accelerators choose such methods themselves.
    {"conv-in-tiles", kOrtCpu, kOldestRelease, kOrtCuda | kOrtOtherProviders},
    // Row-wise layers on the rows that are not padding, whose number depends on the data.
    {"packed-rows", kOrtCpu},
    // A decoder's tied head as a weight that the runtime does not pack, for a single token. Run in
    // 1.32 with AVX2: that product is 1.25 times as fast on one thread, and 1.1 to 1.3 on two.
    {"unpacked-head", kOrtCpu},
    // BatchNormalization over the Mul and Add that end a group normalization.
    {"batch-norm-for-affine", kOrt},
};

// Run in 1.17 to 1.24, 1.26 and 1.32. A version that came with a release between those counts from
// the next of them.
constexpr VersionSupport kOpsets[] = {{21, {1, 18}}, {22, {1, 21}}, {23, {1, 23}},
                                      {24, {1, 24}}, {25, {1, 26}}, {27, {1, 32}}};
constexpr VersionSupport kIrVersions[] = {
    {10, {1, 18}}, {11, {1, 23}}, {12, {1, 24}}, {13, {1, 26}}, {14, {1, 32}}};

}  // namespace

constinit const Target Target::OnnxRuntime{kProfiles[0]};
constinit const Target Target::Onnx{kProfiles[3]};

std::span<const Profile> profiles() { return kProfiles; }
std::span<const ExtraOperator> extra_operators() { return kExtraOperators; }
std::span<const Form> forms() { return kForms; }
std::span<const Preference> preferences() { return kPreferences; }
std::span<const VersionSupport> opset_support() { return kOpsets; }
std::span<const VersionSupport> ir_version_support() { return kIrVersions; }

}  // namespace onnx_opt
