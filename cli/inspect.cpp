#include "api/inspect.hpp"

#include <filesystem>
#include <utility>

#include "api/tensor_list.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/common_options.hpp"
#include "cli/console.hpp"

namespace onnx_opt::cli {

ExitStatus inspect_command(CommandLine& line) {
  std::string model;
  std::string pattern;
  bool nodes = false;
  Links links = Links::Inside;
  line.positional("MODEL", model, "The model to describe");
  line.optional_positional("PATTERN", pattern, "With --nodes: a part of a name or an operator");
  line.flag("--nodes", nodes, "List the tensors, with their types and shapes, for --from and --to");
  add_links_option(line, links);
  if (!line.parse()) return ExitStatus::Done;
  if (!nodes && !pattern.empty())
    fail("unexpected argument '{}': a pattern needs --nodes", pattern);
  // As in `inspect --nodes PATTERN MODEL`.
  std::error_code absent;
  if (!std::filesystem::is_regular_file(model, absent) &&
      std::filesystem::is_regular_file(pattern, absent))
    std::swap(model, pattern);
  print(nodes ? tensor_list_text(list_tensors(model, pattern, links), style_of(stdout))
              : overview_text(inspect(model, links), style_of(stdout)));
  return ExitStatus::Done;
}

}  // namespace onnx_opt::cli
