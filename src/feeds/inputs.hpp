#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

struct InputOptions {
  /// --dim: the size of every input axis with this name. Names that the model lacks are ignored.
  std::vector<std::pair<std::string, int64_t>> dims;
  /// --inputs: the user's own feeds, as read from their files.
  std::vector<NamedTensors> feeds;
  uint64_t seed = 0;
};

/// `feeds` in the order and element types of the model's inputs; each conversion adds a remark.
/// Tensors without a name go to the inputs in order. Throws Error, naming the input, if one is
/// missing or does not fit.
NamedTensors conform_feeds(const Model& model, const NamedTensors& feeds,
                           std::vector<std::string>& remarks);

/// The sizes of the dynamic axes, as in "batch=2, seq=7"; "fixed sizes" if there are none.
std::string sizes_text(const Model& model, const NamedTensors& feeds);

}  // namespace onnx_opt
