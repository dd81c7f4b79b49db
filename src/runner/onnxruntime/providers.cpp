#include "runner/onnxruntime/providers.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "base/error.hpp"

namespace onnx_opt::ort {
namespace {

constexpr std::string_view kOwnBuild = "a build of ONNX Runtime that has it";

constexpr Provider kProviders[] = {
    {kDefaultProvider, "CPU", "", "onnxruntime"},
    {"cuda", "CUDA", "", "onnxruntime-gpu, CUDA and cuDNN"},
    {"tensorrt", "Tensorrt", "", "onnxruntime-gpu, CUDA, cuDNN and TensorRT"},
    {"rocm", "ROCM", "", "onnxruntime-rocm and ROCm"},
    {"migraphx", "MIGraphX", "", "onnxruntime-migraphx and ROCm"},
    {"dnnl", "Dnnl", "", kOwnBuild},
    {"openvino", "OpenVINO", "OpenVINO", "onnxruntime-openvino"},
    {"webgpu", "WebGpu", "WebGPU", kOwnBuild},
    {"xnnpack", "Xnnpack", "XNNPACK", kOwnBuild},
};

bool is_built_in(const Api& api, const Provider& provider) {
  char** names = nullptr;
  const int count = api.get<int>(kGetAvailableProviders, &names);
  const std::string wanted = text("{}ExecutionProvider", provider.listed);
  return std::ranges::any_of(std::span(names, count),
                             [&](const char* name) { return wanted == name; });
}

void append(const Api& api, Options* options, const Provider& provider) {
  if (!is_built_in(api, provider)) fail("this build lacks it");
  if (!provider.appended.empty()) {
    const std::string name(provider.appended);
    return api.call(kSessionOptionsAppendExecutionProvider, options, name.c_str(), nullptr, nullptr,
                    0);
  }
  const std::string symbol = text("OrtSessionOptionsAppendExecutionProvider_{}", provider.listed);
  auto* const append_device = api.library().find<Status*(Options*, int)>(symbol);
  if (!append_device) fail("the library does not export {}", symbol);
  api.check(append_device(options, 0));
}

}  // namespace

const Provider& provider_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Provider& provider : kProviders) {
    if (names.emplace_back(provider.name) == name) return provider;
  }
  fail("there is no provider '{}'. Choose one of {}", name, join(names, ", "));
}

void use_provider(const Api& api, Options* options, const Provider& provider) {
  if (provider.name == kDefaultProvider) return;
  try {
    append(api, options, provider);
    // What TensorRT leaves is meant to stay on the GPU.
    if (provider.name == "tensorrt") append(api, options, provider_named("cuda"));
  } catch (const Error& error) {
    fail("release {} cannot use the provider {}: {}. Install {}", api.release(), provider.name,
         error.what(), provider.source);
  }
}

}  // namespace onnx_opt::ort
