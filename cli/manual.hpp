#pragma once

// The manual page and the shell completions, from what the commands declare.

#include <span>
#include <string>
#include <vector>

#include "cli/command_line.hpp"

namespace onnx_opt::cli {

struct CommandHelp {
  std::string name;
  std::string summary;
  std::vector<ArgumentHelp> arguments;
};

// In both, the first command is the one that runs when none is named.

/// In the man macros of roff.
std::string manual_page(std::span<const CommandHelp> commands);

/// bash, zsh and fish.
std::vector<std::string> shell_names();
/// Throws Error for another shell.
std::string completion_script(const std::string& shell, std::span<const CommandHelp> commands);

}  // namespace onnx_opt::cli
