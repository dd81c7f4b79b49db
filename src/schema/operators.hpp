#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// The oldest version of the standard domain that models are converted to.
inline constexpr int64_t kOldestOpset = 7;
/// The newest version of the standard domain that libonnx knows.
int64_t newest_opset();

/// Whether the node is a standard operator that libonnx knows at the model's opset, or a
/// com.microsoft operator that this program knows.
bool is_known_operator(const Node& node);

/// Whether function_body() may give one, which can depend on the inputs' types.
bool has_function_body(const Node& node);
/// The standard operators that have a function body at their newest version, sorted.
std::vector<std::string> operators_with_function_body();

/// The operator's definition in terms of others, if the standard gives one, for the node's
/// attributes and the types and dims of `inputs` (one for each of the node's; empty if omitted).
/// The model has an input for each input that the node has and an output for each output that it
/// has, in order, leaving out the omitted ones. Its opset may differ from the node's.
std::optional<Model> function_body(const Node& node, std::span<const Tensor> inputs);

/// The model at another version of the standard domain, sharing its weights. Throws Error if an
/// operator has no equivalent there. Run shape analysis first: without the ranks that it proves,
/// some operators convert to longer forms, or not at all.
Model convert_opset(const Model& model, int64_t version);

}  // namespace onnx_opt
