#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "profile/timing.hpp"
#include "report/views.hpp"

namespace onnx_opt {

/// The time in some nodes: the sum of each node's fastest run.
struct NodeTime {
  int64_t nodes = 0;
  double seconds = 0;
};

struct OperatorTime {
  /// As Node::full_op().
  std::string op;
  NodeTime time;
};

struct ModelTiming {
  std::string name;
  RunTimes runs;
  int64_t weight_bytes = 0;
  /// See LoadedModel::peak_bytes().
  int64_t peak_bytes = 0;
  /// Slowest first.
  std::vector<OperatorTime> operators;
};

/// All fusions of one kind, against the nodes that they replaced.
struct FusionTime {
  std::string kind;
  int64_t count = 0;
  NodeTime before;
  NodeTime after;
};

struct BenchResult {
  /// See sizes_text().
  std::string sizes;
  /// Absent for the built-in executor, which has an instruction set instead.
  std::optional<RuntimeIdentity> runtime;
  std::string instruction_set;
  int threads = 0;
  /// One or two.
  std::vector<ModelTiming> models;
  /// Only when the second model is the first one optimized, and only in the executor.
  std::vector<FusionTime> fusions;
};

std::string render_report(const BenchResult& result, ReportFormat format);
std::string bench_text(const BenchResult& result, const TextStyle& style);

}  // namespace onnx_opt
