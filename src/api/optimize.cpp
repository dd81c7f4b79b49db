#include "api/optimize.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <unordered_set>
#include <utility>

#include "api/conversion.hpp"
#include "api/files.hpp"
#include "api/input_axes.hpp"
#include "api/optimize_in_batch.hpp"
#include "api/pass_names.hpp"
#include "api/rule_files.hpp"
#include "api/spelling.hpp"
#include "api/tune.hpp"
#include "api/untried_attention.hpp"
#include "base/error.hpp"
#include "base/first_few.hpp"
#include "io/references.hpp"
#include "io/spill_store.hpp"
#include "io/tensor_files.hpp"
#include "os/output_file.hpp"
#include "passes/pipeline.hpp"
#include "profile/fusion_timing.hpp"
#include "report/numbers.hpp"
#include "schema/operators.hpp"
#include "shape/analysis.hpp"
#include "verify/branches.hpp"

namespace onnx_opt {
namespace {

bool wants_html(const OptimizeOptions& options) {
  return std::ranges::any_of(options.reports, [](const std::string& path) {
    return report_format(path) == ReportFormat::Html;
  });
}

bool changes_inputs(const OptimizeOptions& options) {
  return !options.feeds.shapes.empty() || !options.feeds.dims.empty() ||
         options.edits != EditOptions();
}

/// A runtime would refuse to load such a model, or fail on every call.
void require_runnable_shapes(const Model& model) {
  Model analysed = model.clone();
  ShapeAnalysis shapes(analysed);
  shapes.run();
  if (const std::optional<ShapeFault> fault = shapes.fault()) {
    fail("the model cannot run at the given sizes: at {} node '{}', {}", fault->node->op,
         fault->node->label(), fault->reason);
  }
}

size_t constant_bytes(const Model& model) {
  std::unordered_set<const Value*> seen;
  size_t bytes = 0;
  for (const Node* node : all_nodes(model.graph())) {
    for (const Value* input : node->inputs()) {
      if (input && input->constant && seen.insert(input).second)
        bytes += input->constant.bytes().size();
    }
  }
  return bytes;
}

/// The input itself may be replaced, but no other file that the run reads.
void keep_off_sources(const std::string& path, const OptimizeOptions& options,
                      const StoredSize& input) {
  keep_off(path, input.data_files, "the input's weights");
  keep_off(path, options.feeds.paths, "your inputs");
  keep_off(path, options.rule_files, "your rules");
  // As in `onnx-opt model.onnx --inputs a.npz b.npz`, where -o was forgotten.
  if ((path.ends_with(".npz") || path.ends_with(".npy")) && path_exists(path))
    fail("cannot write a model over the arrays in {}. Name the output with -o", path);
}

void save_reproducer(RolledBack& rolled_back, const std::string& folder) {
  const Reproducer& reproducer = *rolled_back.reproducer;
  // This comes first because it creates the folder.
  write_tensors(folder, reproducer.feeds, "input");
  write_model(reproducer.before, folder + "/before.onnx");
  write_model(reproducer.after, folder + "/after.onnx");
  rolled_back.reproducer_path = folder;
}

/// Why the output may not be written; empty if it may.
std::string failed_checks(const OptimizeResult& result) {
  std::vector<std::string> failures;
  if (result.verification.status == VerificationStatus::Failed) {
    failures.push_back("verification failed: " + result.verification.reason);
  }
  if (const auto& precision = result.precision; precision && !precision->keeps_budget()) {
    failures.push_back(text("the best {} model has an error of {:.2g}, over --max-error {:.3g}{}",
                            precision_name(precision->type), precision->error, precision->max_error,
                            precision->feeds < 2 || !precision->from_samples
                                ? "; several real samples in --inputs would guide the search"
                                : ""));
  }
  for (const RequirementResult& requirement : result.requirements) {
    if (requirement.met) continue;
    failures.push_back(
        text("--require {} is not met: {}", requirement.requirement, requirement.detail));
  }
  return join(failures, "; ");
}

/// One call of optimize(). It fills in `result` as it goes, so that a report has something to say
/// even if a step throws.
class Optimization {
 public:
  Optimization(const OptimizeOptions& options, OutputBatch* batch, OptimizeResult& result)
      : options_(options),
        batch_(batch),
        result_(result),
        spill_(is_stream(result.after.path) ? "" : folder_of(result.after.path)) {}

