#pragma once

// One list for each file of rules, by folder. passes/catalog.cpp puts them into passes.

#include "patterns/norm/runtime_spelling.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt {

// activation/
Rules activation_rules();

// attention/
Rules attention_rules();

// control_flow/
Rules control_flow_rules();

// conv/
Rules conv_merging_rules();
Rules layer_rules();
Rules pool_padding_rules();
/// In no pass: for pools that a conversion has taken to opset 19.
Rules converted_pool_rules();
Rules one_dimensional_rules();
Rules parallel_conv_rules();
Rules stft_rules();
Rules tile_rules();
Rules upsampling_rules();

// elementwise/
Rules elementwise_rules();
Rules broadcast_rules();
Rules cast_rules();
Rules logic_rules();

// layout/
Rules around_matmul_rules();
Rules axis_rules();
Rules chain_rules();
Rules pixel_rules();

// mask/
Rules triangle_rules();

// matmul/
Rules einsum_rules();
Rules fused_matmul_rules();
Rules gemm_rules();
Rules linear_rules();
Rules padded_row_rules();

// no_op/
Rules no_op_rules();

// norm/
Rules channel_affine_rules();
Rules norm_rules(const NormRoots& fused_on_loading);
Rules residual_rules();

// resize/
Rules resize_rules();

// rotary/
Rules rotary_rules();

// sequence/
Rules sequence_rules();

// shape/
Rules shape_rules();

// slice/
Rules grid_rules();
Rules selection_rules();
Rules slice_rules();
Rules split_rules();

// softmax/
Rules guard_rules();
Rules softmax_rules();

}  // namespace onnx_opt
