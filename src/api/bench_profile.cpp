#include "api/bench_profile.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "verify/recording.hpp"
#include "verify/region.hpp"

namespace onnx_opt {
namespace {

/// The nodes of one model, each of which can be charged once.
class Ledger {
 public:
  explicit Ledger(const Profile& profile)
      : profile_(&profile), values_(values_by_name(*profile.model)) {}

  bool has(std::string_view name) const { return values_.contains(name); }
  bool is_charged(std::string_view name) const { return charged_.contains(producer_of(name)); }
  const Node* producer_of(std::string_view name) const { return values_.at(name)->producer(); }

  void charge(std::string_view name, const Ledger& other, NodeTime& total) {
    const auto stops = [&](const Value& value) {
      return other.has(value.name) || charged_.contains(value.producer());
    };
    for (const Node* node : cone_of({values_.at(name)}, stops).nodes) {
      if (!charged_.insert(node).second) continue;
      ++total.nodes;
      total.seconds += profile_->seconds.at(node);
    }
  }

 private:
  const Profile* profile_;
  std::unordered_map<std::string_view, const Value*> values_;
  std::unordered_set<const Node*> charged_;
};

/// Returns whether any of the rewrite's results was left to be charged.
bool charge(const AppliedRewrite& rewrite, Ledger& before, Ledger& after, FusionTime& total) {
  bool found = false;
  for (const std::string& name : rewrite.results) {
    if (!before.has(name) || !after.has(name)) continue;
    if (!after.producer_of(name) || after.is_charged(name)) continue;
    found = true;
    // A fused node may have further results, such as a cache, that took nodes of their own.
    for (const Value* result : after.producer_of(name)->outputs()) {
      if (result && before.has(result->name)) before.charge(result->name, after, total.before);
    }
    after.charge(name, before, total.after);
  }
  return found;
}

}  // namespace

std::vector<OperatorTime> times_by_operator(const Profile& profile) {
  std::unordered_map<const Node*, double> own = profile.seconds;
  for (const auto& [node, seconds] : profile.seconds) {
    if (const Node* owner = node->graph().owner()) own[owner] -= seconds;
  }
  std::vector<KernelTime> kernels;
  kernels.reserve(own.size());
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): they are summed by name
  for (const auto& [node, seconds] : own)
    kernels.push_back({.op = node->full_op(), .seconds = std::max(seconds, 0.0)});
  return times_by_operator(kernels);
}

std::vector<OperatorTime> times_by_operator(std::span<const KernelTime> kernels) {
  std::map<std::string, NodeTime> totals;
  for (const KernelTime& kernel : kernels) {
    NodeTime& total = totals[kernel.op];
    ++total.nodes;
    total.seconds += kernel.seconds;
  }
  std::vector<OperatorTime> times;
  times.reserve(totals.size());
  for (const auto& [op, time] : totals) times.push_back({op, time});
  std::ranges::stable_sort(times, std::greater(),
                           [](const OperatorTime& entry) { return entry.time.seconds; });
  return times;
}

std::vector<FusionTime> times_by_fusion(const Profile& before, const Profile& after,
                                        const Journal& journal) {
  Ledger original(before);
  Ledger optimized(after);
  std::vector<FusionTime> times;
  for (size_t index = journal.applied.size(); index-- > 0;) {
    const AppliedRewrite& rewrite = journal.applied[index];
    if (!rewrite.is_fusion) continue;
    const auto known = std::ranges::find(times, rewrite.kind, &FusionTime::kind);
    FusionTime& total =
        known != times.end() ? *known : times.emplace_back(FusionTime{rewrite.kind});
    if (charge(rewrite, original, optimized, total)) ++total.count;
  }
  std::erase_if(times, [](const FusionTime& time) { return time.count == 0; });
  std::ranges::stable_sort(times, std::greater(),
                           [](const FusionTime& time) { return time.before.seconds; });
  return times;
}

}  // namespace onnx_opt
