#pragma once

// The steps with which every operation begins and ends.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/model_file.hpp"
#include "report/views.hpp"

namespace onnx_opt {

/// Reads a model and checks that its nodes are well formed. Every Error names the file.
Model load_model(const std::string& path, Links links, StoredSize* stored = nullptr);

/// The same, for running it: see raise_old_broadcasts().
Model load_runnable(const std::string& path, Links links);

ModelSummary summarize(const Model& model, const std::string& path, const StoredSize& size);

/// Warns of those of `data_files`, which an earlier model at `path` used, that the present one does
/// not. They are never deleted, since a copy of that model may need them.
std::optional<std::string> unused_data_warning(const std::string& path,
                                               std::vector<std::string> data_files);

/// Throws Error if `path` is one of `files`, which hold `contents`, or an input_N.pb in one.
void keep_off(const std::string& path, std::span<const std::string> files,
              std::string_view contents);

/// Throws now the Error that write_reports() would throw after the work, and refuses a report
/// that would replace one of `models`.
void check_report_paths(std::span<const std::string> paths, const std::vector<std::string>& models);

/// Writes each report in the format that its extension names.
void write_reports(std::span<const std::string> paths,
                   const std::function<std::string(ReportFormat)>& render);

}  // namespace onnx_opt