  void run() {
    file_rules_ = read_rule_files(options_.rule_files);
    check_pass_names(options_.only, options_.extra_rules, file_rules_.rules);
    check_pass_names(options_.skip, options_.extra_rules, file_rules_.rules);
    const PrecisionOptions& precision = options_.precision;
    if (precision.max_error && !precision.type) fail("--max-error needs --precision");
    if (precision.convert_io && precision.type != Precision::Float16)
      fail("--convert-io needs --precision float16");
    require_writable(result_.after.path);
    runtime_ = open_runtime(options_.runtime);
    if (options_.tune && !runtime_)
      fail("--tune times the model where it will run: add --runtime onnxruntime");
    load();

    const int64_t allowance = options_.max_growth.allowance(input_size_.bytes);
    const uint64_t size_limit = size_to_keep_to() + allowance;
    choose_rewrites(allowance);
    CheckedRewrite rewritten = rewrite(allowance);
    std::optional<WriteOptions> layout = layout_within(size_limit, rewritten.model);
    if (!layout && is_larger_only_by_spelling(rewritten.model, size_limit))
      layout = layout_within(bare_size(rewritten.model), rewritten.model);
    if (!layout) {
      // The allowance went into constants, and the nodes turned out to need some of it.
      rewritten = rewrite(0);
      layout = layout_within(size_limit, rewritten.model);
    }
    if (!layout) return handle_oversized(rewritten.model, size_limit);

    for (std::string& warning : settle_references(rewritten.model, original_))
      result_.warnings.push_back(std::move(warning));
    describe(rewritten);
    if (options_.precision.type && result_.verification.status != VerificationStatus::Failed)
      lower(rewritten.model);
    result_.error = failed_checks(result_);
    if (!result_.error.empty()) return;
    write(rewritten.model, *layout);
    if (runtime_) time_in_runtime(rewritten.model);
  }

 private:
  void announce(std::string_view step) const {
    if (options_.progress) options_.progress(step);
  }

  void load() {
    announce("reading " + result_.before.path);
    original_ = load_model(result_.before.path, options_.links, &input_size_);
    result_.before = summarize(original_, result_.before.path, input_size_);
    raise_old_broadcasts(original_);
    keep_off_sources(result_.after.path, options_, input_size_);
    check_operator_names(options_.requirements, original_);
    add_training_ports(original_);
    check_axis_sizes(options_.feeds.dims, axis_names(original_));
    fix_axes(original_, options_.feeds.dims);
    result_.warnings = fix_input_shapes(original_, options_.feeds.shapes);
    verify_options_ = {
        .inputs = apply_edits(original_, options_.edits, options_.feeds, edit_remarks_),
        .rtol = options_.rtol,
        .atol = options_.atol,
        .runtime = runtime_.get(),
        .threads = options_.threads,
        .progress = options_.progress};
    name_results_apart(original_);
    if (changes_inputs(options_)) require_runnable_shapes(original_);
    if (original_.opset() > newest_opset()) {
      result_.warnings.push_back(
          text("opset {} is newer than {}, the newest that this version knows, so its operators "
               "are left as they are",
               original_.opset(), newest_opset()));
    }
    const std::optional<Precision> precision = options_.precision.type;
    const int64_t least = precision ? least_opset(*precision, options_.target) : 0;
    // Casts need the standard domain, which a model need not import.
    constexpr int64_t kOpsetForCasts = 13;
    const int64_t own = precision && original_.opset() == 0 ? kOpsetForCasts : original_.opset();
    const int64_t opset = options_.opset.value_or(std::max(least, own));
    if (opset < least) fail("{} needs --opset {} or later", precision_name(*precision), least);
    if (opset != original_.opset()) converted_ = converted(original_, opset, options_.target);
  }

  const Model& starting_point() const { return converted_ ? *converted_ : original_; }

  void choose_rewrites(int64_t max_growth_bytes) {
    std::vector<std::string> avoid = options_.avoid;
    // These forms are for float32, and would change what the quantizer makes of a layer.
    for (const char* form : {"unpacked-head", "conv-in-tiles", "short-conv-as-2d"}) {
      if (options_.precision.type && std::ranges::count(options_.prefer, form) == 0)
        avoid.emplace_back(form);
    }
    pipeline_options_ = {
        .target = with_preferences(options_.target, options_.prefer, avoid),
        .only = options_.only,
        .skip = options_.skip,
        .max_growth_bytes = max_growth_bytes,
        .may_raise_opset = !options_.opset && !has_training_info(original_),
        .store_constant = [this](const Tensor& tensor) { return spill_.store(tensor); },
        .extra_rules = options_.extra_rules,
        .file_rules = file_rules_.rules};
    if (!options_.tune) return;
    try {
      result_.tuning =
          tune(starting_point(), pipeline_options_, open_preferences(options_.prefer, avoid),
               verify_options_, [this](const RewrittenModel& other) { return meets_gates(other); });
    } catch (const Error& error) {
      // Verification may yet roll back the rewrite that the runtime refuses.
      result_.warnings.push_back(
          text("not tuned, since the output cannot be timed: {}", error.what()));
    }
  }

