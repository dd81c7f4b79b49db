#include "api/run.hpp"

#include "cli/commands.hpp"
#include "cli/common_options.hpp"
#include "cli/console.hpp"

namespace onnx_opt::cli {

ExitStatus run_command(CommandLine& line) {
  std::string model;
  RunOptions options;
  bool quiet = false;
  line.positional("MODEL", model, "The model to execute");
  line.option("-o,--outputs", "DEST", options.destination,
              "Save the outputs: in an .npz file, or in a folder as output_N.pb");
  add_feed_options(line, options.feeds);
  add_shape_options(line, options.feeds);
  add_runtime_options(line, options.runtime);
  add_links_option(line, options.links);
  add_threads_option(line, options.threads);
  add_quiet_option(line, quiet);
  if (!line.parse()) return ExitStatus::Done;

  ProgressLine progress(quiet ? nullptr : stderr);
  progress.update("running " + model);
  const RunResult result = run(model, options);
  progress.finish();
  if (!quiet) {
    print_notes(result.remarks);
    print(outputs_text(result, style_of(stdout)));
  }
  return ExitStatus::Done;
}

}  // namespace onnx_opt::cli
