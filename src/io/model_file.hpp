#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/links.hpp"
#include "ir/model.hpp"

namespace onnx_opt {

class OutputBatch;

/// How a model was, or would be, laid out on disk.
struct StoredSize {
  /// Of the model file and the external data that it refers to.
  uint64_t bytes = 0;
  bool external_data = false;
  /// The paths of the data files that were read.
  std::vector<std::string> data_files;
};

/// Maps the file; the model's large tensors point into it. Throws Error on bad input.
Model read_model(const std::string& path, StoredSize* stored = nullptr,
                 Links links = Links::Inside);

/// The existing data files that the model at `path` refers to; none if it is no readable model.
std::vector<std::string> data_files_of(const std::string& path);

struct WriteOptions {
  /// A model that would pass protobuf's limit of 2 GiB uses external data regardless.
  bool external_data = false;
  /// Whether to describe every value whose type shape analysis has proved.
  bool value_info = true;
  /// A copy that is run and then thrown away. It is not synced, and has every port of the graph.
  bool is_scratch = false;
  /// Follows the model's name in that of its data file.
  std::string data_suffix = ".data";
  /// If given, the files get their names only when this is committed.
  OutputBatch* batch = nullptr;
};

struct WrittenModel {
  StoredSize size;
  /// The path of the external data; empty if there is none.
  std::string data_file;
};

/// Replaces `path` atomically. The model's names must be settled (settle_names).
WrittenModel write_model(const Model& model, const std::string& path,
                         const WriteOptions& options = {});

/// What write_model would take, give or take the data file's name. Reads no weights.
StoredSize written_size(const Model& model, const WriteOptions& options = {});

}  // namespace onnx_opt
