#pragma once

// What the decoders in this folder read from. Each family has `read_x(operands)`, which throws an
// Error that names the fault, for kernels, and `x_of(node)`, which is absent instead, for the rest.

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "ir/graph.hpp"

namespace onnx_opt::ops {

/// A node's inputs, as far as they are known.
class Operands {
 public:
  /// An empty Tensor for an omitted input.
  using Tensors = std::function<Tensor(size_t index)>;

  /// Before the run: constants, and what shape analysis has proved.
  explicit Operands(const Node& node) : node_(node) {}
  /// During the run, when everything is known.
  Operands(const Node& node, Tensors tensors) : node_(node), tensors_(std::move(tensors)) {}

  const Node& node() const { return node_; }
  bool has(size_t index) const;
  std::optional<Dims> shape(size_t index) const;
  /// Throws Error if it is unknown.
  int64_t rank(size_t index) const;

  /// The list in `attribute`, or else in input `index`, where later opsets put it. Empty when the
  /// node has neither, and absent when it is unknown.
  std::optional<Dims> sizes(std::string_view attribute, size_t index) const;
  std::optional<Ints> ints(std::string_view attribute, size_t index) const;
  std::optional<std::vector<double>> numbers(std::string_view attribute, size_t index) const;

  /// The enumerator for a string attribute. `names` lists them in order; the first is the default.
  template <class Enum>
  Enum choice(std::string_view attribute, std::initializer_list<std::string_view> names) const {
    return static_cast<Enum>(choice_index(attribute, names));
  }

 private:
  Tensor tensor(size_t index) const;
  size_t choice_index(std::string_view attribute,
                      std::initializer_list<std::string_view> names) const;

  const Node& node_;
  Tensors tensors_;
};

/// What `read` makes of the node before the run; absent if it is invalid or too little is known.
template <class Decoded>
std::optional<Decoded> try_reading(Decoded (*read)(const Operands&), const Node& node) {
  try {
    return read(Operands(node));
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Counts a negative axis from the end. Throws Error if it is out of range.
int64_t axis_in(int64_t axis, int64_t rank);
/// The same for a list, which may name no axis twice.
Ints axes_in(Ints axes, int64_t rank);
/// 0, 1, ..., count - 1.
Ints first_axes(int64_t count);
Dim ceil_div(const Dim& a, const Dim& b);

}  // namespace onnx_opt::ops
