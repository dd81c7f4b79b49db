#pragma once

#include "precision/precision.hpp"

namespace onnx_opt {

/// How far the result of each layer has moved in `lowered`, which is fed `lowered_feeds`. That
/// includes what the layers before it have done. In running order; takes one run of each model.
std::vector<LayerError> errors_by_layer(const Model& model, const NamedTensors& feeds,
                                        const Model& lowered, const NamedTensors& lowered_feeds,
                                        const VerifyOptions& running);

}  // namespace onnx_opt
