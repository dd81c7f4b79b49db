#include <nlohmann/json.hpp>

#include "report/digest.hpp"
#include "report/escape.hpp"
#include "report/formats.hpp"
#include "report/fusion_counts.hpp"
#include "report/views.hpp"

namespace onnx_opt {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const std::string& bytes) { return valid_utf8(bytes); }

Json null_if_empty(const std::string& bytes) { return bytes.empty() ? Json() : json_of(bytes); }

Json json_of(const OutputCheck& output);
Json json_of(const TrialResult& trial);
Json json_of(const PinnedAxis& pinned);
Json json_of(const AppliedRewrite& rewrite);
Json json_of(const MissedRewrite& miss);
Json json_of(const RolledBack& rolled_back);
Json json_of(const RequirementResult& requirement);
Json json_of(const DiffLine& line);
Json json_of(const TuningTrial& trial);

template <class Item>
Json json_of(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

Json counts_json(const std::vector<std::pair<std::string, int64_t>>& counts) {
  Json object = Json::object();
  for (const auto& [name, count] : counts) object[valid_utf8(name)] = count;
  return object;
}

Json json_of(const OutputCheck& output) {
  Json json;
  json["name"] = json_of(output.name);
  json["error"] = output.comparison.error;
  json["relative_error"] = output.comparison.relative_error;
  json["within_tolerance"] = output.comparison.agreement != Agreement::Different;
  return json;
}

Json json_of(const PinnedAxis& pinned) {
  Json json;
  json["axis"] = json_of(pinned.axis);
  json["size"] = pinned.size;
  json["reason"] = json_of(pinned.reason);
  return json;
}

Json json_of(const TrialResult& trial) {
  Json json;
  json["sizes"] = json_of(trial.sizes);
  json["given"] = trial.from_user;
  json["problem"] = null_if_empty(trial.problem);
  json["amplifies_rounding"] = trial.amplifies_rounding;
  json["step_error"] = trial.amplifies_rounding ? Json(trial.step_error) : Json();
  json["outputs"] = json_of(trial.outputs);
  return json;
}

Json json_of(const RuntimeIdentity& runtime) {
  Json json;
  json["name"] = runtime.name;
  json["release"] = json_of(runtime.release);
  json["provider"] = runtime.provider;
  return json;
}

Json json_of(const PrecisionResult& precision) {
  Json json;
  json["type"] = std::string(precision_name(precision.type));
  json["error"] = precision.error;
  json["max_error"] = precision.max_error;
  json["feeds"] = precision.feeds;
  json["from_samples"] = precision.from_samples;
  json["top_agreement"] = precision.top_agreement ? Json(*precision.top_agreement) : Json();
  json["converted_nodes"] = precision.converted_nodes;
  json["unmeasured_nodes"] = precision.unmeasured_nodes;
  json["kept"] = Json::array();
  for (const KeptNode& node : precision.kept) {
    json["kept"].push_back({{"op", json_of(node.op)},
                            {"node", json_of(node.name)},
                            {"reason", std::string(reason_name(node.reason))}});
  }
  json["layers"] = Json::array();
  for (const LayerError& layer : precision.layers) {
    json["layers"].push_back(
        {{"op", json_of(layer.op)}, {"node", json_of(layer.name)}, {"error", layer.error}});
  }
  return json;
}

Json json_of(const SpeedUp& speed) {
  Json json;
  json["ratio"] = speed.ratio();
  json["within_noise"] = speed.is_within_noise();
  json["median_ms_before"] = 1000 * speed.before.median();
  json["median_ms_after"] = 1000 * speed.after.median();
  json["runs"] = speed.after.seconds.size();
  json["sizes"] = json_of(speed.sizes);
  json["threads"] = speed.threads;
  json["runtime"] = json_of(speed.runtime);
  return json;
}

Json json_of(const Verification& verification) {
  const bool has_run = !verification.trials.empty();
  Json json;
  json["status"] = status_name(verification.status);
  json["reason"] = null_if_empty(verification.reason);
  json["runtime"] = verification.runtime ? json_of(*verification.runtime) : Json();
  json["max_error"] = has_run ? Json(verification.max_error) : Json();
  json["max_relative_error"] = has_run ? Json(verification.max_relative_error) : Json();
  json["trials"] = json_of(verification.trials);
  json["regions_checked"] = verification.regions_checked;
  json["pinned_axes"] = json_of(verification.pinned_axes);
  json["unchecked"] = json_of(verification.unchecked);
  json["remarks"] = json_of(verification.remarks);
  return json;
}

Json json_of(const AppliedRewrite& rewrite) {
  Json json;
  json["number"] = rewrite.number;
  json["pass"] = json_of(rewrite.pass);
  json["rule"] = json_of(rewrite.rule);
  json["kind"] = json_of(rewrite.kind);
  json["fusion"] = rewrite.is_fusion;
  json["node"] = json_of(rewrite.node);
  json["results"] = json_of(rewrite.results);
  return json;
}

Json json_of(const MissedRewrite& miss) {
  Json json;
  json["rule"] = json_of(miss.rule);
  json["fusion"] = miss.is_fusion;
  json["node"] = json_of(miss.node);
  json["op"] = json_of(miss.op);
  json["code"] = json_of(miss.code);
  json["reason"] = json_of(miss.reason);
  json["advice"] = null_if_empty(miss.advice);
  return json;
}

Json json_of(const RolledBack& rolled_back) {
  Json json = json_of(rolled_back.rewrite);
  json["problem"] = json_of(rolled_back.problem);
  json["reproducer"] = null_if_empty(rolled_back.reproducer_path);
  return json;
}

Json json_of(const RequirementResult& requirement) {
  Json json;
  json["requirement"] = json_of(requirement.requirement);
  json["met"] = requirement.met;
  json["detail"] = null_if_empty(requirement.detail);
  return json;
}

Json json_of(const std::optional<ResultSummary>& result) {
  Json json;
  if (!result) return json;
  json["name"] = json_of(result->name);
  json["op"] = json_of(result->op);
  json["type"] = dtype_name(result->dtype);
  json["shape"] = result->dims;
  json["fingerprint"] = result->fingerprint;
  return json;
}

const char* arrangement_name(Arrangement arrangement) {
  if (arrangement == Arrangement::Same) return "same";
  return arrangement == Arrangement::Reshaped ? "reshaped" : "transposed";
}

Json json_of(const DiffLine& line) {
  const bool is_pair = line.a && line.b;
  Json json;
  json["mark"] = std::string(1, static_cast<char>(line.mark));
  json["a"] = json_of(line.a);
  json["b"] = json_of(line.b);
  json["arrangement"] = is_pair ? Json(arrangement_name(line.arrangement)) : Json();
  json["relative_error"] = is_pair ? Json(line.comparison.relative_error) : Json();
  return json;
}

Json divergence_json(const DiffResult& result) {
  Json json;
  if (!result.first_divergence) return json;
  const DiffLine& line = result.lines[*result.first_divergence];
  json["a"] = line.a ? json_of(line.a->name) : Json();
  json["b"] = line.b ? json_of(line.b->name) : Json();
  json["line"] = *result.first_divergence;
  json["problem"] = null_if_empty(line.comparison.problem);
  return json;
}

Json json_of(const TuningTrial& trial) {
  const bool was_timed = trial.problem.empty();
  Json json;
  json["flags"] = trial.flags;
  json["seconds"] = was_timed ? Json(trial.seconds) : Json();
  json["best_seconds"] = was_timed ? Json(trial.best_seconds) : Json();
  json["within_noise"] = trial.is_within_noise;
  json["chosen"] = trial.is_chosen;
  json["problem"] = null_if_empty(trial.problem);
  return json;
}

Json json_of(const Tuning& tuning) {
  Json json;
  json["sizes"] = json_of(tuning.sizes);
  json["flags"] = tuning.flags();
  json["alternatives"] = json_of(tuning.trials);
  return json;
}

Json header(const char* command) {
  Json json;
  json["schema_version"] = kReportSchemaVersion;
  json["command"] = command;
  return json;
}

}  // namespace

