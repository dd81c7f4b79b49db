#include "report/digest.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "report/fusion_counts.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {
namespace {

constexpr size_t kMaxListed = 8;
constexpr size_t kMaxListedSizes = 5;
constexpr size_t kContextLines = 3;
constexpr size_t kShortestFold = 4;
constexpr size_t kMaxShownOutputs = 16;

void add_list(std::vector<Fact>& facts, const std::string& label,
              const std::vector<std::string>& items) {
  for (size_t index = 0; index < std::min(items.size(), kMaxListed); ++index) {
    facts.push_back({index == 0 ? label : "", items[index]});
  }
  if (items.size() > kMaxListed)
    facts.push_back({"", text("and {} more", items.size() - kMaxListed)});
}

bool only_steps_agree(const Verification& verification) {
  return std::ranges::any_of(verification.trials, &TrialResult::amplifies_rounding);
}

/// ", but only at seq=7", if there are axes that are dynamic in name only.
std::string pinned_text(const Verification& verification, std::string_view conjunction) {
  constexpr size_t kMaxNamed = 3;
  std::vector<std::string> sizes;
  for (const PinnedAxis& pinned : verification.pinned_axes) {
    sizes.push_back(sizes.size() < kMaxNamed ? text("{}={}", pinned.axis, pinned.size) : "...");
    if (sizes.size() > kMaxNamed) break;
  }
  return sizes.empty() ? "" : text(", {} only at {}", conjunction, join(sizes, ", "));
}

/// For a check that passed.
Verdict passed_verdict(const Verification& verification, std::string_view if_outputs_agree,
                       std::string_view if_only_steps_do) {
  if (only_steps_agree(verification)) {
    const double moved = verification.max_relative_error;
    const std::string extent = moved < 10 ? text("by {:.3g}% of their scale", 100 * moved)
                                          : "by far more than their scale";
    return {Tone::Warn, text("{}, but the outputs moved {}{}", if_only_steps_do, extent,
                             pinned_text(verification, "and it runs"))};
  }
  return {verification.pinned_axes.empty() ? Tone::Good : Tone::Warn,
          std::string(if_outputs_agree) + pinned_text(verification, "but")};
}

std::string largest_error_text(const Verification& verification) {
  if (only_steps_agree(verification)) {
    const auto worst = std::ranges::max_element(verification.trials, {}, &TrialResult::step_error);
    return text("step by step: no step is off by more than {} of its scale, the outputs by {}",
                error_text(worst->step_error), error_text(verification.max_relative_error));
  }
  if (verification.max_relative_error == 0) return "identical outputs";
  return text("largest error {} ({} of the output's scale)", error_text(verification.max_error),
              error_text(verification.max_relative_error));
}

void add_trials(std::vector<Fact>& facts, const Verification& verification) {
  std::vector<std::pair<std::string, int64_t>> groups;
  for (const TrialResult& trial : verification.trials) {
    const std::string sizes = trial.sizes + (trial.from_user ? " (given)" : "");
    if (groups.empty() || groups.back().first != sizes) groups.emplace_back(sizes, 0);
    ++groups.back().second;
  }
  std::vector<std::string> items;
  for (const auto& [sizes, count] : groups) {
    items.push_back(count == 1 ? sizes : text("{}, {} sets of values", sizes, count));
  }
  if (items.size() > kMaxListedSizes) {
    const size_t rest = items.size() - kMaxListedSizes + 1;
    items.resize(kMaxListedSizes);
    items.back() = text("and {} more", rest);
  }
  add_list(facts, "Inputs", items);
  std::vector<std::string> pinned;
  for (const PinnedAxis& axis : verification.pinned_axes) {
    pinned.push_back(
        text("{} is declared dynamic, but runs only at {}: {}", axis.axis, axis.size, axis.reason));
  }
  add_list(facts, "Pinned", pinned);
  add_list(facts, "Unchecked", verification.unchecked);
}

std::string verification_text(const Verification& verification) {
  std::string status(status_name(verification.status));
  if (verification.runtime) status += " in " + runtime_text(*verification.runtime);
  if (verification.status == VerificationStatus::Passed) {
    return text("{}, {}", status, largest_error_text(verification));
  }
  if (verification.status == VerificationStatus::Partial) {
    const auto rewrites = static_cast<int64_t>(verification.regions_checked);
    return text("{}, {} in what could be checked{}", status, largest_error_text(verification),
                rewrites > 0 ? text(" ({})", counted(rewrites, "rewrite")) : "");
  }
  return verification.reason.empty() ? status : text("{}: {}", status, verification.reason);
}

void add_sizes(std::vector<Fact>& facts, const ModelSummary& before, const ModelSummary& after) {
  const int64_t change = after.nodes() - before.nodes();
  const double percent = 100.0 * change / std::max<int64_t>(before.nodes(), 1);
  facts.push_back(
      {"Nodes", text("{} -> {}{}", count_text(before.nodes()), count_text(after.nodes()),
                     change == 0 ? "" : text(" ({:+.0f}%)", percent))});
  if (before.bytes > 0 && after.bytes > 0) {
    facts.push_back({"Size", text("{} -> {}", bytes_text(before.bytes), bytes_text(after.bytes))});
  }
  if (before.opset != after.opset) {
    facts.push_back({"Opset", text("{} -> {}", before.opset, after.opset)});
  }
}

std::string kinds_text(const FusionCounts::ByKind& counts) {
  std::vector<std::string> parts;
  for (const auto& [kind, count] : counts) parts.push_back(text("{} {}", count_text(count), kind));
  return parts.empty() ? "nothing" : join(parts, ", ");
}

void add_fusions(std::vector<Fact>& facts, const Journal& journal) {
  const FusionCounts counts = count_fusions(journal);
  facts.push_back({"Fused", kinds_text(counts.fused)});
  if (!counts.respelled.empty()) {
    facts.push_back(
        {"Respelled", kinds_text(counts.respelled) + ", for ONNX Runtime to fuse on loading"});
  }
  const auto [fused, unfused] = count_attention(journal);
  if (fused + unfused == 0) return;
  if (leaves_attention_to_engine(journal)) {
    facts.push_back({"Attention", counted(unfused, "block") + " left for the engine to fuse"});
    return;
  }
  facts.push_back({"Attention", text("{} of {} fused{}", fused, counted(fused + unfused, "block"),
                                     unfused > 0 ? text(", {} left", unfused) : "")});
}

void add_tuning(std::vector<Fact>& facts, const Tuning& tuning) {
  facts.push_back({"Tuned", choice_text(tuning)});
  for (const TuningTrial& trial : tuning.trials) facts.push_back({"", trial_text(trial)});
}

std::string release_fact(const NeededRelease& needed) {
  return text("ONNX Runtime {} and later{}", release_text(needed.release),
              needed.cause.empty() ? "" : ", because of " + needed.cause);
}

std::string side_text(const std::optional<ResultSummary>& side) {
  return side ? text("{} '{}'", side->op, side->name) : "";
}

std::string divergence_text(const DiffLine& line) {
  const std::string a = side_text(line.a);
  const std::string b = side_text(line.b);
  if (!line.a || !line.b) return a + b;
  const std::string place = a == b ? a : text("{} against {}", a, b);
  if (line.mark == DiffMark::Different) return text("{}, which {}", place, line.comparison.problem);
  return text("{}, whose error of {} grows", place, error_text(line.comparison.relative_error));
}

/// Which lines stay in view.
std::vector<bool> shown_lines(const DiffResult& result) {
  const size_t count = result.lines.size();
  std::vector<bool> shown(count);
  const auto show_around = [&](size_t middle, size_t reach) {
    for (size_t i = middle - std::min(middle, reach); i <= middle + reach && i < count; ++i) {
      shown[i] = true;
    }
  };
  const size_t divergence = result.first_divergence.value_or(count);
  size_t outputs = 0;
  for (size_t index = 0; index < count; ++index) {
    const DiffLine& line = result.lines[index];
    const bool agrees = line.mark == DiffMark::Same || line.mark == DiffMark::Close;
    if (!agrees && index < divergence) show_around(index, kContextLines);
    if (line.a && line.a->is_output && ++outputs <= kMaxShownOutputs) show_around(index, 0);
  }
  show_around(0, kContextLines - 1);
  if (count > 0) show_around(count - 1, kContextLines - 1);
  if (divergence < count) show_around(divergence, 2 * kContextLines);
  return shown;
}

std::string_view why_kept(KeptNode::Reason reason) {
  constexpr std::array kPhrases{"out of float16's range",
                                "restored to float32 to keep the budget",
                                "given more bits to keep the budget",
                                "with no float16 form",
                                "quantized already",
                                "in branches that no input reached"};
  return kPhrases.at(static_cast<size_t>(reason));
}

void add_precision(std::vector<Fact>& facts, const PrecisionResult& precision) {
  facts.push_back({"Precision", text("{} in {}", counted(precision.converted_nodes, "node"),
                                     precision_name(precision.type))});
  facts.push_back(
      {"", text("error {:.2g} of at most {:.3g}, on {}{}", precision.error, precision.max_error,
                counted(precision.feeds, precision.from_samples ? "sample" : "generated input"),
                precision.is_held_out ? " that the search did not use"
                                      : ", which calibration used too")});
  if (precision.top_agreement) {
    facts.push_back({"", text("the top class or token is the same in {:.4g}% of rows",
                              100 * *precision.top_agreement)});
  }
  if (precision.unmeasured_nodes > 0) {
    facts.push_back({"", text("the error is not measured for {} in branches that those do not take",
                              counted(precision.unmeasured_nodes, "node"))});
  }
  std::map<KeptNode::Reason, std::vector<const KeptNode*>> by_reason;
  for (const KeptNode& node : precision.kept) by_reason[node.reason].push_back(&node);
  std::vector<std::string> kept;
  for (const auto& [reason, nodes] : by_reason) {
    kept.push_back(text("{} {}, from {} '{}'", counted(std::ssize(nodes), "node"), why_kept(reason),
                        without_domain(nodes[0]->op), nodes[0]->name));
  }
  add_list(facts, "Kept", kept);
}

std::string speed_up_text(const SpeedUp& speed) {
  return text("{:.2f}x{}: {} -> {} in {} at {}, on {}", speed.ratio(),
              speed.is_within_noise() ? ", within noise" : "", seconds_text(speed.before.median()),
              seconds_text(speed.after.median()), runtime_text(speed.runtime), speed.sizes,
              counted(speed.threads, "thread"));
}

}  // namespace

