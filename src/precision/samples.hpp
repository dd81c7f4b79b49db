#pragma once

#include <vector>

#include "precision/precision.hpp"
#include "precision/ranges.hpp"

namespace onnx_opt {

/// Feeds, and what the float32 model makes of them.
struct Sample {
  NamedTensors feeds;
  NamedTensors outputs;
};

/// Runs the float32 model in the executor, and notes the range of every value on the way.
class Sampler {
 public:
  /// Both must outlive this.
  Sampler(const Model& model, const VerifyOptions& running) : model_(model), running_(running) {}

  /// The user's feeds from `first` up to `end`.
  std::vector<Sample> given(size_t first, size_t end);
  /// Two different sets, with and without padding. Each call gives new ones. Throws Error if the
  /// model runs on none.
  std::vector<Sample> generated();
  /// Looks for feeds that take the branches which no sample has, for the sake of their ranges.
  void explore_branches();

  const Ranges& ranges() const { return ranges_; }

 private:
  Sample take(NamedTensors feeds, Ranges& ranges) const;

  const Model& model_;
  const VerifyOptions& running_;
  Ranges ranges_;
  int variant_ = 0;
};

}  // namespace onnx_opt
