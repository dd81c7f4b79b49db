#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "exec/operator_list.hpp"

namespace onnx_opt::cli {

ExitStatus operators_command(CommandLine& line) {
  if (line.parse()) print(operator_list());
  return ExitStatus::Done;
}

}  // namespace onnx_opt::cli
