#pragma once

// The options that mean the same in every command that has them.

#include <optional>
#include <string>
#include <vector>

#include "api/feeds.hpp"
#include "cli/command_line.hpp"
#include "io/links.hpp"
#include "runner/runtime.hpp"

namespace onnx_opt::cli {

/// --input-shape and --dim
void add_shape_options(CommandLine& line, FeedOptions& feeds);
/// --inputs and --seed
void add_feed_options(CommandLine& line, FeedOptions& feeds);
/// --rtol and --atol
void add_tolerance_options(CommandLine& line, std::optional<double>& rtol,
                           std::optional<double>& atol);
/// --runtime, --runtime-library and --runtime-op-library
void add_runtime_options(CommandLine& line, RuntimeOptions& runtime);
/// --follow-links
void add_links_option(CommandLine& line, Links& links);
void add_threads_option(CommandLine& line, int& threads);
void add_report_option(CommandLine& line, std::vector<std::string>& paths);
void add_quiet_option(CommandLine& line, bool& quiet);

/// Takes the shapes in one argument, as --input-shape does.
void add_input_shape_option(CommandLine& line, const std::string& names, bool overwrite,
                            FeedOptions& feeds, const std::string& help);

}  // namespace onnx_opt::cli
