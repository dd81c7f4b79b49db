#include "api/optimize.hpp"

#include <filesystem>

#include "api/optimize_folder.hpp"
#include "api/option_text.hpp"
#include "api/pass_names.hpp"
#include "api/version.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/common_options.hpp"
#include "cli/console.hpp"
#include "os/standard_streams.hpp"
#include "report/views.hpp"
#include "schema/operators.hpp"

namespace onnx_opt::cli {
namespace {

struct Arguments {
  std::string input;
  std::string output;
  std::string positional_output;
  OptimizeOptions options;
  bool no_verify = false;
  bool explain = false;
  bool quiet = false;
  bool list_passes = false;
  bool version = false;
};

CommandLine::Accept append_words(std::vector<std::string>& words) {
  return [&words](const std::string& list) {
    const std::vector<std::string> more = split_words(list);
    if (more.empty())
      fail("a list of passes or preferences is empty. --list-passes names the passes");
    words.insert(words.end(), more.begin(), more.end());
  };
}

void declare_rewriting(CommandLine& line, OptimizeOptions& options) {
  line.section("What to rewrite");
  line.option(
      "--target", "NAME[:RELEASE]",
      [&](const std::string& name) { options.target = parse_target(name); },
      "onnxruntime (default), onnxruntime-cpu, onnxruntime-cuda, or onnx for standard operators "
      "only. :1.22 means that release and later");
  line.suggest(profile_names);
  line.integer_option(
      "--opset", kOldestOpset, newest_opset(), [&](int64_t opset) { options.opset = opset; },
      "Convert to this opset first, and keep it");
  add_shape_options(line, options.feeds);
  add_input_shape_option(line, "--overwrite-input-shape", /*overwrite=*/true, options.feeds,
                         "Like --input-shape, and may replace sizes that are fixed");
  line.repeated_option("--only", "A,B", append_words(options.only),
                       "Run only these passes or rules");
  line.suggest(pass_and_rule_names);
  line.repeated_option("--skip", "A,B", append_words(options.skip),
                       "Leave out these passes or rules");
  line.suggest(pass_and_rule_names);
  line.repeated_option(
      "--rules", "FILE", [&](const std::string& path) { options.rule_files.push_back(path); },
      "Your own rules, in ONNX's text syntax. May be repeated");
  line.flag("--tune", options.tune, "Time the alternatives in --runtime, and keep the fastest");
  line.repeated_option("--prefer", "A,B", append_words(options.prefer),
                       "Turn on these preferences of the target, as --tune reports them");
  line.suggest(preference_names);
  line.repeated_option("--avoid", "A,B", append_words(options.avoid), "Turn them off");
  line.suggest(preference_names);
  line.option(
      "--max-growth", "LIMIT",
      [&](const std::string& limit) { options.max_growth = parse_growth_limit(limit); },
      "How much larger the output may be: 25%, 64MB or unlimited (default 10% plus 16 KiB)");
  line.flag("--external-data", options.external_data, "Put the weights in a file beside the model");
}

void declare_edits(CommandLine& line, EditOptions& edits) {
  const auto names = [&](const std::string& option, std::vector<std::string>& list,
                         const std::string& help) {
    line.repeated_option(
        option, "A,B", [&list](const std::string& given) { list.push_back(given); }, help);
  };
  const auto assignments = [&](const std::string& option, const std::string& form,
                               std::vector<Assignment>& list, const std::string& help) {
    line.repeated_option(
        option, form,
        [option, &list](const std::string& given) {
          list.push_back(parse_assignment(option, given));
        },
        help);
  };
  line.section("What to edit");
  names("--from", edits.from, "Cut: these tensors become the inputs. See inspect --nodes");
  names("--to", edits.to, "Cut: these tensors become the outputs");
  assignments("--set", "NAME=VALUE", edits.constants,
              "Make an input a constant: a number, a list or an .npy file");
  line.flag("--freeze-weights", edits.freeze_weights,
            "Make weights that are listed as inputs constants");
  names("--last-token", edits.last_token, "Compute these outputs for the last position only");
  assignments("--rename", "OLD=NEW", edits.renamings, "Rename an input or output");
}

void declare_precision(CommandLine& line, PrecisionOptions& precision) {
  line.section("Lower precision");
  const auto choose = [&](const std::string& name) { precision.type = parse_precision(name); };
  line.option("--precision", "TYPE", choose,
              "Round to float16, int8 or int4, with --inputs as samples");
  line.suggest(precision_names);
  line.real_option(
      "--max-error", "E", [&](double error) { precision.max_error = error; },
      "How far that may move an output, relative to its length (default 0.01, 0.1 or 0.2)");
  line.flag("--convert-io", precision.convert_io, "Make the inputs and outputs float16 too");
}

void declare_checks(CommandLine& line, Arguments& arguments) {
  OptimizeOptions& options = arguments.options;
  line.section("What to check");
  line.flag("--no-verify", arguments.no_verify, "Do not run the models to compare them");
  add_feed_options(line, options.feeds);
  add_tolerance_options(line, options.rtol, options.atol);
  add_runtime_options(line, options.runtime);
  add_threads_option(line, options.threads);
  const auto require = [&](const std::string& list) {
    const std::vector<std::string> items = split_words(list, ",");
    if (items.empty()) fail("--require is empty");
    for (const std::string& item : items) options.requirements.push_back(parse_requirement(item));
  };
  line.repeated_option("--require", "WHAT", require,
                       "Fail unless: verified, attention (every block is fused), OP=N, OP>=N or "
                       "OP<=N. May be repeated");
  line.suggest([] { return std::vector<std::string>{"verified", "attention"}; });
}

void declare(CommandLine& line, Arguments& arguments) {
  line.optional_positional("IN", arguments.input, "The model to optimize, or a folder of them");
  line.optional_positional("OUT", arguments.positional_output, "The same as -o OUT");
  line.option("-o,--output", "OUT", arguments.output, "Where to write the result; may be IN");
  line.flag("--list-passes", arguments.list_passes, "List the passes and their rules");
  line.flag("--version", arguments.version, "Show the version and the instruction set in use");
  add_links_option(line, arguments.options.links);
  declare_rewriting(line, arguments.options);
  declare_edits(line, arguments.options.edits);
  declare_precision(line, arguments.options.precision);
  declare_checks(line, arguments);
  line.section("What to show");
  line.flag("--explain", arguments.explain, "Say why each near miss was not fused");
  add_report_option(line, arguments.options.reports);
  line.option("--reproducer", "FOLDER", arguments.options.reproducer_folder,
              "Save small models that show the fault of each rewrite that is rolled back");
  add_quiet_option(line, arguments.quiet);
}

const std::string& output_path(const Arguments& arguments) {
  if (arguments.input.empty()) {
    fail("name a model, as in: onnx-opt IN.onnx -o OUT.onnx. See onnx-opt --help");
  }
  if (arguments.output.empty() && arguments.positional_output.empty()) {
    fail("say where to write the result, as in: onnx-opt {} -o OUT.onnx", arguments.input);
  }
  if (!arguments.output.empty() && !arguments.positional_output.empty()) {
    fail("unexpected argument '{}': -o already names the output", arguments.positional_output);
  }
  const std::string& path =
      arguments.output.empty() ? arguments.positional_output : arguments.output;
  if (path == "-")
    fail("- names no file. For standard output write /dev/stdout, if your system has it");
  if (writes_to(stderr, path))
    fail("cannot write {}: standard error goes there too, and would spoil the model", path);
  return path;
}

template <class Operation>
ExitStatus perform(Operation operation, Arguments& arguments, const std::string& output) {
  const bool takes_stdout = writes_to(stdout, output);
  ProgressLine progress(arguments.quiet ? nullptr : stderr);
  arguments.options.verify = !arguments.no_verify;
  arguments.options.progress = [&progress](std::string_view step) { progress.update(step); };
  const auto result = operation(arguments.input, output, arguments.options);
  progress.finish();

  if ((!arguments.quiet || arguments.explain) && !takes_stdout) {
    print(summary_text(result, style_of(stdout), arguments.explain));
  }
  print_warnings(all_warnings(result));
  if (result.written) return ExitStatus::Done;
  print_error(text("{} was not written: {}", output, result.error));
  return ExitStatus::CheckFailed;
}

}  // namespace

ExitStatus optimize_command(CommandLine& line) {
  Arguments arguments;
  declare(line, arguments);
  if (!line.parse()) return ExitStatus::Done;
  if (arguments.version || arguments.list_passes) {
    print(arguments.version ? version_text() + "\n" : pass_list_text(style_of(stdout)));
    return ExitStatus::Done;
  }

  const std::string& output = output_path(arguments);
  std::error_code absent;
  return std::filesystem::is_directory(arguments.input, absent)
             ? perform(optimize_folder, arguments, output)
             : perform(optimize, arguments, output);
}

}  // namespace onnx_opt::cli
