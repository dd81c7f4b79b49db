#include "api/diff.hpp"

#include "cli/commands.hpp"
#include "cli/common_options.hpp"
#include "cli/console.hpp"
#include "report/views.hpp"

namespace onnx_opt::cli {

ExitStatus diff_command(CommandLine& line) {
  std::string a;
  std::string b;
  DiffOptions options;
  bool all_lines = false;
  bool quiet = false;
  line.positional("A", a, "The model whose results are expected");
  line.positional("B", b, "The model to hold to it");
  add_shape_options(line, options.feeds);
  add_feed_options(line, options.feeds);
  add_tolerance_options(line, options.rtol, options.atol);
  add_runtime_options(line, options.runtime);
  add_links_option(line, options.links);
  add_threads_option(line, options.threads);
  line.flag("--all", all_lines, "Show every result, without folding runs of equal ones");
  add_report_option(line, options.reports);
  add_quiet_option(line, quiet);
  if (!line.parse()) return ExitStatus::Done;

  ProgressLine progress(quiet ? nullptr : stderr);
  options.progress = [&progress](std::string_view step) { progress.update(step); };
  const DiffResult result = diff(a, b, options);
  progress.finish();
  if (!quiet) print(diff_text(result, style_of(stdout), all_lines));
  return result.equivalent ? ExitStatus::Done : ExitStatus::CheckFailed;
}

}  // namespace onnx_opt::cli
