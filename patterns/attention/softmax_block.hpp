#pragma once

// The part of attention between its two products: what happens to the scores on their way to the
// Softmax, and where the probabilities go.

#include <optional>
#include <vector>

#include "patterns/analysis/product.hpp"

namespace onnx_opt::attention {

struct ScoreStep {
  enum class Kind {
    /// scores * number
    Scale,
    /// scores + number * operand, where number is 1 or -1
    Add,
    /// scores * operand
    Multiply,
    /// operand == keep_when ? scores : number
    Select,
    /// max(scores, number)
    Floor,
    /// tanh(scores)
    Tanh,
  };
  Kind kind;
  const Value* operand = nullptr;
  double number = 1;
  bool keep_when = true;
  /// The scores after this step; `operand` broadcasts to their shape.
  const Value* result = nullptr;
  /// Whether the keys are on the last axis but one here.
  bool swapped = false;
};

struct SoftmaxBlock {
  Product scores;
  /// Whether `scores` is keys times queries.
  bool scores_swapped = false;
  /// In running order.
  std::vector<ScoreStep> steps;
  /// The results from that of `scores` to the Softmax's input.
  std::vector<const Value*> path;
  /// One of them that a mask may have given a larger batch or more keys, if there is one.
  const Value* widened = nullptr;
  Product context;
  /// Whether the probabilities are the right operand of `context`, whose result is then transposed.
  bool context_swapped = false;
};

/// Declines because a mask may have made `scores` larger than the product's result.
Outcome widened(const Value& scores);
/// Which input axes to name alike, if two of different names are broadcast in these values' shapes.
std::string naming_advice(std::initializer_list<const Value*> values);

/// Absent unless `softmax` stands between two products. Throws Declined if more is done there than
/// these steps can say.
std::optional<SoftmaxBlock> find_softmax_block(const Node& softmax);

}  // namespace onnx_opt::attention
