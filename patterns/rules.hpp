#pragma once

// The rules of each pass. passes/pipeline.cpp puts the passes in order.

#include "rewrite/rule.hpp"

namespace onnx_opt {

/// Shape arithmetic, Reshape and Expand targets.
Rules shape_rules();
/// No-ops, chains and canonical forms. Standard operators only, and never hiding a fusion.
Rules simplification_rules();
/// Chains of Reshape, Transpose and their kin.
Rules layout_rules();
/// The subgraphs that build attention masks.
Rules mask_rules();
Rules rotary_rules();
Rules attention_rules();
/// Normalizations and activations that are spelled out, as one operator.
Rules norm_and_activation_rules();
/// The same results from less arithmetic.
Rules arithmetic_rules();
/// Scales and Transposes around a MatMul.
Rules fused_matmul_rules();
/// Last steps that would hide a pattern from other rules: Gemm, Split, residual and bias fusions.
Rules finishing_rules();

}  // namespace onnx_opt
