#pragma once

#include <list>
#include <string>
#include <vector>

#include "os/output_file.hpp"

namespace onnx_opt {

/// Files that are all written before any of them gets its name. Unless it is committed, it leaves
/// no trace. Every failure throws an Error that names the path.
class OutputBatch {
 public:
  OutputBatch() = default;
  OutputBatch(const OutputBatch&) = delete;
  OutputBatch& operator=(const OutputBatch&) = delete;
  ~OutputBatch();

  /// With the folders above it, where they are missing.
  void add_folder(const std::string& path);
  /// It will take the place of whatever has the name.
  OutputFile& add_file(const std::string& path);
  /// Its name must still be free at the end. These get their names first.
  OutputFile& add_new_file(const std::string& path);
  /// With the permissions of `source`.
  void add_copy(const std::string& source, const std::string& path);
  bool has(const std::string& path) const;

  void commit();

 private:
  std::vector<std::string> new_folders_;
  std::list<OutputFile> new_files_;
  std::list<OutputFile> files_;
};

}  // namespace onnx_opt
