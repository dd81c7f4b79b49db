#include <algorithm>
#include <array>

#include "api/spelling.hpp"
#include "base/error.hpp"
#include "cli/manual.hpp"

namespace onnx_opt::cli {
namespace {

using Commands = std::span<const CommandHelp>;

bool takes_path(const ArgumentHelp& argument) {
  constexpr std::array<std::string_view, 5> kPathNames{"DEST", "FILE", "FOLDER", "FEEDS", "OUT"};
  return argument.choices.empty() &&
         (argument.names.empty() || std::ranges::count(kPathNames, argument.value_name) > 0);
}

std::string command_names(Commands commands, std::string_view separator) {
  std::vector<std::string> names;
  for (const CommandHelp& command : commands) names.push_back(command.name);
  return join(names, separator);
}

/// With a backslash before each of the `special` letters.
std::string escaped(std::string_view content, std::string_view special) {
  std::string result;
  for (const char letter : content) {
    if (special.find(letter) != special.npos) result += '\\';
    result += letter;
  }
  return result;
}

std::string bash_script(Commands commands) {
  std::string values;
  std::string words;
  for (const CommandHelp& command : commands) {
    std::string offered;
    for (const ArgumentHelp& argument : command.arguments) {
      offered += " " + join(argument.names.empty() ? argument.choices : argument.names, " ");
      if (argument.value_name.empty()) continue;
      for (const std::string& name : argument.names) {
        values +=
            text("    {},{}) {}; return ;;\n", command.name, name,
                 takes_path(argument) ? "compopt -o default"
                                      : text("_onnx_opt_offer {}", join(argument.choices, " ")));
      }
    }
    words += text("    {}) words=({}) ;;\n", command.name, offered);
  }
  return text(R"(_onnx_opt_offer() {{
  local word
  for word; do [[ $word == "$current"* ]] && COMPREPLY+=("$word"); done
}}

_onnx_opt() {{
  local current=$2 previous=$3 command={0} words
  COMPREPLY=()
  # Bash splits --option=value into three words.
  if [[ $previous == = ]]; then previous=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  if ((COMP_CWORD > 1)); then
    case ${{COMP_WORDS[1]}} in {1}) command=${{COMP_WORDS[1]}} ;; esac
  fi
  case $command,$previous in
{3}  esac
  case $command in
{4}  esac
  if ((COMP_CWORD == 1)); then words+=({2}); fi
  # Without a letter to go by, Bash is to offer the files.
  if [[ -n $current ]]; then _onnx_opt_offer "${{words[@]}}"; fi
  if [[ $current != -* ]] && ((${{#COMPREPLY[@]}})); then
    compopt -o filenames
    mapfile -t -O ${{#COMPREPLY[@]}} COMPREPLY < <(compgen -f -- "$current")
  fi
  compopt -o default
}}

complete -F _onnx_opt onnx-opt
)",
              commands.front().name, command_names(commands, "|"), command_names(commands, " "),
              values, words);
}

/// One specification for _arguments for each name.
std::string zsh_specifications(const ArgumentHelp& argument) {
  const std::string action = takes_path(argument)       ? "_files"
                             : argument.choices.empty() ? " "
                                                        : text("({})", join(argument.choices, " "));
  const std::string value =
      argument.value_name.empty() ? "" : text(":{}:{}", escaped(argument.value_name, ":"), action);
  const auto line = [](const std::string& specification) {
    return text(" \\\n      \"{}\"", escaped(specification, "\"$`\\"));
  };
  std::string lines = argument.names.empty() ? line(value) : "";
  for (const std::string& name : argument.names) {
    const bool takes_equals = !value.empty() && name.starts_with("--");
    lines += line(
        text("*{}{}[{}]{}", name, takes_equals ? "=" : "", escaped(argument.help, "[]:"), value));
  }
  return lines;
}

std::string zsh_script(Commands commands) {
  std::string cases;
  for (const CommandHelp& command : commands) {
    cases += text("    {}) _arguments", command.name);
    for (const ArgumentHelp& argument : command.arguments) cases += zsh_specifications(argument);
    cases += " ;;\n";
  }
  return text(R"(#compdef onnx-opt

_onnx-opt() {{
  local command={0}
  if ((CURRENT == 2)); then
    compadd {2}
  elif [[ $words[2] == ({1}) ]]; then
    command=$words[2]
    shift words
    ((CURRENT--))
  fi
  case $command in
{3}  esac
}}

# The file may be loaded from $fpath, or sourced.
if [[ $funcstack[1] == _onnx-opt ]]; then _onnx-opt "$@"; else compdef _onnx-opt onnx-opt; fi
)",
              commands.front().name, command_names(commands, "|"), command_names(commands, " "),
              cases);
}

std::string fish_options(const ArgumentHelp& argument) {
  std::string options;
  for (const std::string& name : argument.names) {
    const bool is_long = name.starts_with("--");
    options += text(" {} {}", is_long ? "-l" : "-s", name.substr(is_long ? 2 : 1));
  }
  if (!argument.names.empty() && !argument.value_name.empty())
    options += takes_path(argument) ? " -r" : " -x";
  if (!argument.choices.empty()) options += text(" -f -a '{}'", join(argument.choices, " "));
  return options;
}

std::string fish_script(Commands commands) {
  std::string script;
  const auto add = [&](const std::string& condition, const std::string& options,
                       const std::string& help) {
    script +=
        text("complete -c onnx-opt -n '{}'{} -d '{}'\n", condition, options, escaped(help, "'\\"));
  };
  for (const CommandHelp& command : commands) {
    add("__fish_is_first_arg", " -a " + command.name, command.summary);
    const std::string condition =
        &command == commands.data()
            ? "not __fish_seen_subcommand_from " + command_names(commands.subspan(1), " ")
            : "__fish_seen_subcommand_from " + command.name;
    for (const ArgumentHelp& argument : command.arguments) {
      const std::string options = fish_options(argument);
      if (!options.empty()) add(condition, options, argument.help);
    }
  }
  return script;
}

struct Shell {
  std::string_view name;
  std::string (*script)(Commands);
};
constexpr std::array kShells{Shell{"bash", bash_script}, Shell{"zsh", zsh_script},
                             Shell{"fish", fish_script}};

}  // namespace

std::vector<std::string> shell_names() {
  std::vector<std::string> names(kShells.size());
  std::ranges::transform(kShells, names.begin(), &Shell::name);
  return names;
}

std::string completion_script(const std::string& shell, Commands commands) {
  const auto* found = std::ranges::find(kShells, shell, &Shell::name);
  if (found == kShells.end())
    fail("there are no completions for '{}'. {}", shell, name_advice(shell, shell_names()));
  return found->script(commands);
}

}  // namespace onnx_opt::cli