Verdict verdict_of(const OptimizeResult& result) {
  if (!result.error.empty()) return {Tone::Bad, "Not written: " + result.error};
  const int64_t rolled_back = std::ssize(result.rolled_back);
  const std::string without =
      rolled_back > 0 ? text(", with {} rolled back", counted(rolled_back, "rewrite")) : "";
  if (const auto& precision = result.precision) {
    const bool is_reached = precision->converted_nodes > 0;
    if (!is_reached && precision->error == 0)
      return {Tone::Warn, text("Optimized; nothing became {}", precision_name(precision->type))};
    const bool is_sure = precision->from_samples && rolled_back == 0 &&
                         result.verification.status == VerificationStatus::Passed;
    return {
        is_sure ? Tone::Good : Tone::Warn,
        text("Optimized and rounded to {}{}, with an error of {:.2g} on {}{}",
             is_reached ? "" : "more bits than ", precision_name(precision->type), precision->error,
             precision->from_samples ? "your samples" : "generated inputs", without)};
  }
  switch (result.verification.status) {
    case VerificationStatus::Passed: {
      const auto [tone, words] = passed_verdict(result.verification, "Optimized and verified",
                                                "Optimized; each step agrees");
      return {rolled_back > 0 ? Tone::Warn : tone, words + without};
    }
    case VerificationStatus::Partial:
      return {Tone::Warn, "Optimized, but verified only in part" + without};
    case VerificationStatus::Failed:
      return {Tone::Bad, "Verification failed"};
    case VerificationStatus::Skipped:
      break;
  }
  return {Tone::Warn, "Optimized, but not verified"};
}

