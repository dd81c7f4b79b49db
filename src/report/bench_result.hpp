#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/views.hpp"

namespace onnx_opt {

/// The time in some nodes of a main graph: the sum of each node's fastest run.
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
  /// Of each timed run, fastest first. Never empty.
  std::vector<double> seconds;
  int64_t weight_bytes = 0;
  /// The most that the results and buffers of one run took at once.
  int64_t working_bytes = 0;
  /// Slowest first.
  std::vector<OperatorTime> operators;

  double minimum() const { return seconds.front(); }
  double median() const { return quantile(0.5); }
  /// The distance between the quartiles, as a share of the median.
  double spread() const { return (quantile(0.75) - quantile(0.25)) / median(); }
  double quantile(double share) const;
  int64_t peak_bytes() const { return weight_bytes + working_bytes; }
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
  std::string instruction_set;
  int threads = 0;
  /// One or two.
  std::vector<ModelTiming> models;
  /// Only when the second model is the first one optimized.
  std::vector<FusionTime> fusions;
};

std::string render_report(const BenchResult& result, ReportFormat format);
std::string bench_text(const BenchResult& result, const TextStyle& style);

}  // namespace onnx_opt
