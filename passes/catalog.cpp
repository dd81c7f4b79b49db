#include "passes/catalog.hpp"

#include <algorithm>

#include "passes/branches.hpp"
#include "passes/folding.hpp"
#include "passes/structure.hpp"
#include "passes/tied_weights.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace {

Rules joined(std::initializer_list<Rules> lists) {
  Rules rules;
  for (const Rules& list : lists) rules.insert(rules.end(), list.begin(), list.end());
  return rules;
}

std::vector<Pass> all_passes(const PipelineOptions& options, const Graph* input) {
  using enum Pass::Stage;
  return {
      {std::string(kFileRulesPass), "The rules of --rules", First, options.file_rules},
      {"structure",
       "Aliases, dead code and duplicates",
       CleanUp,
       {eliminate_identity(), inline_known_if()},
       {{"dead-code", "Removes nodes whose results nothing reads", remove_dead_code},
        {"share-constants", "Keeps one of each set of equal constants", share_constants},
        {"share-tied-weights", "Stores a table and its transpose once", share_tied_weights},
        {"share-subexpressions", "Computes equal nodes once", share_subexpressions}}},
      {"constants",
       "Constant folding",
       Always,
       {fold_constants(options.max_growth_bytes, options.store_constant)}},
      {"shapes", "Shape arithmetic, with dynamic axes kept dynamic", CleanUp, shape_rules()},
      {"simplify", "No-ops, chains and operators that merge", CleanUp,
       joined({no_op_rules(), cast_rules(), elementwise_rules(), logic_rules(), broadcast_rules(),
               slice_rules(), sequence_rules(), axis_rules(), layer_rules(), einsum_rules(),
               control_flow_rules()})},
      {"layout", "Reshapes, Transposes and their kin", CleanUp,
       joined({chain_rules(), around_matmul_rules()})},
      {"norms", "Normalizations and activations", InOrder,
       joined(
           {norm_rules(input ? norms_fused_on_loading(*input) : NormRoots{}), activation_rules()})},
      {"masks", "The subgraphs that build attention masks", InOrder,
       joined({grid_rules(), triangle_rules(), softmax_rules(), guard_rules()})},
      {"rotary", "Rotary position embeddings", InOrder, rotary_rules()},
      {"padding", "Rows of padding that no output depends on", InOrder, padded_row_rules()},
      {"attention", "Attention, recognised by meaning", InOrder, attention_rules()},
      {"arithmetic", "The same results from less arithmetic", InOrder,
       joined({selection_rules(), pixel_rules(), parallel_conv_rules(), stft_rules(),
               resize_rules(), upsampling_rules(), linear_rules(), conv_merging_rules()})},
      {"matmul", "Scales and Transposes around a MatMul", InOrder, fused_matmul_rules()},
      {"finish", "Fusions that would hide a pattern from other rules", InOrder,
       joined({residual_rules(), gemm_rules(), split_rules(), channel_affine_rules(),
               one_dimensional_rules(), pool_padding_rules()})},
      {"tiles", "Convolutions in fewer products, once no other rule needs to see them", InOrder,
       tile_rules()},
      {"subgraphs", "Branches that would keep the output from loading", InOrder,
       unfit_subgraph_rules()},
      {"custom", "The caller's own rules", InOrder, options.extra_rules},
  };
}

bool is_selected(const PipelineOptions& options, const std::string& pass, const std::string& rule) {
  const auto is_named = [&](const std::string& name) { return name == pass || name == rule; };
  return (options.only.empty() || std::ranges::any_of(options.only, is_named)) &&
         std::ranges::none_of(options.skip, is_named);
}

}  // namespace

std::vector<Pass> selected_passes(const PipelineOptions& options, const Graph* input) {
  std::vector<Pass> passes = all_passes(options, input);
  for (Pass& pass : passes) {
    const auto is_dropped = [&](const auto& rule) {
      return !is_selected(options, pass.name, rule.name);
    };
    std::erase_if(pass.rules, is_dropped);
    std::erase_if(pass.graph_rules, is_dropped);
  }
  std::erase_if(passes, [](const Pass& p) { return p.rules.empty() && p.graph_rules.empty(); });
  return passes;
}

std::vector<std::string> optional_rules(const PipelineOptions& options) {
  std::vector<std::string> names;
  for (const Pass& pass : selected_passes(options)) {
    if (pass.stage != Pass::Stage::InOrder) continue;
    for (const Rule& rule : pass.rules) {
      if (std::ranges::count(names, rule.name) == 0) names.push_back(rule.name);
    }
  }
  return names;
}

std::vector<PassDescription> list_passes() {
  std::vector<PassDescription> descriptions;
  for (const Pass& pass : selected_passes({})) {
    std::vector<RuleDescription> rules;
    for (const Rule& rule : pass.rules) {
      if (std::ranges::count(rules, rule.name, &RuleDescription::name) == 0)
        rules.push_back({rule.name, rule.summary});
    }
    for (const GraphRule& rule : pass.graph_rules) rules.push_back({rule.name, rule.summary});
    descriptions.push_back({pass.name, pass.summary, std::move(rules)});
  }
  return descriptions;
}

}  // namespace onnx_opt
