#pragma once

// The general kernels: plain loops for every element type, one file for each family of operators.

#include "exec/kernel.hpp"

namespace onnx_opt {

void add_binary_kernels(KernelTable& table);
void add_control_flow_kernels(KernelTable& table);
void add_generator_kernels(KernelTable& table);
void add_indexing_kernels(KernelTable& table);
void add_integer_product_kernels(KernelTable& table);
void add_linear_algebra_kernels(KernelTable& table);
void add_movement_kernels(KernelTable& table);
void add_quantization_kernels(KernelTable& table);
void add_recurrent_kernels(KernelTable& table);
void add_reduction_kernels(KernelTable& table);
void add_resize_kernels(KernelTable& table);
void add_sampling_kernels(KernelTable& table);
void add_selection_kernels(KernelTable& table);
void add_sequence_kernels(KernelTable& table);
void add_shape_kernels(KernelTable& table);
void add_signal_kernels(KernelTable& table);
void add_string_kernels(KernelTable& table);
void add_unary_kernels(KernelTable& table);

inline void add_general_kernels(KernelTable& table) {
  add_binary_kernels(table);
  add_control_flow_kernels(table);
  add_generator_kernels(table);
  add_indexing_kernels(table);
  add_integer_product_kernels(table);
  add_linear_algebra_kernels(table);
  add_movement_kernels(table);
  add_quantization_kernels(table);
  add_recurrent_kernels(table);
  add_reduction_kernels(table);
  add_resize_kernels(table);
  add_sampling_kernels(table);
  add_selection_kernels(table);
  add_sequence_kernels(table);
  add_shape_kernels(table);
  add_signal_kernels(table);
  add_string_kernels(table);
  add_unary_kernels(table);
}

}  // namespace onnx_opt