Verdict verdict_of(const DiffResult& result) {
  if (!result.equivalent) return {Tone::Bad, "The models differ"};
  if (result.verification.status == VerificationStatus::Passed) {
    return passed_verdict(result.verification, "The models agree", "The models agree at each step");
  }
  return {Tone::Warn, "The models agree as far as they could be compared"};
}

std::vector<Fact> facts_of(const OptimizeResult& result) {
  std::vector<Fact> facts;
  // A run that stopped early has no optimized model to describe.
  if (result.after.opset > 0 || !result.after.operators.empty()) {
    add_sizes(facts, result.before, result.after);
    if (const auto& work = result.arithmetic) {
      facts.push_back(
          {"Work", text("{} -> {} multiply-adds at {}", amount_text(work->multiply_adds[0]),
                        amount_text(work->multiply_adds[1]), work->sizes)});
    }
    add_fusions(facts, result.journal);
  }
  if (result.oldest_release) facts.push_back({"Loads in", release_fact(*result.oldest_release)});
  if (result.tuning) add_tuning(facts, *result.tuning);
  facts.push_back({"Check", (result.precision ? "before rounding: " : "") +
                                verification_text(result.verification)});
  add_trials(facts, result.verification);
  if (result.precision) add_precision(facts, *result.precision);
  std::vector<std::string> requirements;
  for (const RequirementResult& requirement : result.requirements) {
    requirements.push_back(requirement.requirement +
                           (requirement.met ? ": met" : ": not met, " + requirement.detail));
  }
  add_list(facts, "Required", requirements);
  add_list(facts, "Assumes", result.journal.assumptions);
  std::vector<std::string> remarks = result.journal.remarks;
  remarks.insert(remarks.end(), result.verification.remarks.begin(),
                 result.verification.remarks.end());
  add_list(facts, "Note", remarks);
  if (result.speed_up) facts.push_back({"Speed-up", speed_up_text(*result.speed_up)});
  return facts;
}

