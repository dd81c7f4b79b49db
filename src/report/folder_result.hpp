#pragma once

#include <string>
#include <vector>

#include "report/views.hpp"

namespace onnx_opt {

/// Everything that the reports of a folder's optimization show.
struct FolderResult {
  struct Entry {
    /// Relative to both folders.
    std::string name;
    OptimizeResult result;
  };

  std::string input;
  std::string output;
  /// Either everything is written, or nothing.
  bool written = false;
  std::vector<Entry> models;
  /// The other files.
  std::vector<std::string> copied;
  /// Besides those of each model.
  std::vector<std::string> warnings;
  /// Why nothing was written.
  std::string error;
};

/// The folder's own, and each model's after its name.
std::vector<std::string> all_warnings(const FolderResult& result);

std::string render_report(const FolderResult& result, ReportFormat format);
/// One row for each model. With `explain`, each model's own summary comes first.
std::string summary_text(const FolderResult& result, const TextStyle& style, bool explain);

}  // namespace onnx_opt
