#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

struct InferredType {
  /// Undefined when unknown, or when the value is no tensor.
  DType dtype = DType::Undefined;
  /// Absent when the rank is unknown. Each size is a number, one of the inputs' Dims, or unknown.
  std::optional<std::vector<std::optional<Dim>>> shape;
  /// The type of a sequence, optional or map, without shapes, to be handed back to infer_types().
  std::string container;
};

/// libonnx's inference for one node, from the dtype, shape, constant and elements of its inputs.
/// `containers` has the types of the inputs that are no tensors, by position; it may be shorter
/// than the inputs. Gives one entry for each output, which says nothing if the operator is
/// unknown, has subgraphs or rejects its inputs. Never throws.
std::vector<InferredType> infer_types(const Node& node,
                                      std::span<const std::string> containers = {});

/// The `container` that an input of a graph declares; empty for a tensor.
std::string container_of(const Port& port);

}  // namespace onnx_opt
