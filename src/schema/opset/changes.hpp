#pragma once

// What changed in the meaning of operators between opsets, as far as their schemas do not say.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// A node on its way to another opset, before it joins the converted graph.
struct DraftNode {
  /// In the model that is being converted, with what shape analysis has proved of its values.
  const Node& original;
  /// The converted graph, which holds `inputs`.
  Graph& graph;
  std::string op;
  std::vector<Value*> inputs;
  Attributes attributes;
  /// If set, makes the original's first result from this node's.
  std::function<Value*(Value*)> finish;

  int64_t target() const { return graph.scope().opset(); }
  Value* input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  void set_input(size_t index, Value* value);
  void set_attribute(std::string name, Attribute::Content content);
  void erase_attribute(std::string_view name);
  template <class T>
  const T* attribute(std::string_view name) const {
    for (const Attribute& entry : attributes) {
      if (entry.name == name) return std::get_if<T>(&entry.content);
    }
    return nullptr;
  }

  Value* constant(std::string_view role, Tensor tensor) const;
  /// Adds a helper node, spelled as at the target opset, and returns its result.
  Value* emit(std::string_view helper_op, std::vector<Value*> helper_inputs,
              Attributes helper_attributes = {}) const;
  /// Throws the Error which says that the node cannot be converted.
  [[noreturn]] void refuse(std::string_view reason) const;
};

/// The element type that TensorProto calls `name`, such as "FLOAT".
std::optional<DType> dtype_spelled(const std::string& name);

/// Applies every change between the original's opset and the target, in order.
void apply_opset_changes(DraftNode& draft);

}  // namespace onnx_opt
