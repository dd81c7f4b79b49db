#include "api/inspect.hpp"

#include "cli/commands.hpp"
#include "cli/common_options.hpp"
#include "cli/console.hpp"

namespace onnx_opt::cli {

ExitStatus inspect_command(CommandLine& line) {
  std::string model;
  Links links = Links::Inside;
  line.positional("MODEL", model, "The model to describe");
  add_links_option(line, links);
  if (line.parse()) print(overview_text(inspect(model, links), style_of(stdout)));
  return ExitStatus::Done;
}

}  // namespace onnx_opt::cli
