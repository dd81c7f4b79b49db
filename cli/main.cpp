#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <new>
#include <system_error>

#include "api/spelling.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/manual.hpp"
#include "os/output_file.hpp"
#include "os/resources.hpp"
#include "os/standard_streams.hpp"
#include "runner/runtime.hpp"

namespace onnx_opt::cli {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  ExitStatus (*run)(CommandLine&);
};

ExitStatus completions_command(CommandLine& line);
ExitStatus manual_command(CommandLine& line);

/// The first is the default.
constexpr std::array kCommands{
    Command{"optimize", "Simplify an ONNX model, fuse its attention, and verify the result",
            optimize_command},
    Command{"diff", "Run two models and show their results side by side", diff_command},
    Command{"bench", "Time whole models and their kernels", bench_command},
    Command{"run", "Execute a model", run_command},
    Command{"inspect", "Show a model's inputs, outputs, opsets, operators and size",
            inspect_command},
    Command{"operators", "List the operators that the executor runs", operators_command},
    Command{"completions", "Print a shell's completion script", completions_command},
    Command{"manual", "Print the manual page, for man to show", manual_command},
};

std::vector<CommandHelp> describe_commands() {
  std::vector<CommandHelp> commands;
  for (const Command& command : kCommands) {
    CommandLine line;
    command.run(line);
    commands.push_back({std::string(command.name), std::string(command.summary), line.declared()});
  }
  return commands;
}

ExitStatus completions_command(CommandLine& line) {
  std::string shell;
  line.positional("SHELL", shell, "One of " + join(shell_names(), ", "));
  line.suggest(shell_names);
  if (line.parse()) print(completion_script(shell, describe_commands()));
  return ExitStatus::Done;
}

ExitStatus manual_command(CommandLine& line) {
  if (line.parse()) print(manual_page(describe_commands()));
  return ExitStatus::Done;
}

std::string other_commands_text() {
  std::string result = "Other commands, each with a --help of its own:\n";
  for (const Command& command : std::span(kCommands).subspan(1)) {
    result += text("  onnx-opt {:19}{}\n", command.name, command.summary);
  }
  return result + "\nExit status: 0 done, 1 a check failed, 2 bad usage or bad input";
}

/// Otherwise `onnx-opt dif a.onnx b.onnx` would complain of a missing model named dif.
void reject_misspelt_command(const std::string& word) {
  if (word.find_first_of("./-") != std::string::npos || path_exists(word)) return;
  std::vector<std::string> names;
  for (const Command& command : kCommands) names.emplace_back(command.name);
  fail("'{}' is neither a file nor a command. {}", word, name_advice(word, names));
}

ExitStatus dispatch(std::vector<std::string> arguments) {
  std::string program = "onnx-opt";
  const Command* command = kCommands.data();
  if (!arguments.empty()) {
    const auto* named = std::ranges::find(kCommands, arguments.front(), &Command::name);
    if (named == kCommands.end()) {
      reject_misspelt_command(arguments.front());
    } else {
      command = named;
      program += " " + arguments.front();
      arguments.erase(arguments.begin());
    }
  }
  CommandLine line(program, std::string(command->summary), std::move(arguments));
  if (command == kCommands.data()) line.footer(other_commands_text());
  const ExitStatus status = command->run(line);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    fail("cannot write to standard output: {}", system_error_text());
  return status;
}

}  // namespace
}  // namespace onnx_opt::cli

int main(int count, char** words) {
  using namespace onnx_opt::cli;
  const std::vector<std::string> arguments(words + 1, words + count);
  onnx_opt::tune_allocator();
  onnx_opt::serve_runtime_if_child(arguments);
  onnx_opt::prepare_standard_streams();
  onnx_opt::remove_temporary_files_on_signals();
  try {
    return static_cast<int>(dispatch(arguments));
  } catch (const onnx_opt::Error& error) {
    print_error(error.what());
  } catch (const std::system_error& error) {
    print_error(error.what());
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(onnx_opt::text("internal error, please report it: {}", error.what()));
  }
  return static_cast<int>(ExitStatus::Error);
}
