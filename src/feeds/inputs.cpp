#include "feeds/inputs.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/error.hpp"

namespace onnx_opt {
namespace {

/// A cache adds two inputs for every layer, and their unnamed axes would drown the others.
constexpr size_t kMaxListedSizes = 6;

bool is_fixed(const DeclaredAxis& axis) { return axis.size && *axis.size >= 0; }
bool is_named(const DeclaredAxis& axis) {
  return !axis.name.empty() && axis.name != "?" && axis.name != "-1";
}

std::string declared_text(const std::vector<DeclaredAxis>& axes) {
  std::vector<std::string> parts;
  for (const DeclaredAxis& axis : axes) {
    parts.push_back(is_fixed(axis) ? text("{}", *axis.size) : is_named(axis) ? axis.name : "?");
  }
  return "[" + join(parts, ",") + "]";
}

void check_shape(const Port& input, const Tensor& tensor) {
  if (!input.axes) return;
  const auto fits = [](const DeclaredAxis& axis, int64_t size) {
    return !is_fixed(axis) || axis.size == size;
  };
  if (!std::ranges::equal(*input.axes, tensor.dims(), fits)) {
    fail("input '{}' has shape {}, but the model wants {}", input.name, list_text(tensor.dims()),
         declared_text(*input.axes));
  }
}

/// Floats may be rounded; anything else must keep its value.
Tensor converted(const Port& input, const Tensor& tensor) {
  const std::string types = text("input '{}' is {}, but the model wants {}", input.name,
                                 dtype_name(tensor.dtype()), dtype_name(input.dtype));
  const auto is_number = [](DType type) { return is_plain_number(type) || is_integer(type); };
  if (!is_number(tensor.dtype()) || !is_number(input.dtype)) fail("{}", types);
  if (is_float(input.dtype)) {
    return Tensor::from_doubles(input.dtype, tensor.dims(), tensor.to_doubles());
  }
  Tensor result = is_float(tensor.dtype())
                      ? Tensor::from_doubles(input.dtype, tensor.dims(), tensor.to_doubles())
                      : Tensor::from_ints(input.dtype, tensor.dims(), tensor.to_ints());
  if (result.to_doubles() != tensor.to_doubles()) {
    fail("{}, which cannot hold its values", types);
  }
  return result;
}

/// Whether a feed is "x[0]", "x.keys" or the like for an input x that is no tensor.
bool is_part_of(const Port& input, const std::string& feed) {
  return input.dtype == DType::Undefined &&
         (feed.starts_with(input.name + "[") || feed.starts_with(input.name + "."));
}

std::unordered_map<std::string, Tensor> by_input_name(const Model& model,
                                                      const NamedTensors& feeds) {
  std::vector<std::string> required;
  std::set<std::string> known;
  for (const Port& input : model.graph().inputs()) {
    if (!input.default_value) required.push_back(input.name);
    known.insert(input.name);
  }
  std::unordered_map<std::string, Tensor> named;
  for (size_t index = 0; index < feeds.size(); ++index) {
    std::string name = feeds[index].name;
    // np.savez calls positional arrays arr_0, arr_1 and so on.
    const bool is_positional = name.empty() || name == text("arr_{}", index);
    if (is_positional && !known.contains(name) && index < required.size()) name = required[index];
    const auto is_whole = [&](const Port& input) { return is_part_of(input, name); };
    if (!known.contains(name) && std::ranges::none_of(model.graph().inputs(), is_whole)) {
      fail("the model has no input '{}'; its inputs are {}", name, join(required, ", "));
    }
    named[name] = feeds[index].tensor;
  }
  return named;
}

}  // namespace

NamedTensors conform_feeds(const Model& model, const NamedTensors& feeds,
                           std::vector<std::string>& remarks) {
  const auto named = by_input_name(model, feeds);
  NamedTensors conformed;
  for (const Port& input : model.graph().inputs()) {
    const auto found = named.find(input.name);
    if (found == named.end()) {
      const size_t before = conformed.size();
      for (const NamedTensor& feed : feeds) {
        if (is_part_of(input, feed.name)) conformed.push_back(feed);
      }
      if (input.default_value || conformed.size() > before) continue;
      fail("the feeds have nothing for input '{}'", input.name);
    }
    Tensor tensor = found->second;
    check_shape(input, tensor);
    if (input.dtype != DType::Undefined && tensor.dtype() != input.dtype) {
      std::string remark = text("Input '{}' was converted from {} to {}.", input.name,
                                dtype_name(tensor.dtype()), dtype_name(input.dtype));
      tensor = converted(input, tensor);
      if (std::ranges::count(remarks, remark) == 0) remarks.push_back(std::move(remark));
    }
    conformed.push_back({input.name, std::move(tensor)});
  }
  return conformed;
}

std::string sizes_text(const Model& model, const NamedTensors& feeds) {
  std::unordered_map<std::string_view, const Tensor*> named;
  for (const auto& [name, tensor] : feeds) named[name] = &tensor;
  std::vector<std::string> parts;
  const auto add = [&](std::string part) {
    if (parts.size() <= kMaxListedSizes && std::ranges::count(parts, part) == 0) {
      parts.push_back(std::move(part));
    }
  };
  for (const Port& input : model.graph().inputs()) {
    const auto found = named.find(input.name);
    if (found == named.end()) continue;
    const Ints& dims = found->second->dims();
    const auto is_nameless = [](const DeclaredAxis& axis) {
      return !is_fixed(axis) && !is_named(axis);
    };
    if (!input.axes || input.axes->size() != dims.size() ||
        std::ranges::any_of(*input.axes, is_nameless)) {
      add(input.name + list_text(dims));
      continue;
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const DeclaredAxis& declared = (*input.axes)[axis];
      if (!is_fixed(declared)) add(text("{}={}", declared.name, dims[axis]));
    }
  }
  if (parts.size() > kMaxListedSizes) parts.back() = "...";
  return parts.empty() ? "fixed sizes" : join(parts, ", ");
}

}  // namespace onnx_opt
