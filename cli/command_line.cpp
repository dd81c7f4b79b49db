#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <map>
#include <optional>
#include <utility>

#include "api/option_text.hpp"
#include "api/spelling.hpp"
#include "base/error.hpp"
#include "cli/other_tools.hpp"

namespace onnx_opt::cli {
namespace {

constexpr float kLongNameColumn = 6;
constexpr size_t kHelpColumn = 30;
constexpr size_t kHelpWidth = 68;

std::string main_name(const std::string& names) {
  return split_words(names.substr(names.find("--"))).front();
}

}  // namespace

struct CommandLine::State {
  CLI::App app;
  std::vector<std::string> arguments;
  std::string usage;
  std::string section = "Options";
  std::vector<ArgumentHelp> declared;
  bool only_declares = false;
  /// By each name of the options that take a run of values.
  std::map<std::string, Predicate> value_tests;

  void note(const std::string& names, const std::string& value_name, const std::string& help) {
    const bool is_option = names.starts_with('-');
    declared.push_back({is_option ? split_words(names) : std::vector<std::string>(),
                        is_option ? value_name : names, help, section});
  }

  CLI::Option* add(const std::string& names, const std::string& value_name, const Accept& accept,
                   const std::string& help) {
    const auto accept_all = [accept](const CLI::results_t& values) {
      std::ranges::for_each(values, accept);
      return true;
    };
    note(names, value_name, help);
    return app.add_option(names, accept_all, help)->type_name(value_name)->group(section);
  }

  /// Spells `--dim a=1 b=2 in.onnx` as `--dim a=1 --dim b=2 in.onnx`, since CLI11 would take either
  /// one value or the file too.
  std::vector<std::string> with_one_value_per_option() const {
    std::vector<std::string> result;
    auto open = value_tests.end();
    bool has_value = false;
    for (const std::string& argument : arguments) {
      if (open != value_tests.end() && !has_value) {
        has_value = true;
      } else if (open != value_tests.end() && !argument.starts_with("--") &&
                 open->second(argument)) {
        result.push_back(open->first);
      } else {
        const size_t equals = argument.find('=');
        open = value_tests.find(argument.substr(0, equals));
        has_value = equals != std::string::npos;
      }
      result.push_back(argument);
    }
    return result;
  }

