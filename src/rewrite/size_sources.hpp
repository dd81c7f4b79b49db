#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

class ShapeAnalysis;

/// Finds the tensors from whose shapes a node can read its sizes.
class SizeSources {
 public:
  /// Consecutive axes of a tensor.
  struct Axes {
    const Value* tensor = nullptr;
    int64_t begin = 0;
    int64_t end = 0;

    bool is_whole() const { return begin == 0 && end == tensor->rank(); }
    friend auto operator<=>(const Axes&, const Axes&) = default;
  };

  /// Each includes the ones before it.
  enum class Reach {
    /// The model's inputs.
    Inputs,
    /// Tensors that the root is computed from, where one more reader does no harm.
    Harmless,
    /// All tensors that the root is computed from.
    Any,
  };

  SizeSources(const Node& root, const ShapeAnalysis& shapes);

  /// The first tensor in running order that has `sizes` as consecutive axes, or as all its axes.
  std::optional<Axes> find(std::span<const Dim> sizes, Reach reach, bool whole = false);
  /// Whether reading the shape of `tensor` keeps nothing alive and stands in no fusion's way.
  bool is_harmless(const Value& tensor);

 private:
  const std::vector<const Value*>& ancestors();
  /// The only tensor from which `size` may be read, or null if any will do.
  const Value* authority_on(const Dim& size) const;

  const Node& root_;
  const ShapeAnalysis& shapes_;
  std::vector<const Value*> inputs_;
  std::optional<std::vector<const Value*>> ancestors_;
  std::unordered_map<const Value*, bool> harmless_;
};

}  // namespace onnx_opt
