#pragma once

#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// A node with a float32 weight that can be quantized.
struct Layer {
  enum class Kind {
    /// activations times a matrix
    Product,
    /// Gather from a table's rows
    Embedding,
    Conv,
    /// No integer form is known, but the weight can be stored in one.
    Other,
  };

  const Node* node;
  Kind kind;
  /// Which input the weight is, and the axis of its output channels.
  size_t input;
  int64_t axis;
  /// The constant that the weight is, or is the transpose of, and the channels' axis there.
  const Value* source;
  int64_t source_axis;
  /// Whether those channels are both the rows of an embedding and the columns of a product.
  bool is_tied = false;
};

/// In order, at any depth. A weight that is small, holds a fill, or has a reader that is no layer
/// is not worth quantizing.
std::vector<Layer> find_layers(const Model& model);

/// Whether most of the weights are those of convolutions.
bool is_convolutional(const std::vector<Layer>& layers);

}  // namespace onnx_opt