  /// CLI11 leaves these to us, so that the message can offer the nearest option.
  void reject_unknown_arguments() const {
    std::vector<std::string> unknown = app.remaining();
    std::erase(unknown, "--");
    if (unknown.empty()) return;
    const auto option = std::ranges::find_if(unknown, [](auto& a) { return a.starts_with('-'); });
    if (option == unknown.end()) {
      fail("unexpected argument '{}'. See {} --help", unknown.front(), app.get_name());
    }
    std::vector<std::string> known;
    for (const CLI::Option* declared : app.get_options()) {
      for (const std::string& name : declared->get_lnames()) known.push_back("--" + name);
    }
    const std::string name = option->substr(0, option->find('='));
    if (const auto advice = advice_for_foreign_option(name))
      fail("unknown option {}. {}", name, *advice);
    if (const auto nearest = nearest_name(name, known)) {
      fail("unknown option {}. Did you mean {}?", name, *nearest);
    }
    fail("unknown option {}. See {} --help", name, app.get_name());
  }
};

CommandLine::CommandLine(const std::string& program, const std::string& summary,
                         std::vector<std::string> arguments)
    : state_(std::make_unique<State>()) {
  state_->arguments = std::move(arguments);
  state_->usage = "Usage: " + program + " [OPTIONS]";
  CLI::App& app = state_->app;
  app.usage([this] { return state_->usage; });
  app.name(program)->description(summary)->allow_extras();
  const CLI::Option* help =
      app.set_help_flag("-h,--help", "Show this help")->group(state_->section);
  state_->note(help->get_name(/*positional=*/false, /*all_options=*/true), "",
               help->get_description());
  app.get_formatter()->column_width(kHelpColumn);
  app.get_formatter()->long_option_alignment_ratio(kLongNameColumn / kHelpColumn);
  app.get_formatter()->right_column_width(kHelpWidth);
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->label("POSITIONALS", "Arguments");
  app.get_formatter()->label("REQUIRED", "");
}

CommandLine::CommandLine() : CommandLine("onnx-opt", "", {}) { state_->only_declares = true; }

CommandLine::~CommandLine() = default;

void CommandLine::section(std::string heading) { state_->section = std::move(heading); }

void CommandLine::footer(std::string content) { state_->app.footer(std::move(content)); }

void CommandLine::positional(const std::string& name, std::string& value, const std::string& help) {
  optional_positional(name, value, help);
  state_->app.get_option(name)->required();
  state_->declared.back().is_required = true;
}

void CommandLine::optional_positional(const std::string& name, std::string& value,
                                      const std::string& help) {
  state_->usage += " " + name;
  state_->add(name, "", [&value](const std::string& given) { value = given; }, help);
}

void CommandLine::flag(const std::string& names, bool& value, const std::string& help) {
  flag(names, [&value] { value = true; }, help);
}

void CommandLine::flag(const std::string& names, const std::function<void()>& accept,
                       const std::string& help) {
  state_->note(names, "", help);
  state_->app.add_flag_callback(names, accept, help)->group(state_->section);
}

void CommandLine::option(const std::string& names, const std::string& value_name,
                         const Accept& accept, const std::string& help) {
  state_->add(names, value_name, accept, help)->take_last();
}

void CommandLine::option(const std::string& names, const std::string& value_name,
                         std::string& value, const std::string& help) {
  option(names, value_name, [&value](const std::string& given) { value = given; }, help);
}

void CommandLine::integer_option(const std::string& names, int64_t least, int64_t most,
                                 const std::function<void(int64_t)>& accept,
                                 const std::string& help) {
  const auto convert = [=](const std::string& given) {
    const std::optional<int64_t> number = parse_integer(given);
    if (!number || *number < least || *number > most) {
      fail("{} takes a whole number from {} to {}, not '{}'", main_name(names), least, most, given);
    }
    accept(*number);
  };
  option(names, "N", convert, help);
}

void CommandLine::real_option(const std::string& names, const std::string& value_name,
                              const std::function<void(double)>& accept, const std::string& help) {
  const auto convert = [=](const std::string& given) {
    const std::optional<double> number = parse_real(given);
    if (!number || *number < 0) {
      fail("{} takes a number that is not negative, not '{}'", main_name(names), given);
    }
    accept(*number);
  };
  option(names, value_name, convert, help);
}

void CommandLine::repeated_option(const std::string& names, const std::string& value_name,
                                  const Accept& accept, const std::string& help,
                                  Predicate is_value) {
  state_->add(names, value_name, accept, help)->take_all();
  if (!is_value) return;
  for (const std::string& name : split_words(names)) state_->value_tests[name] = is_value;
}

void CommandLine::suggest(const std::function<std::vector<std::string>()>& choices) {
  if (state_->only_declares) state_->declared.back().choices = choices();
}

const std::vector<ArgumentHelp>& CommandLine::declared() const { return state_->declared; }

bool CommandLine::parse() {
  if (state_->only_declares) return false;
  std::vector<std::string> reversed = state_->with_one_value_per_option();
  std::ranges::reverse(reversed);
  try {
    state_->app.parse(std::move(reversed));
  } catch (const CLI::CallForHelp&) {
    std::fputs(state_->app.help().c_str(), stdout);
    return false;
  } catch (const CLI::ParseError& error) {
    fail("{}. See {} --help", error.what(), state_->app.get_name());
  }
  state_->reject_unknown_arguments();
  return true;
}

}  // namespace onnx_opt::cli
