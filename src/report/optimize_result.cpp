#include "report/optimize_result.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {
namespace {

constexpr size_t kMaxRollBackWarnings = 5;

std::string roll_back_warning(const RolledBack& rolled_back) {
  const AppliedRewrite& rewrite = rolled_back.rewrite;
  std::string warning =
      text("rolled back {} at '{}': {}", rewrite.kind, rewrite.node, rolled_back.problem);
  if (!rolled_back.reproducer_path.empty()) {
    warning += "; a reproducer is in " + rolled_back.reproducer_path;
  } else if (rolled_back.reproducer) {
    warning += "; --reproducer FOLDER saves a small model that shows the fault";
  }
  return warning;
}

}  // namespace

int64_t ModelSummary::nodes() const {
  int64_t total = 0;
  for (const auto& [op, count] : operators) total += count;
  return total;
}

AttentionCount count_attention(const Journal& journal) {
  return {std::ranges::count(journal.applied, "attention", &AppliedRewrite::rule),
          std::ranges::count(journal.missed, "attention", &MissedRewrite::rule)};
}

bool leaves_attention_to_engine(const Journal& journal) {
  return count_attention(journal).fused == 0 &&
         std::ranges::any_of(journal.missed, [](const MissedRewrite& miss) {
           return miss.rule == "attention" && miss.code == "needs-opset-23";
         });
}

std::vector<std::string> all_warnings(const OptimizeResult& result) {
  std::vector<std::string> warnings;
  const size_t listed = std::min(result.rolled_back.size(), kMaxRollBackWarnings);
  for (size_t index = 0; index < listed; ++index) {
    warnings.push_back(roll_back_warning(result.rolled_back[index]));
  }
  if (const int64_t rest = std::ssize(result.rolled_back) - listed; rest > 0) {
    warnings.push_back(
        text("rolled back {}, listed in a JSON report", counted(rest, "more rewrite")));
  }
  const Verification& verification = result.verification;
  if (verification.status == VerificationStatus::Partial) {
    warnings.push_back("verification is partial: " + verification.reason);
  }
  warnings.insert(warnings.end(), result.warnings.begin(), result.warnings.end());
  return warnings;
}

}  // namespace onnx_opt
