#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"
#include "target/target.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {

enum class Precision { Float16, Int8, Int4 };
/// As --precision spells it.
std::string_view precision_name(Precision precision);
std::vector<std::string> precision_names();
/// Throws Error.
Precision parse_precision(std::string_view name);

struct PrecisionOptions {
  /// Absent to leave the precision as it is.
  std::optional<Precision> type;
  /// Whether the model's inputs and outputs become float16 too.
  bool convert_io = false;
  /// See output_error(). Absent for the default.
  std::optional<double> max_error;
};

/// A node that does not get the lower precision, although it is of the kind that would.
struct KeptNode {
  enum class Reason { Range, Budget, Sensitive, Unsupported, Quantized, Unreached };

  std::string op;
  std::string name;
  Reason reason;
};
/// "range", "budget", "sensitive", "unsupported", "quantized" or "unreached".
std::string_view reason_name(KeptNode::Reason reason);

/// A node with a weight, and the output_error() of its result.
struct LayerError {
  std::string op;
  std::string name;
  double error = 0;
};

struct PrecisionResult {
  Precision type = Precision::Float16;
  /// On feeds that the search did not use; infinite if a result was not finite or did not fit.
  double error = 0;
  double max_error = 0;
  /// How many feeds that is, and whether they are the user's.
  int64_t feeds = 0;
  bool from_samples = false;
  /// False if there was only one sample, which calibration needed.
  bool is_held_out = true;
  /// The share of rows whose top class or token stays, for a model that scores such things.
  std::optional<double> top_agreement;
  int64_t converted_nodes = 0;
  std::vector<KeptNode> kept;
  /// Converted nodes in branches that none of the measured feeds takes.
  int64_t unmeasured_nodes = 0;
  /// Those that are empty or NaN on all of the feeds.
  std::vector<std::string> unmeasured_outputs;
  /// On the first of those feeds, in running order.
  std::vector<LayerError> layers;

  bool keeps_budget() const { return error <= max_error; }
};

struct LoweredModel {
  Model model;
  PrecisionResult result;
};

/// The opset that the operators for this precision need.
int64_t least_opset(Precision type, const Target& target);

/// Puts a tensor where it takes no memory, and returns an equal one.
using StoreConstant = std::function<Tensor(const Tensor&)>;

/// Converts as much of `model` to `options.type` as its ranges and the budget allow. The user's
/// feeds in `running` are the samples. If no conversion keeps the budget, the result is the best
/// one found. Throws Error if the model cannot be run.
LoweredModel lower_precision(const Model& model, const PrecisionOptions& options,
                             const Target& target, const VerifyOptions& running,
                             const StoreConstant& store);

}  // namespace onnx_opt
