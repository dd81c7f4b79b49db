#include "runner/onnxruntime/messages.hpp"

#include <utility>

namespace onnx_opt::ort {

void put(const Channel& channel, const std::string& chars) {
  put(channel, chars.size());
  channel.send(bytes_of(chars));
}

void fill(const Channel& channel, std::string& chars) {
  chars.resize(take<size_t>(channel));
  channel.receive(std::as_writable_bytes(std::span(chars)));
}

void put(const Channel& channel, const NamedTensor& named) {
  const Tensor& tensor = named.tensor;
  put(channel, named.name);
  put(channel, tensor.dtype());
  if (!tensor) return;
  put(channel, tensor.dims());
  if (tensor.dtype() != DType::String) return channel.send(tensor.bytes());
  put(channel, std::vector(tensor.strings().begin(), tensor.strings().end()));
}

void fill(const Channel& channel, NamedTensor& named) {
  fill(channel, named.name);
  const auto type = take<DType>(channel);
  if (type == DType::Undefined) return;
  auto dims = take<Ints>(channel);
  if (type == DType::String) {
    named.tensor = Tensor::from_strings(std::move(dims), take<std::vector<std::string>>(channel));
  } else {
    named.tensor = Tensor::allocate(type, std::move(dims));
    channel.receive(named.tensor.mutable_bytes());
  }
}

}  // namespace onnx_opt::ort
