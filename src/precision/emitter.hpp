#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// Adds nodes and constants to a tidy graph, named after one stem.
class Emitter {
 public:
  /// Just ahead of `reader`.
  Emitter(const Node& reader, std::string stem)
      : Emitter(reader.graph(), std::move(stem), reader.order() - kRoom) {}
  /// At `order` or as soon after as their inputs allow; by default, last.
  Emitter(Graph& graph, std::string stem, std::optional<int64_t> order = std::nullopt)
      : graph_(graph), stem_(std::move(stem)), order_(order) {}

  int64_t opset() const { return graph_.scope().opset(); }

  Value* node(std::string_view full_op, std::vector<Value*> inputs,
              Attributes attributes = {}) const {
    const std::string name = graph_.scope().fresh_name(stem_);
    return graph_
        .attach(graph_.make_node(full_op, std::move(inputs), {&name, 1}, std::move(attributes)),
                order_)
        ->output();
  }
  Value* cast(Value* x, DType type) const {
    Value* result = node("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
    result->dtype = type;
    result->shape = x->shape;
    return result;
  }
  Value* constant(Tensor tensor) const {
    return graph_.add_constant(graph_.scope().fresh_name(stem_), std::move(tensor));
  }
  Value* scalar(double value, DType type = DType::Float) const {
    return constant(Tensor::scalar(type, value));
  }

 private:
  /// More than the longest chain that is emitted, and less than the gap between two nodes' orders.
  static constexpr int64_t kRoom = 64;

  Graph& graph_;
  std::string stem_;
  std::optional<int64_t> order_;
};

}  // namespace onnx_opt
