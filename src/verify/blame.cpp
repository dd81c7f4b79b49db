#include "verify/blame.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "verify/model_run.hpp"

namespace onnx_opt {

StepCheck Blame::retrace(const Trial& trial, Suspicion suspicion) {
  const Stretch whole{checker_.expected(), last_, 0, rewrites_};
  return rewrites_ == 0 ? check(whole, trial, suspicion) : check_halves(whole, trial, suspicion);
}

StepCheck Blame::check(const Stretch& stretch, const Trial& trial, Suspicion suspicion) {
  const bool is_single = stretch.first == stretch.last;
  StepCheck steps = checker_.compare_steps(stretch.before, stretch.after, trial, suspicion,
                                           /*measures_noise=*/is_single);
  if (!steps.fault) return steps;
  if (!is_single) return check_halves(stretch, trial, suspicion);
  culprit_ = stretch.last;
  return steps;
}

StepCheck Blame::check_halves(const Stretch& stretch, const Trial& trial, Suspicion suspicion) {
  const auto& [before, after, first, last] = stretch;
  report_progress(checker_.options(), text("retracing rewrites {} to {}", first, last));
  const size_t middle = first + (last - first) / 2;
  const Model between = replay_(middle);
  StepCheck earlier = check({before, between, first, middle}, trial, suspicion);
  if (earlier.fault) return earlier;
  StepCheck later = check({between, after, middle + 1, last}, trial, suspicion);
  later.largest_relative_error =
      std::max(later.largest_relative_error, earlier.largest_relative_error);
  return later;
}

size_t Blame::culprit(const Trial& trial) const {
  if (culprit_) return *culprit_;
  size_t low = 0;
  size_t high = rewrites_;
  while (low < high) {
    report_progress(checker_.options(),
                    text("looking for a faulty rewrite among {}", high - low + 1));
    const size_t middle = low + (high - low) / 2;
    const TrialResult result = checker_.compare(replay_(middle), trial);
    if (result.problem.empty() || may_be_amplified_rounding(result, checker_.options())) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return high;
}

}  // namespace onnx_opt
