#pragma once

#include <optional>
#include <unordered_map>

#include "rewrite/patch.hpp"

namespace onnx_opt {

/// Keeps rewrites that regroup arithmetic away from ties. 30 * 0.1 is 3, but 10 * 0.1 + 20 * 0.1
/// may be just below, and a Floor makes a whole step of that.
///
/// Any input may hold whole numbers, so ties are plausible until values have been mixed by trained
/// weights or normalized. After that they are as rare as between two runtimes.
class Ties {
 public:
  explicit Ties(const Graph& graph) : graph_(&graph) {}

  std::optional<Outcome> objection(const PatchContent& patch, bool is_fusion);
  /// Keeps what is known true of the graph once `patch` is committed.
  void follow(const PatchContent& patch);
  /// Must be called when the graph frees values.
  void forget() { reach_.reset(); }

  /// What a value's last bit can decide, in rising order of harm.
  enum class Reach {
    Nothing,
    /// Which of several nearly equal elements is picked, as by ArgMax.
    Choice,
    /// A whole step, as at Floor, a comparison or QuantizeLinear.
    Step,
  };

 private:
  Reach reach_of(const Value* value);
  void mark_inputs(const Node& node);
  void mark(const Value* start, Reach reach);

  const Graph* graph_;
  /// Computed on first use.
  std::optional<std::unordered_map<const Value*, Reach>> reach_;
};

}  // namespace onnx_opt
