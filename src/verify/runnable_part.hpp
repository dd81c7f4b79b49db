#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rewrite/journal.hpp"
#include "verify/region.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {

/// Cuts a model that cannot run whole, and any rewriting of it, into the regions between the nodes
/// that cannot run. What goes into such a node becomes an output. What comes out of it becomes an
/// input if its shape is known, and otherwise gets a StandIn.
class RunnablePart {
 public:
  explicit RunnablePart(const Model& original);

  /// Gives up the node that makes the result of this name, and all that follows from it.
  void give_up(const std::string& result, const std::string& reason);
  /// Gives up all that follows from a node that cannot run.
  void give_up_stand_ins();

  /// The regions of `model` as one model. It has those outputs of the original's that it can.
  Model cut(const Model& model) const;
  bool is_empty() const { return outputs_.empty(); }
  bool adds_inputs() const { return !new_inputs_.empty(); }

  /// What the regions leave out, as phrases. Sets how many rewrites they do cover.
  std::vector<std::string> left_out(const Journal& journal, size_t& rewrites_covered) const;

 private:
  using ValueSet = std::unordered_set<const Value*>;

  void plan();
  /// Fills in what stands for which value, and returns the values for which nothing does.
  ValueSet bridge_gaps(const Model& model, Region& region) const;
  bool bridge(const Node& node, const Value& result, const ValueSet& lost, Region& region) const;

  Model original_;
  bool uses_stand_ins_ = true;
  std::vector<std::string> reasons_;
  std::unordered_set<std::string> lost_names_;
  /// By the name of the result that each stands for.
  std::unordered_map<std::string, size_t> new_input_index_;
  std::unordered_map<std::string, StandIn> stand_ins_;
  std::vector<Port> new_inputs_;
  std::vector<std::string> outputs_;
};

/// Makes `part` smaller until it runs, and leaves it in `regions`. `failure` is that of the whole
/// of `original`. There is no trial if nothing runs.
Trials run_regions(const Model& original, const Trials& failure, RunnablePart& part, Model& regions,
                   const VerifyOptions& options);

}  // namespace onnx_opt
