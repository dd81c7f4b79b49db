#pragma once

// CLI11 takes long to compile, so commands declare their arguments through this class and only
// command_line.cpp includes it.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace onnx_opt::cli {

struct ArgumentHelp {
  /// Like "-o" and "--output"; none for a positional argument.
  std::vector<std::string> names;
  /// Empty for a flag.
  std::string value_name;
  std::string help;
  std::string section;
  /// Values to offer; it may take others.
  std::vector<std::string> choices;
  /// For a positional argument.
  bool is_required = false;
};

/// The arguments of one command. Declare them, then call parse(). `names` is like "-o,--output";
/// the first long name is the one that messages use.
class CommandLine {
 public:
  /// Takes one value as it was typed, and may throw Error.
  using Accept = std::function<void(const std::string&)>;
  using Predicate = bool (*)(const std::string&);

  /// `program` is like "onnx-opt diff", and `arguments` are those that follow it.
  CommandLine(const std::string& program, const std::string& summary,
              std::vector<std::string> arguments);
  /// One that only takes note of the declarations: its parse() does nothing, and returns false.
  CommandLine();
  ~CommandLine();

  /// The heading in the help under which later options are listed.
  void section(std::string heading);
  /// The last words of the help.
  void footer(std::string content);

  void positional(const std::string& name, std::string& value, const std::string& help);
  void optional_positional(const std::string& name, std::string& value, const std::string& help);
  void flag(const std::string& names, bool& value, const std::string& help);
  void flag(const std::string& names, const std::function<void()>& accept, const std::string& help);
  /// When it is given twice, the last value counts.
  void option(const std::string& names, const std::string& value_name, const Accept& accept,
              const std::string& help);
  void option(const std::string& names, const std::string& value_name, std::string& value,
              const std::string& help);
  void integer_option(const std::string& names, int64_t least, int64_t most,
                      const std::function<void(int64_t)>& accept, const std::string& help);
  /// Not negative.
  void real_option(const std::string& names, const std::string& value_name,
                   const std::function<void(double)>& accept, const std::string& help);
  /// May be given many times. It also takes each following argument for which `is_value` holds.
  void repeated_option(const std::string& names, const std::string& value_name,
                       const Accept& accept, const std::string& help, Predicate is_value = nullptr);

  /// For the shell to complete the latest argument with.
  void suggest(const std::function<std::vector<std::string>()>& choices);

  const std::vector<ArgumentHelp>& declared() const;

  /// False if the help was asked for and has been printed. Throws Error on bad usage.
  [[nodiscard]] bool parse();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnx_opt::cli
