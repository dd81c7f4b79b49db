#include "runner/onnxruntime/values.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace onnx_opt::ort {
namespace {

/// Up to here, the runtime numbers element types as ONNX does.
void require_shared_number(DType type) {
  if (type > DType::Float4E2M1)
    fail<Unsupported>("inputs and outputs of that type cannot be moved");
}

std::byte* data_of(const Api& api, Value* tensor) {
  return static_cast<std::byte*>(api.get<void*>(kGetTensorMutableData, tensor));
}

Owned<Value> value_of(const Api& api, const Tensor& tensor) {
  require_shared_number(tensor.dtype());
  Owned<Value> value =
      api.own(api.get<Value*>(kCreateTensorAsOrtValue, api.allocator(), tensor.dims().data(),
                              tensor.dims().size(), static_cast<int>(tensor.dtype())));
  if (tensor.size() == 0) return value;
  if (tensor.dtype() == DType::String) {
    api.call(kFillStringTensor, value.get(), c_strings(tensor.strings()).data(), tensor.size());
  } else {
    std::ranges::copy(tensor.bytes(), data_of(api, value.get()));
  }
  return value;
}

Owned<Value> container_of(const Api& api, ValueKind kind, const std::vector<Tensor>& parts) {
  std::vector<Owned<Value>> owned;
  std::vector<const Value*> values(parts.size());
  std::ranges::transform(parts, values.begin(), [&](const Tensor& part) {
    return owned.emplace_back(value_of(api, part)).get();
  });
  return api.own(api.get<Value*>(kCreateValue, values.data(), values.size(), kind));
}

std::vector<std::string> strings_of(const Api& api, const Value* tensor, size_t count) {
  std::vector<std::string> strings(count);
  if (count == 0) return strings;
  std::string all(api.get<size_t>(kGetStringTensorDataLength, tensor), '\0');
  std::vector<size_t> starts(count + 1, all.size());
  api.call(kGetStringTensorContent, tensor, all.data(), all.size(), starts.data(), count);
  for (size_t index = 0; index < count; ++index)
    strings[index] = all.substr(starts[index], starts[index + 1] - starts[index]);
  return strings;
}

Tensor tensor_of(const Api& api, Value* value) {
  const Owned<ShapeInfo> info(api.get<ShapeInfo*>(kGetTensorTypeAndShape, value),
                              api[kReleaseTensorTypeAndShapeInfo]);
  const auto type = static_cast<DType>(api.get<int>(kGetTensorElementType, info.get()));
  require_shared_number(type);
  Ints dims(api.get<size_t>(kGetDimensionsCount, info.get()));
  api.call(kGetDimensions, info.get(), dims.data(), dims.size());
  if (type == DType::String)
    return Tensor::from_strings(dims, strings_of(api, value, element_count(dims)));
  Tensor tensor = Tensor::allocate(type, std::move(dims));
  if (tensor.size() > 0)
    std::copy_n(data_of(api, value), tensor.bytes().size(), tensor.mutable_bytes().begin());
  return tensor;
}

/// Of a sequence; or the keys (0) or values (1) of a map.
Owned<Value> element_of(const Api& api, const Value* container, int index) {
  return api.own(api.get<Value*>(kGetValue, container, index, api.allocator()));
}

Tensor tensor_at(const Api& api, const Value* container, int index) {
  return tensor_of(api, element_of(api, container, index).get());
}

/// The values of a sequence of maps with the same keys, which is what ZipMap gives, a row for each.
Tensor stacked_values(const Api& api, const Value* sequence, int count) {
  const Tensor first = tensor_at(api, element_of(api, sequence, 0).get(), 1);
  Tensor rows = Tensor::allocate(first.dtype(), {count, first.size()});
  for (int index = 0; index < count; ++index) {
    const Tensor row = tensor_at(api, element_of(api, sequence, index).get(), 1);
    if (row.size() != first.size()) fail<Unsupported>("an output holds maps of different sizes");
    std::ranges::copy(row.bytes(),
                      rows.mutable_bytes().subspan(index * row.bytes().size()).begin());
  }
  return rows;
}

NamedTensors parts_of(const Api& api, const std::string& name, const Value* container) {
  if (api.get<ValueKind>(kGetValueType, container) == ValueKind::Map) {
    return {{name + ".keys", tensor_at(api, container, 0)},
            {name + ".values", tensor_at(api, container, 1)}};
  }
  const auto count = static_cast<int>(api.get<size_t>(kGetValueCount, container));
  NamedTensors parts;
  for (int index = 0; index < count; ++index) {
    const Owned<Value> element = element_of(api, container, index);
    if (api.get<ValueKind>(kGetValueType, element.get()) == ValueKind::Map) {
      return {{name + ".keys", tensor_at(api, element.get(), 0)},
              {name + ".values", stacked_values(api, container, count)}};
    }
    parts.push_back({text("{}[{}]", name, index), tensor_of(api, element.get())});
  }
  return parts;
}

}  // namespace

Owned<Value> input_value(const Api& api, const std::string& input, const NamedTensors& feeds) {
  const auto feed = [&](const std::string& name) {
    const auto found = std::ranges::find(feeds, name, &NamedTensor::name);
    return found == feeds.end() ? Tensor() : found->tensor;
  };
  if (const Tensor tensor = feed(input)) return value_of(api, tensor);
  if (feed(input + ".keys") && feed(input + ".values"))
    return container_of(api, ValueKind::Map, {feed(input + ".keys"), feed(input + ".values")});
  std::vector<Tensor> parts;
  while (Tensor part = feed(text("{}[{}]", input, parts.size()))) parts.push_back(std::move(part));
  return parts.empty() ? api.own(nullptr) : container_of(api, ValueKind::Sequence, parts);
}

NamedTensors output_tensors(const Api& api, std::span<const std::string> names,
                            std::span<const Owned<Value>> values) {
  NamedTensors tensors(names.size());
  for (size_t index = 0; index < names.size(); ++index) {
    Value* value = values[index].get();
    const bool is_present = value && api.get<int>(kHasValue, value) != 0;
    if (is_present && api.get<ValueKind>(kGetValueType, value) == ValueKind::Tensor) {
      tensors[index] = {names[index], tensor_of(api, value)};
      continue;
    }
    const NamedTensors parts = is_present ? parts_of(api, names[index], value) : NamedTensors();
    tensors[index] = {names[index], Tensor::list({std::ssize(parts)}).reshaped({})};
    tensors.insert(tensors.end(), parts.begin(), parts.end());
  }
  return tensors;
}

std::vector<const char*> c_strings(std::span<const std::string> strings) {
  std::vector<const char*> views(strings.size());
  std::ranges::transform(strings, views.begin(), [](const std::string& s) { return s.c_str(); });
  return views;
}

}  // namespace onnx_opt::ort
