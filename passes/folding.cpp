#include "passes/folding.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "exec/evaluate.hpp"
#include "ops/quantization.hpp"
#include "ops/traits.hpp"
#include "passes/tied_weights.hpp"

namespace onnx_opt {
namespace {

// What folding one of the model's own nodes may always add.
constexpr int64_t kMinGrowthBytes = 8192;
// A node is folded together with the nodes before it whose own results were too large to store.
constexpr size_t kMaxRecipeNodes = 12;
constexpr int64_t kMaxWorkingBytes = int64_t{1} << 24;
// Results this small cost less than the node that computes them.
constexpr int64_t kFreeBytes = 64;

using ops::is_quantization;

/// The size of the results, as far as shape analysis knows it.
int64_t bytes_expected(const Node& node) {
  int64_t total = 0;
  for (const Value* output : node.outputs()) {
    const auto dims = output && output->shape ? constants_of(*output->shape) : std::nullopt;
    if (dims) total += static_cast<int64_t>(packed_size(output->dtype, element_count(*dims)));
  }
  return total;
}

bool is_computable(const Node& node) {
  return !node.is("Identity") && node.subgraphs().empty() && is_deterministic(node);
}

bool reads_only_constants(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* v) { return !v || v->constant; });
}

/// The nodes that compute a result from constants alone, in running order.
using Recipe = std::vector<const Node*>;

bool add_steps(const Node& node, Recipe& recipe, size_t depth) {
  for (const Value* input : node.inputs()) {
    if (!input || input->constant) continue;
    const Node* step = input->producer();
    if (std::ranges::count(recipe, step) > 0) continue;
    if (!step || depth + recipe.size() >= kMaxRecipeNodes || !add_steps(*step, recipe, depth + 1))
      return false;
    const int64_t bytes = bytes_expected(*step);
    if (bytes == 0 || bytes > kMaxWorkingBytes || is_quantization(*step)) return false;
  }
  recipe.push_back(&node);
  return is_computable(node);
}

/// What is left of a constant's size for `node`, if folding will take all of its readers. So the
/// parts of a packed weight fold although none of them frees it alone.
int64_t share_of(const Value& constant, const Node& node) {
  constexpr size_t kMaxReaders = 64;
  if (constant.is_output() || constant.uses().size() > kMaxReaders) return 0;
  int64_t share = std::ssize(constant.constant.bytes());
  for (const Use& use : constant.uses()) {
    if (use.node == &node) continue;
    const int64_t bytes = bytes_expected(*use.node);
    if (bytes == 0 || !reads_only_constants(*use.node) || !is_computable(*use.node) ||
        is_quantization(*use.node))
      return 0;
    share -= bytes;
  }
  return std::max<int64_t>(share, 0);
}

int64_t bytes_freed(const Node& node) {
  const std::unordered_set<const Value*> inputs(node.inputs().begin(), node.inputs().end());
  int64_t freed = 0;
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): only a sum is taken
  for (const Value* input : inputs) {
    if (input && input->constant) {
      freed += share_of(*input, node);
    } else if (input && input->only_reader() && input->producer()->outputs().size() == 1) {
      freed += bytes_freed(*input->producer());
    }
  }
  return freed;
}

bool will_be_constant(const Value* value, int depth) {
  if (!value || value->constant) return true;
  return depth > 0 && value->producer() &&
         std::ranges::all_of(value->producer()->inputs(), [&](const Value* input) {
           return will_be_constant(input, depth - 1);
         });
}

/// Whether the value is only a step in computing another constant, and not worth storing.
bool is_intermediate(const Value& value) {
  constexpr int kLookBack = 4;
  const Node* reader = value.only_reader();
  return reader && will_be_constant(reader->output(), kLookBack);
}

template <class Predicate>
bool holds_for_floats(std::span<const Tensor> tensors, Predicate predicate) {
  for (const Tensor& tensor : tensors) {
    if (!is_float(tensor.dtype()) || !is_plain_number(tensor.dtype())) continue;
    for (int64_t index = 0; index < tensor.size(); ++index) {
      if (!predicate(tensor.double_at(index))) return false;
    }
  }
  return true;
}

/// Whether a runtime may differ from the executor in the last bit, as it does for Log or a sum.
bool rounds_its_own_way(const Node& node, std::span<const Tensor> inputs,
                        std::span<const Tensor> results) {
  const Trait settled = Trait::WholeArithmetic | Trait::Scales | Trait::Clamps | Trait::Idempotent;
  const Trait open = Trait::Elementwise | Trait::Reduces | Trait::Product | Trait::Convolves |
                     Trait::Softmax | Trait::Pools | Trait::Resizes | Trait::NormalizesRows;
  if (has_trait(node, settled) || node.is("Sqrt|Reciprocal")) return false;
  if (!has_trait(node, open) && !node.is("Range|CumSum")) return false;
  const auto is_whole = [](double number) { return number == std::round(number); };
  return !holds_for_floats(results, is_whole) ||
         (!node.is("Pow") && !holds_for_floats(inputs, is_whole));
}

