// Each file of kernels has one function that registers them.

#include "exec/kernel.hpp"

namespace onnx_opt {
namespace kernels {

using Registration = void(KernelTable& table);
Registration add_attention_kernels, add_binary_kernels, add_block_quantized_kernels,
    add_category_kernels, add_channel_norm_kernels, add_contrib_attention_kernels,
    add_control_flow_kernels, add_convolution_kernels, add_feature_kernels, add_generator_kernels,
    add_indexing_kernels, add_integer_product_kernels, add_linear_algebra_kernels,
    add_linear_model_kernels, add_movement_kernels, add_pooling_kernels, add_product_kernels,
    add_qlinear_kernels, add_quantization_kernels, add_recurrent_kernels, add_reduction_kernels,
    add_resize_kernels, add_rotary_kernels, add_row_norm_kernels, add_sampling_kernels,
    add_selection_kernels, add_sequence_kernels, add_shape_kernels, add_signal_kernels,
    add_string_kernels, add_transpose_kernels, add_tree_kernels, add_unary_kernels,
    add_vectorized_kernels;

}  // namespace kernels

const KernelTable& kernel_table() {
  static const KernelTable kTable = [] {
    using namespace kernels;
    KernelTable table;
    for (Registration* add :
         {add_attention_kernels,      add_binary_kernels,       add_block_quantized_kernels,
          add_category_kernels,       add_channel_norm_kernels, add_contrib_attention_kernels,
          add_control_flow_kernels,   add_convolution_kernels,  add_feature_kernels,
          add_generator_kernels,      add_indexing_kernels,     add_integer_product_kernels,
          add_linear_algebra_kernels, add_linear_model_kernels, add_movement_kernels,
          add_pooling_kernels,        add_product_kernels,      add_qlinear_kernels,
          add_quantization_kernels,   add_recurrent_kernels,    add_reduction_kernels,
          add_resize_kernels,         add_rotary_kernels,       add_row_norm_kernels,
          add_sampling_kernels,       add_selection_kernels,    add_sequence_kernels,
          add_shape_kernels,          add_signal_kernels,       add_string_kernels,
          add_transpose_kernels,      add_tree_kernels,         add_unary_kernels,
          add_vectorized_kernels}) {
      add(table);
    }
    return table;
  }();
  return kTable;
}

}  // namespace onnx_opt
