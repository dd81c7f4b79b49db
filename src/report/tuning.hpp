#pragma once

#include <string>
#include <vector>

namespace onnx_opt {

/// One alternative that --tune timed against the best before it.
struct TuningTrial {
  /// As in "--skip rotary".
  std::string flags;
  /// Medians. Both are 0 if it could not be timed.
  double seconds = 0;
  double best_seconds = 0;
  bool is_within_noise = false;
  bool is_chosen = false;
  /// Why it could not be timed.
  std::string problem;
};

struct Tuning {
  /// See sizes_text().
  std::string sizes;
  std::vector<TuningTrial> trials;

  /// What repeats the choice, in place of --tune. Empty if the defaults won.
  std::string flags() const;
};

/// "at batch=1: repeat with --skip rotary"
std::string choice_text(const Tuning& tuning);
/// "--skip rotary: 4.1 ms against 4.4 ms, chosen"
std::string trial_text(const TuningTrial& trial);

}  // namespace onnx_opt
