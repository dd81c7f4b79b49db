#include "api/bench.hpp"

#include "api/optimize.hpp"
#include "cli/commands.hpp"
#include "cli/common_options.hpp"
#include "cli/console.hpp"

namespace onnx_opt::cli {

ExitStatus bench_command(CommandLine& line) {
  constexpr int64_t kMostRuns = 1'000'000;
  std::string a;
  std::string b;
  BenchOptions options;
  bool alone = false;
  bool quiet = false;
  line.positional("A", a, "The model to time");
  line.optional_positional("B", b, "The model to time it against (default: A, optimized)");
  line.flag("--no-optimize", alone, "Without B, time A alone");
  line.option(
      "--target", "NAME",
      [&options](const std::string& name) { options.target = parse_target(name); },
      "Without B, the target to optimize A for");
  line.suggest(profile_names);
  line.integer_option(
      "--runs", 1, kMostRuns, [&options](int64_t count) { options.runs = count; },
      "Timed runs of each model (default: a second's worth, and at least 5)");
  add_shape_options(line, options.feeds);
  add_feed_options(line, options.feeds);
  add_runtime_options(line, options.runtime);
  add_links_option(line, options.links);
  add_threads_option(line, options.threads);
  add_report_option(line, options.reports);
  add_quiet_option(line, quiet);
  if (!line.parse()) return ExitStatus::Done;

  options.optimize = !alone;
  ProgressLine progress(quiet ? nullptr : stderr);
  options.progress = [&progress](std::string_view step) { progress.update(step); };
  const BenchResult result = bench(a, b, options);
  progress.finish();
  if (!quiet) print(bench_text(result, style_of(stdout)));
  return ExitStatus::Done;
}

}  // namespace onnx_opt::cli
