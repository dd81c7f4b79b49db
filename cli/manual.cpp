#include "cli/manual.hpp"

#include "api/version.hpp"
#include "base/text.hpp"

namespace onnx_opt::cli {
namespace {

constexpr std::string_view kEnding = R"(.SH EXIT STATUS
.TP
0
Done.
.TP
1
A check failed: the models differ, or a requirement or an error budget is not met.
.TP
2
Bad usage or bad input.
.SH SEE ALSO
The pages in
.IR share/doc/onnx\-opt/docs ,
or in the folder
.I docs
of the source.
)";

/// Also safe at the start of a line, where a dot or a quote would be a request.
std::string roff(std::string_view content) {
  std::string result = R"(\&)";
  for (const char letter : content) {
    if (letter == '-' || letter == '\\') result += '\\';
    result += letter == '\\' ? 'e' : letter;
  }
  return result;
}

std::string synopsis(const CommandHelp& command, bool is_default) {
  std::string line = text(R"(\fBonnx\-opt\fR {}\fB{}\fR{} [\fIOPTIONS\fR])", is_default ? "[" : "",
                          command.name, is_default ? "]" : "");
  for (const ArgumentHelp& argument : command.arguments) {
    if (!argument.names.empty()) continue;
    const std::string name = text(R"(\fI{}\fR)", roff(argument.value_name));
    line += argument.is_required ? " " + name : " [" + name + "]";
  }
  return line + "\n.br\n";
}

std::string description(const CommandHelp& command) {
  std::string page = text(".SH \"onnx\\-opt {}\"\n{}.\n", command.name, roff(command.summary));
  std::string section = "Options";
  for (const ArgumentHelp& argument : command.arguments) {
    if (argument.section != section) page += text(".SS {}\n", section = argument.section);
    const std::string names = join(argument.names, ", ");
    page += text(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}\n", roff(names), names.empty() ? "" : " ",
                 roff(argument.value_name), roff(argument.help));
  }
  return page;
}

}  // namespace

std::string manual_page(std::span<const CommandHelp> commands) {
  std::string page = text(".TH ONNX\\-OPT 1 \"\" \"onnx\\-opt {}\"\n", version_number());
  page += text(".SH NAME\nonnx\\-opt \\- {}\n.SH SYNOPSIS\n", commands.front().summary);
  for (const CommandHelp& command : commands)
    page += synopsis(command, &command == commands.data());
  for (const CommandHelp& command : commands) page += description(command);
  return page + std::string(kEnding);
}

}  // namespace onnx_opt::cli
