#pragma once

#include <functional>
#include <optional>

#include "verify/checker.hpp"

namespace onnx_opt {

/// The model after this many rewrites.
using Replay = std::function<Model(size_t rewrites)>;

/// Finds the rewrite at fault. Rewrites are known by their numbers, and 0 is whatever was done to
/// the model before the first.
class Blame {
 public:
  /// All must outlive this. `last` is the model after all of the `rewrites`.
  Blame(const Checker& checker, const Replay& replay, const Model& last, size_t rewrites)
      : checker_(checker), replay_(replay), last_(last), rewrites_(rewrites) {}

  /// An Appeal. Rewrites merge steps, and a long step can amplify rounding as a whole model does.
  /// So the way from the original to the last model is halved until the steps agree from each model
  /// to the next, or a single rewrite is left whose steps do not.
  StepCheck retrace(const Trial& trial, Suspicion suspicion);

  /// The rewrite that retrace() stopped at, or else the first with which `trial` fails outright.
  size_t culprit(const Trial& trial) const;

 private:
  /// `before` lacks rewrite `first`, and `after` has those up to `last`.
  struct Stretch {
    const Model& before;
    const Model& after;
    size_t first;
    size_t last;
  };
  StepCheck check(const Stretch& stretch, const Trial& trial, Suspicion suspicion);
  StepCheck check_halves(const Stretch& stretch, const Trial& trial, Suspicion suspicion);

  const Checker& checker_;
  const Replay& replay_;
  const Model& last_;
  size_t rewrites_;
  std::optional<size_t> culprit_;
};

}  // namespace onnx_opt
