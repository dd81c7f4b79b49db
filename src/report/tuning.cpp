#include "report/tuning.hpp"

#include "base/text.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {

std::string Tuning::flags() const {
  std::vector<std::string> chosen;
  for (const TuningTrial& trial : trials) {
    if (trial.is_chosen) chosen.push_back(trial.flags);
  }
  return join(chosen, " ");
}

std::string choice_text(const Tuning& tuning) {
  const std::string flags = tuning.flags();
  return text("at {}: {}", tuning.sizes,
              tuning.trials.empty() ? "no alternative changes the model"
              : flags.empty()       ? "the defaults stay"
                                    : "repeat with " + flags);
}

std::string trial_text(const TuningTrial& trial) {
  if (!trial.problem.empty()) return text("{}: {}", trial.flags, trial.problem);
  return text("{}: {} against {}, {}", trial.flags, seconds_text(trial.seconds),
              seconds_text(trial.best_seconds),
              trial.is_chosen         ? "chosen"
              : trial.is_within_noise ? "within noise"
                                      : "slower");
}

}  // namespace onnx_opt