std::string json_report(const OptimizeResult& result) {
  Json json = header("optimize");
  json["input"] = json_of(result.before.path);
  json["output"] = json_of(result.after.path);
  json["written"] = result.written;
  json["error"] = null_if_empty(result.error);
  json["target"] = result.target;
  json["oldest_release"] =
      result.oldest_release ? Json(release_text(result.oldest_release->release)) : Json();
  json["seconds"] = result.seconds;
  json["nodes_before"] = result.before.nodes();
  json["nodes_after"] = result.after.nodes();
  json["bytes_before"] = result.before.bytes;
  json["bytes_after"] = result.after.bytes;
  json["multiply_adds"] = nullptr;
  if (const auto& work = result.arithmetic) {
    json["multiply_adds"] = {{"before", work->multiply_adds[0]},
                             {"after", work->multiply_adds[1]},
                             {"sizes", json_of(work->sizes)}};
  }
  json["opset_before"] = result.before.opset;
  json["opset_after"] = result.after.opset;
  json["operators_before"] = counts_json(result.before.operators);
  json["operators_after"] = counts_json(result.after.operators);
  const FusionCounts fusions = count_fusions(result.journal);
  json["fused"] = counts_json(fusions.fused);
  json["respelled"] = counts_json(fusions.respelled);
  const AttentionCount attention = count_attention(result.journal);
  json["attention"]["fused"] = attention.fused;
  json["attention"]["unfused"] = attention.unfused;
  json["verification"] = json_of(result.verification);
  json["tuning"] = result.tuning ? json_of(*result.tuning) : Json();
  json["precision"] = result.precision ? json_of(*result.precision) : Json();
  json["speed_up"] = result.speed_up ? json_of(*result.speed_up) : Json();
  json["rolled_back"] = json_of(result.rolled_back);
  json["requirements"] = json_of(result.requirements);
  json["warnings"] = json_of(all_warnings(result));
  json["assumptions"] = json_of(result.journal.assumptions);
  json["remarks"] = json_of(result.journal.remarks);
  json["missed"] = json_of(result.journal.missed);
  json["applied"] = json_of(result.journal.applied);
  return json.dump(2) + "\n";
}

std::string json_report(const DiffResult& result) {
  Json json = header("diff");
  json["a"] = json_of(result.name_a);
  json["b"] = json_of(result.name_b);
  json["equivalent"] = result.equivalent;
  json["first_divergence"] = divergence_json(result);
  json["verification"] = json_of(result.verification);
  json["sizes"] = json_of(result.sizes);
  json["lines"] = json_of(result.lines);
  return json.dump(2) + "\n";
}

}  // namespace onnx_opt
