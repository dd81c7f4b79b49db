#include "passes/folding.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "exec/evaluate.hpp"
#include "schema/operators.hpp"

namespace onnx_opt {
namespace {

// What folding one of the model's own nodes may add. It does not depend on the model's size, so a
// second run, which has a new budget, folds nothing more.
constexpr int64_t kMaxGrowthBytes = 8192;
// Results this small cost less than the node that computes them.
constexpr int64_t kFreeBytes = 64;

bool reads_only_constants(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* v) { return !v || v->constant; });
}

bool is_quantization(const Node& node) {
  if (node.is("QuantizeLinear|DequantizeLinear|DynamicQuantizeLinear")) return true;
  // The first step of Cast-Sub-Mul. A single zero point is no weight.
  const Value* source = node.input(0);
  return node.is("Cast") && source && is_integer(source->dtype) && bit_width(source->dtype) <= 8 &&
         source->rank() >= 2 && source->constant.size() > 1 &&
         is_float(static_cast<DType>(node.int_attr("to", 0)));
}

/// The size of the results, as far as shape analysis knows it.
int64_t bytes_expected(const Node& node) {
  int64_t total = 0;
  for (const Value* output : node.outputs()) {
    const auto dims = output && output->shape ? constants_of(*output->shape) : std::nullopt;
    if (dims) total += static_cast<int64_t>(packed_size(output->dtype, element_count(*dims)));
  }
  return total;
}

bool is_foldable(const Node& node) {
  return reads_only_constants(node) && !node.is("Identity") && node.subgraphs().empty() &&
         is_deterministic(node);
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
    if (!is_foldable(*use.node) || is_quantization(*use.node) || bytes == 0) return 0;
    share -= bytes;
  }
  return std::max<int64_t>(share, 0);
}

int64_t bytes_freed(const Node& node) {
  const std::unordered_set<const Value*> inputs(node.inputs().begin(), node.inputs().end());
  int64_t freed = 0;
  for (const Value* input : inputs) freed += input ? share_of(*input, node) : 0;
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

std::vector<Tensor> compute(const Node& node, int64_t max_bytes) {
  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs()) inputs.push_back(input ? input->constant : Tensor());
  std::vector<Tensor> results = evaluate(node, inputs, max_bytes);
  for (const Tensor& input : inputs) input.release_pages();
  results.resize(node.outputs().size());
  return results;
}

Outcome fold(const Node& node, Patch& patch, const std::function<Tensor(Tensor)>& store) {
  if (!is_foldable(node)) return no_match();
  if (is_quantization(node)) return decline("quantized", "quantized weights stay quantized");

  // A rule that states new weights has already weighed their size against the budget.
  const int64_t growth =
      patch.root_is_new() ? patch.spare_bytes() : std::min(patch.spare_bytes(), kMaxGrowthBytes);
  const int64_t max_bytes = bytes_freed(node) + std::max(growth, kFreeBytes);
  if (bytes_expected(node) > max_bytes)
    return decline("too-large", "the result would take {} bytes", bytes_expected(node));

  std::vector<Tensor> results;
  try {
    results = compute(node, max_bytes);
  } catch (const Error& error) {
    return decline("not-computed", "{}", error.what());
  }
  Outcome outcome;
  for (const Value* output : node.outputs()) {
    if (!output || !output->is_used()) continue;
    Tensor& result = results[output->output_index()];
    if (!result) return decline("not-computed", "'{}' is no tensor", output->name);
    if (store && !result.is_mapped() && !is_intermediate(*output)) result = store(result);
    outcome = patch.replace(output, patch.constant(std::move(result)));
  }
  return outcome;
}

}  // namespace

Rule fold_constants(std::function<Tensor(Tensor)> store) {
  return {.name = "fold-constants",
          .summary =
              "Computes nodes that read only constants, unless the model would grow or "
              "weights would lose their quantization",
          .pattern = any_op(),
          .rewrite = [store = std::move(store)](const Match& m, Patch& patch) {
            return fold(m.root(), patch, store);
          }};
}

}  // namespace onnx_opt
