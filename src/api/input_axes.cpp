#include "api/input_axes.hpp"

#include <algorithm>
#include <unordered_set>

#include "api/spelling.hpp"
#include "base/error.hpp"

namespace onnx_opt {
namespace {

/// Some exporters write -1 for a dynamic axis.
bool is_fixed(const DeclaredAxis& axis) { return axis.size && *axis.size >= 0; }

bool is_named(const DeclaredAxis& axis) {
  return !is_fixed(axis) && !axis.name.empty() && axis.name != "?" && axis.name != "-1";
}

Port& find_input(Model& model, const std::string& name) {
  std::vector<std::string> names;
  Port* required = nullptr;
  for (Port& port : model.graph().inputs()) {
    if (port.name == name) return port;
    if (port.default_value) continue;
    names.push_back(port.name);
    required = &port;
  }
  if (!name.empty()) fail("the model has no input '{}'. {}", name, name_advice(name, names));
  if (names.size() != 1) {
    fail("a shape needs the name of its input, as in x:1,3,224,224. {}", name_advice("", names));
  }
  return *required;
}

/// Says whether a fixed size was overwritten.
bool fix_shape(Port& port, const InputShape& shape) {
  if (port.dtype == DType::Undefined) fail("the input '{}' is not a tensor", port.name);
  if (!port.axes) port.axes.emplace(shape.axes.size());
  if (port.axes->size() != shape.axes.size()) {
    fail("the input '{}' has {} axes, {}, but the shape given for it has {}", port.name,
         port.axes->size(), axes_text(*port.axes), shape.axes.size());
  }
  bool overwritten = false;
  for (size_t i = 0; i < shape.axes.size(); ++i) {
    DeclaredAxis& axis = (*port.axes)[i];
    const DeclaredAxis& wanted = shape.axes[i];
    if (wanted == DeclaredAxis{}) continue;
    if (is_fixed(axis) && axis.size != wanted.size) {
      if (!shape.overwrite) {
        fail(
            "axis {} of the input '{}' is fixed at {}, which {} contradicts. If the graph does "
            "not depend on that size, use --overwrite-input-shape",
            i, port.name, *axis.size, axes_text(shape.axes));
      }
      overwritten = true;
    }
    axis = wanted;
  }
  return overwritten;
}

void forget_output_sizes(Model& model) {
  for (Port& port : model.graph().outputs()) {
    if (port.axes) port.axes.emplace(port.axes->size());
  }
}

}  // namespace

std::string axes_text(std::span<const DeclaredAxis> axes) {
  std::vector<std::string> parts;
  for (const DeclaredAxis& axis : axes) {
    parts.push_back(is_fixed(axis) ? text("{}", *axis.size) : is_named(axis) ? axis.name : "?");
  }
  return text("[{}]", join(parts, ","));
}

std::vector<std::string> axis_names(const Model& model) {
  std::vector<std::string> names;
  std::unordered_set<std::string_view> seen;
  for (const Port& port : model.graph().inputs()) {
    if (!port.axes) continue;
    for (const DeclaredAxis& axis : *port.axes) {
      if (is_named(axis) && seen.insert(axis.name).second) names.push_back(axis.name);
    }
  }
  return names;
}

void check_axis_sizes(std::span<const AxisSize> sizes, std::span<const std::string> known) {
  for (const auto& [name, size] : sizes) {
    if (std::ranges::find(known, name) == known.end()) {
      fail("no input has a dynamic axis named '{}'. {}", name, name_advice(name, known));
    }
    const int64_t first = std::ranges::find(sizes, name, &AxisSize::first)->second;
    if (first != size) fail("the axis '{}' cannot be both {} and {}", name, first, size);
  }
}

std::vector<std::string> fix_input_shapes(Model& model, std::span<const InputShape> shapes) {
  std::vector<std::string> warnings;
  for (const InputShape& shape : shapes) {
    Port& port = find_input(model, shape.input);
    const std::string before = port.axes ? axes_text(*port.axes) : "";
    if (!fix_shape(port, shape)) continue;
    warnings.push_back(
        text("the input '{}' was {} and is now {}; the graph may depend on the old "
             "sizes",
             port.name, before, axes_text(*port.axes)));
    forget_output_sizes(model);
  }
  return warnings;
}

void fix_axes(Model& model, std::span<const AxisSize> sizes) {
  for (Port& port : model.graph().inputs()) {
    if (!port.axes) continue;
    for (DeclaredAxis& axis : *port.axes) {
      const auto found = std::ranges::find(sizes, axis.name, &AxisSize::first);
      if (is_named(axis) && found != sizes.end()) axis = {.size = found->second};
    }
  }
}

}  // namespace onnx_opt
