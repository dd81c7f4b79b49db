#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "diff/content.hpp"
#include "verify/recording.hpp"

namespace onnx_opt {

/// Which results of two runs stand for the same thing. Results are known by their indices.
struct Alignment {
  struct Pair {
    size_t a = 0;
    size_t b = 0;
    Arrangement arrangement = Arrangement::Same;
    Comparison comparison;

    bool agrees() const { return comparison.agreement != Agreement::Different; }
  };
  struct Side {
    const Recording* recording = nullptr;
    std::vector<ContentSummary> summaries;
    /// For each result, the index of its pair.
    std::vector<std::optional<size_t>> pair_of;
  };

  Side a;
  Side b;
  std::vector<Pair> pairs;

  /// Null if the result is on this side only.
  const Pair* pair_of(const Side& side, size_t result) const {
    return side.pair_of[result] ? &pairs[*side.pair_of[result]] : nullptr;
  }
};

struct AlignmentOptions {
  /// The inputs and outputs, which are paired whatever they hold.
  std::vector<std::pair<const Value*, const Value*>> ports;
  /// Whether results that differ are looked for, to find where the models part ways.
  bool outputs_differ = false;
  DType precision = DType::Undefined;
  /// Whether equal names are known to mean equal content, as they do after rewriting.
  bool trusts_names = false;
};

/// Pairs results by name where the models name them alike, and otherwise by content and order.
Alignment align(const Recording& a, const Recording& b, const AlignmentOptions& options,
                const VerifyOptions& verify_options);

/// The results of `a` in order, with those that only `b` has before the next that it shares.
std::vector<DiffLine> side_by_side(const Alignment& alignment);

}  // namespace onnx_opt