  /// As far as that can be told before it is verified.
  bool meets_gates(const RewrittenModel& rewritten) const {
    if (options_.requirements.empty()) return true;
    OptimizeResult result{.after = summarize(rewritten.model, "", {}),
                          .journal = rewritten.journal,
                          .verification = {.status = VerificationStatus::Passed}};
    note_untried_attention(rewritten.model, result.journal);
    return std::ranges::all_of(
        evaluate_requirements(options_.requirements, result, rewritten.model),
        &RequirementResult::met);
  }

  /// The result is held to the model as it was before any conversion, so that is verified too.
  CheckedRewrite rewrite(int64_t max_growth_bytes) {
    pipeline_options_.max_growth_bytes = max_growth_bytes;
    const Pipeline pipeline = [&](const RewriteControl& control) {
      Model model = starting_point().clone();
      Journal journal = run_pipeline(model, pipeline_options_, control);
      return RewrittenModel{std::move(model), std::move(journal)};
    };
    announce("optimizing");
    if (options_.verify) {
      const bool has_kernels = !options_.runtime.op_libraries.empty();
      return has_kernels || file_rules_.definitions.empty()
                 ? rewrite_and_verify(original_, pipeline, verify_options_)
                 : verify_by_definitions(original_, pipeline, file_rules_, verify_options_);
    }
    auto [model, journal] = pipeline({});
    return {.model = std::move(model),
            .journal = std::move(journal),
            .verification = {.reason = "turned off by --no-verify"}};
  }

  uint64_t bare_size(const Model& model) const {
    return written_size(model, {.external_data = input_size_.external_data, .value_info = false})
        .bytes;
  }

  /// What a conversion adds was asked for.
  uint64_t size_to_keep_to() const {
    return converted_ ? std::max(input_size_.bytes, bare_size(*converted_)) : input_size_.bytes;
  }

  /// With fewer nodes and no more weights, only names and attributes can have grown.
  bool is_larger_only_by_spelling(const Model& model, uint64_t size_limit) const {
    return all_nodes(model.graph()).size() < all_nodes(original_.graph()).size() &&
           constant_bytes(model) <= constant_bytes(original_) && bare_size(original_) <= size_limit;
  }

  /// Shape annotations are kept unless they are what breaks the limit.
  std::optional<WriteOptions> layout_within(uint64_t size_limit, const Model& model) const {
    // The padding of external data that the user asked for is not held against the model.
    for (const bool value_info : {true, false}) {
      WriteOptions layout{.external_data = input_size_.external_data, .value_info = value_info};
      if (written_size(model, layout).bytes > size_limit) continue;
      layout.external_data |= options_.external_data;
      return layout;
    }
    return std::nullopt;
  }

  /// Inlined functions can outgrow the limit by themselves. The input is then the best output
  /// within it, provided that the user asked for nothing more.
  void handle_oversized(const Model& model, uint64_t size_limit) {
    const std::string problem =
        text("the optimized model would take {}, over the limit of {}; --max-growth raises that",
             bytes_text(static_cast<int64_t>(bare_size(model))),
             bytes_text(static_cast<int64_t>(size_limit)));
    if (converted_ || options_.precision.type || changes_inputs(options_) ||
        !options_.requirements.empty() || input_size_.external_data || options_.external_data) {
      result_.error = problem;
      return;
    }
    OutputBatch alone;
    (batch_ ? *batch_ : alone).add_copy(result_.before.path, result_.after.path);
    alone.commit();
    result_.after = summarize(original_, result_.after.path, input_size_);
    result_.written = true;
    result_.verification.reason = "the input was copied unchanged";
    result_.warnings.push_back("the input was copied unchanged: " + problem);
  }

