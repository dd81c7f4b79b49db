#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "verify/verification.hpp"

namespace onnx_opt {

struct RecordedResult {
  const Value* value = nullptr;
  /// Empty if it was not kept, or could not be computed.
  Tensor tensor;
  /// The relative error that rounding alone can cause between here and the next few results.
  double rounding = 0;
};

/// The inputs and results of one run of a main graph. All but a few MB of them are on disk.
struct Recording {
  /// In running order.
  std::vector<RecordedResult> results;
  std::unordered_map<const Value*, size_t> index;
  /// What the outputs that are no tensors hold; see RunOutputs.
  NamedTensors output_parts;
  /// If not empty, why the run stopped. Where the runner can tell which result is missing, that is
  /// the last one.
  std::string problem;

  std::optional<size_t> find(const Value* value) const;
  /// The results that a node reads, also by way of values that are not recorded, such as sequences.
  std::vector<size_t> sources_of(const Node& node) const;
};

/// Keeps the results that `keep` accepts, or all if it is empty.
Recording record_run(const Model& model, const NamedTensors& feeds, const VerifyOptions& options,
                     const std::function<bool(const Value&)>& keep = {});

/// Makes a value of the main graph an output, so that a runtime shows it, and returns its name.
std::string add_probe(Value& value);

std::unordered_map<std::string_view, const Tensor*> tensors_by_name(const NamedTensors& tensors);
/// Of the main graph's nodes, in running order.
std::vector<const Value*> results_of(const Model& model);
/// Dequantized and transposed weights are large, and no rounding error reaches them.
bool is_computed_weight(const Value& value);

/// The inputs and node results of the main graph.
std::unordered_map<std::string_view, const Value*> values_by_name(const Model& model);

/// What a node reads, its subgraphs' captures included.
std::vector<const Value*> operands_of(const Node& node);

/// If a Softmax reads `value`: the largest magnitude that the maximum of one of its rows has,
/// leaving out rows so large that they have absorbed their scores. Softmax subtracts that maximum
/// and leaves its rounding error behind. Otherwise 0.
double softmax_offset(const Value& value, const Tensor& tensor);

}  // namespace onnx_opt
