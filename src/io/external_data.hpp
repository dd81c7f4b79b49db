#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "io/file_storage.hpp"
#include "io/links.hpp"
#include "io/wire.hpp"
#include "os/output_batch.hpp"

namespace onnx_opt {

/// Bytes, and what keeps them alive.
struct StoredBytes {
  std::shared_ptr<const Storage> storage;
  Bytes bytes;
};

/// The data files beside one model, each mapped once.
class DataFiles {
 public:
  DataFiles(std::string model_path, Links links)
      : model_path_(std::move(model_path)), links_(links) {}

  /// Throws Error if the location leaves the model's folder, or the file is missing or short.
  StoredBytes read(const std::string& location, uint64_t offset, uint64_t length);
  /// Of all files read so far.
  uint64_t total_bytes() const;
  std::vector<std::string> paths() const;
  void release_pages() const;

 private:
  std::shared_ptr<const FileStorage> map(const std::string& location);

  std::string model_path_;
  Links links_;
  std::unordered_map<std::string, std::shared_ptr<const FileStorage>> files_;
  std::map<std::string, uint64_t> sizes_;
};

struct DataFileName {
  /// Relative to the model's folder.
  std::string location;
  /// A file of this name has this very content.
  bool already_there = false;
};

/// The model's name with `suffix`, or if other content has that name or will have it when `batch`
/// is committed, one with a hash of `content` too. `batch` may be null.
DataFileName choose_data_file(const std::string& model_path, const std::string& suffix,
                              const Rope& content, const OutputBatch* batch);

}  // namespace onnx_opt