std::vector<Fact> facts_of(const DiffResult& result) {
  const Verification& verification = result.verification;
  std::vector<Fact> facts = {
      {"Outputs", result.equivalent ? largest_error_text(verification) : verification.reason}};
  if (result.first_divergence) {
    facts.push_back({"Diverges", "at " + divergence_text(result.lines[*result.first_divergence])});
  }
  if (verification.runtime) facts.push_back({"Runtime", runtime_text(*verification.runtime)});
  facts.push_back({"Results", tally_text(result.lines)});
  add_trials(facts, verification);
  add_list(facts, "Note", verification.remarks);
  return facts;
}

std::vector<OperatorChange> operator_changes(const OptimizeResult& result) {
  std::map<std::string, OperatorChange> named;
  for (const auto& [op, count] : result.before.operators) named[op] = {op, count, 0};
  for (const auto& [op, count] : result.after.operators) named[op] = {op, named[op].before, count};
  std::vector<OperatorChange> changes;
  for (auto& [op, change] : named) changes.push_back(std::move(change));
  std::ranges::stable_sort(changes, std::greater(), [](const OperatorChange& change) {
    return std::pair(std::abs(change.after - change.before), change.after);
  });
  return changes;
}

std::string NearMiss::places() const {
  std::string first_node = text("{} '{}'", first->op, nodes[0]);
  if (nodes.size() == 1) return first_node;
  if (nodes.size() == 2) return text("{} and '{}'", first_node, nodes[1]);
  return text("{}, '{}' and {} more", first_node, nodes[1], count_text(std::ssize(nodes) - 2));
}

std::vector<NearMiss> near_misses(const Journal& journal) {
  std::vector<NearMiss> groups;
  for (const MissedRewrite& miss : journal.missed) {
    if (!miss.is_fusion) continue;
    const auto group = std::ranges::find_if(groups, [&](const NearMiss& other) {
      return other.first->rule == miss.rule && other.first->code == miss.code;
    });
    (group == groups.end() ? groups.emplace_back(NearMiss{&miss}) : *group)
        .nodes.push_back(miss.node);
  }
  std::ranges::stable_partition(groups,
                                [](auto& group) { return group.first->rule == "attention"; });
  return groups;
}

std::vector<LineRun> fold_lines(const DiffResult& result) {
  const std::vector<bool> shown = shown_lines(result);
  std::vector<LineRun> runs;
  for (size_t first = 0, end = 0; first < shown.size(); first = end) {
    while (end < shown.size() && shown[end] == shown[first]) ++end;
    runs.push_back({first, end, !shown[first] && end - first >= kShortestFold});
  }
  return runs;
}

std::string tally_text(std::span<const DiffLine> lines) {
  const std::vector<std::pair<DiffMark, std::string_view>> meanings = {
      {DiffMark::Same, "same (=)"},
      {DiffMark::Close, "close (~)"},
      {DiffMark::Different, "different (!)"},
      {DiffMark::OnlyA, "only in A (-)"},
      {DiffMark::OnlyB, "only in B (+)"}};
  std::vector<std::string> parts;
  for (const auto& [mark, meaning] : meanings) {
    const int64_t count = std::ranges::count(lines, mark, &DiffLine::mark);
    if (count > 0) parts.push_back(text("{} {}", count_text(count), meaning));
  }
  return parts.empty() ? "none" : join(parts, ", ");
}

std::string with_arrows(std::string content) {
  for (size_t at = 0; (at = content.find(" -> ", at)) != std::string::npos;) {
    content.replace(at, 4, " → ");
  }
  return content;
}

std::string without_domain(const std::string& op) { return op.substr(op.rfind('.') + 1); }

std::string type_text(const ResultSummary& result) {
  if (result.dtype == DType::Undefined) return "failed";
  return text("{}{}", dtype_name(result.dtype), list_text(result.dims));
}

std::string remark_on(const DiffLine& line) {
  if (!line.a || !line.b) return "";
  std::vector<std::string> parts;
  if (line.mark != DiffMark::Same) parts.push_back(error_text(line.comparison.relative_error));
  if (line.arrangement == Arrangement::Reshaped) parts.emplace_back("reshaped");
  if (line.arrangement == Arrangement::Transposed) parts.emplace_back("transposed");
  return join(parts, " ");
}

}  // namespace onnx_opt
