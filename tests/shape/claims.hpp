#pragma once

#include <functional>
#include <string>

#include "ir/model.hpp"

namespace onnx_opt::testing {

/// Runs an analysed model, and describes the first proved type, size or element that turns out to
/// be false; empty if there is none. Throws Error if the model does not run on these feeds.
std::string first_false_claim(const Model& model, const NamedTensors& feeds);

/// Zeros for each input, with the sizes that `size_of` gives to the named axes.
NamedTensors zero_feeds(const Model& model,
                        const std::function<int64_t(const std::string&)>& size_of);

}  // namespace onnx_opt::testing
