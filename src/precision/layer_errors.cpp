#include "precision/layer_errors.hpp"

#include <unordered_map>

#include "precision/error.hpp"
#include "precision/integer/layers.hpp"
#include "runner/executor_runner.hpp"
#include "verify/model_run.hpp"

namespace onnx_opt {
namespace {

/// By the name of the value, which lowering keeps.
using Excerpts = std::unordered_map<std::string, Tensor>;

/// A few thousand elements from all over the tensor, so that memory does not grow with the model.
Tensor excerpt_of(const Tensor& tensor) {
  constexpr int64_t kMost = 4096;
  // A prime stride does not keep to a few of the channels.
  constexpr int64_t kStride = 1'000'003;
  std::vector<double> values(std::min(tensor.size(), kMost));
  for (int64_t index = 0; index < std::ssize(values); ++index)
    values[index] = tensor.double_at(index * kStride % tensor.size());
  return Tensor::from_doubles(DType::Float, {std::ssize(values)}, values);
}

Excerpts run(const Model& model, const NamedTensors& feeds, const std::vector<Layer>& layers,
             const VerifyOptions& running) {
  Excerpts excerpts;
  for (const Layer& layer : layers) excerpts[layer.node->output()->name];
  SessionOptions options = session_options(load_options(running));
  options.on_value = [&](const Value& value, const Tensor& tensor) {
    const auto wanted = excerpts.find(value.name);
    if (wanted != excerpts.end() && tensor && is_float(tensor.dtype()))
      wanted->second = excerpt_of(tensor);
  };
  Session(model, options).run(feeds);
  return excerpts;
}

}  // namespace

std::vector<LayerError> errors_by_layer(const Model& model, const NamedTensors& feeds,
                                        const Model& lowered, const NamedTensors& lowered_feeds,
                                        const VerifyOptions& running) {
  const std::vector<Layer> layers = find_layers(model);
  Excerpts before = run(model, feeds, layers, running);
  Excerpts after = run(lowered, lowered_feeds, layers, running);
  std::vector<LayerError> errors;
  for (const Layer& layer : layers) {
    const std::string& name = layer.node->output()->name;
    if (!before[name] || !after[name]) continue;
    errors.push_back(
        {layer.node->full_op(), layer.node->label(), output_error(before[name], after[name])});
  }
  return errors;
}

}  // namespace onnx_opt
