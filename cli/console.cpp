#include "cli/console.hpp"

#include <cstdio>

#include "report/escape.hpp"
#include "report/terminal.hpp"

namespace onnx_opt::cli {
namespace {

/// One line, never wrapped, so that it can be searched for in a log.
void print_message(std::string_view label, Colour colour, std::string_view message) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s %s\n", painted(label, colour, style_of(stderr)).c_str(),
               printable(message).c_str());
}

}  // namespace

void print(std::string_view content) { std::fwrite(content.data(), 1, content.size(), stdout); }

void print_error(std::string_view message) { print_message("error:", Colour::Red, message); }

void print_warnings(std::span<const std::string> warnings) {
  for (const std::string& warning : warnings) print_message("warning:", Colour::Yellow, warning);
}

void print_notes(std::span<const std::string> notes) {
  for (const std::string& note : notes) print_message("note:", Colour::Cyan, note);
}

}  // namespace onnx_opt::cli
