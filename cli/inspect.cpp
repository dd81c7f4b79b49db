#include "api/inspect.hpp"

#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace onnx_opt::cli {

ExitStatus inspect_command(CommandLine& line) {
  std::string model;
  line.positional("MODEL", model, "The model to describe");
  if (line.parse()) print(overview_text(inspect(model), style_of(stdout)));
  return ExitStatus::Done;
}

}  // namespace onnx_opt::cli
