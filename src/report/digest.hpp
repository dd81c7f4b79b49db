#pragma once

// What all views say about a result, worked out once. Nothing here is escaped yet.

#include <string>
#include <vector>

#include "report/optimize_result.hpp"

namespace onnx_opt {

enum class Tone { Good, Warn, Bad };

struct Verdict {
  Tone tone = Tone::Good;
  std::string headline;
};
Verdict verdict_of(const OptimizeResult& result);
Verdict verdict_of(const DiffResult& result);

/// A labelled line of a summary. One that continues the line before has no label.
struct Fact {
  std::string label;
  std::string content;
};
std::vector<Fact> facts_of(const OptimizeResult& result);
std::vector<Fact> facts_of(const DiffResult& result);

struct OperatorChange {
  std::string op;
  int64_t before = 0;
  int64_t after = 0;
};
/// Every operator, those whose count changed most first.
std::vector<OperatorChange> operator_changes(const OptimizeResult& result);

/// Fusions that one condition stopped, as it does in every layer of a model.
struct NearMiss {
  const MissedRewrite* first = nullptr;
  std::vector<std::string> nodes;

  /// "Softmax 'a', 'b' and 10 more"
  std::string places() const;
};
/// Attention comes first. The journal must outlive them.
std::vector<NearMiss> near_misses(const Journal& journal);

/// Lines `first` to before `end` of a diff, which a view shows or folds together.
struct LineRun {
  size_t first = 0;
  size_t end = 0;
  bool is_folded = false;
};
/// Keeps the outputs, the first divergence, and a few lines at either end of each long run of lines
/// that agree or that follow the divergence.
std::vector<LineRun> fold_lines(const DiffResult& result);
/// "100 same (=), 20 close (~)"
std::string tally_text(std::span<const DiffLine> lines);

/// Replaces each " -> " by an arrow, for views that need not keep to ASCII.
std::string with_arrows(std::string content);
/// "Gelu" for "com.microsoft.Gelu"
std::string without_domain(const std::string& op);
/// "float32[2,5,64]"
std::string type_text(const ResultSummary& result);
/// The error, and how the two sides are arranged.
std::string remark_on(const DiffLine& line);

}  // namespace onnx_opt