/// Runtimes compute a chain of float16 nodes in float32, where it may come back into range.
bool overflows_float16(const Node& node, std::span<const Tensor> inputs,
                       std::span<const Tensor> results) {
  const auto is_finite = [](double number) { return std::isfinite(number); };
  return !results.empty() && results[0].dtype() == DType::Float16 &&
         has_trait(node, Trait::Elementwise | Trait::Reduces | Trait::Product) &&
         !has_trait(node, Trait::Casts) && !holds_for_floats(results, is_finite) &&
         holds_for_floats(inputs, is_finite);
}

struct Computed {
  /// Of the recipe's last node.
  std::vector<Tensor> results;
  bool is_as_in_any_runtime = true;
};

Computed compute(const Recipe& recipe, int64_t max_bytes) {
  bool is_settled = true;
  std::unordered_map<const Node*, std::vector<Tensor>> results;
  const auto content = [&](const Value* value) {
    if (!value) return Tensor();
    return value->constant ? value->constant : results.at(value->producer())[value->output_index()];
  };
  for (const Node* node : recipe) {
    std::vector<Tensor> inputs;
    std::ranges::transform(node->inputs(), std::back_inserter(inputs), content);
    results[node] = evaluate(*node, inputs, node == recipe.back() ? max_bytes : kMaxWorkingBytes);
    results[node].resize(node->outputs().size());
    if (!is_settled && jumps_at_threshold(*node))
      throw Declined(
          decline("feeds-rounding", "the runtime's last bit counts at '{}'", node->label()));
    if (overflows_float16(*node, inputs, results[node]))
      throw Declined(decline("not-representable", "'{}' overflows float16", node->label()));
    is_settled = is_settled && !rounds_its_own_way(*node, inputs, results[node]);
    for (const Tensor& input : inputs) input.release_pages();
  }
  return {std::move(results[recipe.back()]), is_settled};
}

/// A sixteenth of the budget at most. Rounding down to a power of two gives a second run, whose
/// budget is a little different, the same limit.
int64_t growth_for_one_node(int64_t max_growth_bytes) {
  constexpr int64_t kShare = 16;
  const auto share = static_cast<uint64_t>(std::max(max_growth_bytes / kShare, kMinGrowthBytes));
  return static_cast<int64_t>(std::bit_floor(share));
}

Outcome fold(const Node& node, Patch& patch, int64_t max_growth, const ConstantStore& store) {
  Recipe recipe;
  if (!add_steps(node, recipe, 0)) return no_match();
  if (is_quantization(node)) return decline("quantized", "quantized weights stay quantized");

  // A rule that states new weights has already weighed their size against the budget.
  const int64_t growth =
      patch.root_is_new() ? patch.spare_bytes() : std::min(patch.spare_bytes(), max_growth);
  const int64_t max_bytes = bytes_freed(node) + std::max(growth, kFreeBytes);
  if (node.is("Transpose|Unsqueeze") && !patch.root_is_new() && bytes_freed(node) < kMinTiedBytes &&
      bytes_expected(node) >= kMinTiedBytes) {
    return decline("tied", "'{}' would be stored twice", node.input(0)->name);
  }
  if (bytes_expected(node) > max_bytes)
    return decline("too-large", "the result would take {} bytes", bytes_expected(node));

  Computed computed;
  try {
    computed = compute(recipe, max_bytes);
  } catch (const Error& error) {
    return decline("not-computed", "{}", error.what());
  }
  // A rule that states new weights has answered for their rounding.
  if (computed.is_as_in_any_runtime || patch.root_is_new()) patch.keeps_bits();
  Outcome outcome;
  for (const Value* output : node.outputs()) {
    if (!output || !output->is_used()) continue;
    Tensor& result = computed.results[output->output_index()];
    if (!result) return decline("not-computed", "'{}' is no tensor", output->name);
    if (store && !result.is_mapped() && !is_intermediate(*output)) result = store(result);
    outcome = patch.replace(output, patch.constant(std::move(result)));
  }
  return outcome;
}

}  // namespace

Rule fold_constants(int64_t max_growth_bytes, ConstantStore store) {
  const int64_t max_growth = growth_for_one_node(max_growth_bytes);
  const auto rewrite = [max_growth, store = std::move(store)](const Match& m, Patch& patch) {
    return fold(m.root(), patch, max_growth, store);
  };
  return {"fold-constants",
          "Computes nodes that read only constants, unless the model would grow or "
          "weights would lose their quantization",
          any_op(), rewrite, kRegroups};
}

}  // namespace onnx_opt
