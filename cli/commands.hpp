#pragma once

#include "cli/command_line.hpp"

namespace onnx_opt::cli {

enum class ExitStatus {
  Done = 0,
  /// The models differ, or a --require is unmet.
  CheckFailed = 1,
  /// Bad usage or bad input; main() returns this for every exception.
  Error = 2,
};

// Each declares its arguments, parses them, calls the library and prints the result.
ExitStatus optimize_command(CommandLine& line);
ExitStatus diff_command(CommandLine& line);
ExitStatus bench_command(CommandLine& line);
ExitStatus run_command(CommandLine& line);
ExitStatus inspect_command(CommandLine& line);
ExitStatus operators_command(CommandLine& line);

}  // namespace onnx_opt::cli