  void describe(CheckedRewrite& rewritten) {
    result_.after = summarize(rewritten.model, result_.after.path, {});
    result_.oldest_release = oldest_release(rewritten.model);
    result_.arithmetic =
        count_arithmetic(std::array<const Model*, 2>{&original_, &rewritten.model});
    result_.journal = std::move(rewritten.journal);
    std::ranges::copy(edit_remarks_, std::back_inserter(result_.journal.remarks));
    if (!options_.only.empty() || !pipeline_options_.skip.empty()) {
      note_untried_attention(rewritten.model, result_.journal);
    }
    result_.verification = std::move(rewritten.verification);
    result_.rolled_back = std::move(rewritten.rolled_back);
    if (options_.verify && result_.verification.status == VerificationStatus::Skipped)
      result_.warnings.push_back("nothing could be verified: " + result_.verification.reason);
    result_.requirements = evaluate_requirements(options_.requirements, result_, rewritten.model);
    if (options_.verify && wants_html(options_)) {
      announce("measuring the rewrites for the report");
      result_.details =
          measure_rewrites(original_, rewritten.model, result_.journal, verify_options_);
      result_.details.timing_sizes =
          time_fusions(original_, rewritten.model, verify_options_, result_.details.fusions);
    }
    if (options_.reproducer_folder.empty()) return;
    int saved = 0;
    for (RolledBack& rolled_back : result_.rolled_back) {
      if (!rolled_back.reproducer) continue;
      save_reproducer(rolled_back, text("{}/{}", options_.reproducer_folder, ++saved));
    }
  }

  void lower(Model& model) {
    LoweredModel lowered =
        lower_precision(model, options_.precision, options_.target, verify_options_,
                        [this](const Tensor& tensor) { return spill_.store(tensor); });
    std::swap(model, lowered.model);
    if (const auto& silent = lowered.result.unmeasured_outputs; !silent.empty()) {
      result_.warnings.push_back(
          text("the error was not measured on {}, for which the inputs give no finite number",
               first_few(silent)));
    }
    result_.precision = std::move(lowered.result);
    result_.after = summarize(model, result_.after.path, {});
    result_.oldest_release = oldest_release(model);
    result_.requirements = evaluate_requirements(options_.requirements, result_, model);
  }

  void write(const Model& model, WriteOptions layout) {
    layout.batch = batch_;
    // Optimum and transformers.js download an export's data under this name only.
    const auto ends_so = [](const std::string& file) { return file.ends_with(".onnx_data"); };
    if (batch_ && std::ranges::any_of(input_size_.data_files, ends_so))
      layout.data_suffix = "_data";
    announce("writing " + result_.after.path);
    const WrittenModel written = write_model(model, result_.after.path, layout);
    result_.after.bytes = static_cast<int64_t>(written.size.bytes);
    result_.written = true;
    if (!written.data_file.empty()) {
      result_.journal.remarks.push_back(
          text("the weights are in {}, which must stay beside the model", written.data_file));
    }
  }

  void time_in_runtime(const Model& model) {
    announce("timing both models");
    try {
      result_.speed_up = measure_speed_up(original_, model, verify_options_);
    } catch (const Error& error) {
      result_.warnings.push_back(text("the speed-up was not measured: {}", error.what()));
    }
  }

  const OptimizeOptions& options_;
  OutputBatch* batch_;
  OptimizeResult& result_;
  SpillStore spill_;
  std::unique_ptr<Runner> runtime_;
  StoredSize input_size_;
  /// With the user's edits: what the result is held to.
  Model original_;
  std::vector<std::string> edit_remarks_;
  std::optional<Model> converted_;
  VerifyOptions verify_options_;
  FileRules file_rules_;
  PipelineOptions pipeline_options_;
};

}  // namespace

OptimizeResult optimize(const std::string& input, const std::string& output,
                        const OptimizeOptions& options) {
  return optimize_in_batch(input, output, options, nullptr);
}

OptimizeResult optimize_in_batch(const std::string& input, const std::string& output,
                                 const OptimizeOptions& options, OutputBatch* batch) {
  const auto start = std::chrono::steady_clock::now();
  check_report_paths(options.reports, {input, output});
  for (const std::string& report : options.reports)
    keep_off(report, options.rule_files, "your rules");
  OptimizeResult result{
      .before = {.path = input}, .after = {.path = output}, .target = options.target.name()};
  const auto finish = [&] {
    result.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    write_reports(options.reports,
                  [&result](ReportFormat format) { return render_report(result, format); });
  };
  try {
    std::vector<std::string> earlier_data = data_files_of(output);
    Optimization(options, batch, result).run();
    if (auto warning = unused_data_warning(output, std::move(earlier_data)))
      result.warnings.push_back(std::move(*warning));
  } catch (const std::exception& error) {
    result.error = error.what();
    try {
      finish();
    } catch (const Error& report_error) {
      fail("{}; also {}", error.what(), report_error.what());
    }
    throw;
  }
  finish();
  return result;
}

Target parse_target(std::string_view spelling) {
  if (const std::optional<Target> target = find_target(spelling)) return *target;
  const std::string_view name = spelling.substr(0, spelling.find(':'));
  fail("there is no target '{}'. {}", name, name_advice(name, profile_names()));
}

}  // namespace onnx_opt
