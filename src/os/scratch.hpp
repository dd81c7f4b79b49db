#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "os/mapped_file.hpp"

namespace onnx_opt {

/// A hidden name that is all but certain to be free.
std::string temporary_name_in(const std::string& folder);

/// A file that vanishes once it is closed: in `folder`, or if that is empty or unwritable, in the
/// system's temporary folder. Empty on failure.
Descriptor open_scratch(const std::string& folder);

/// A temporary file without a name, which vanishes with the process.
class ScratchFile {
 public:
  /// `folder` is as for open_scratch().
  explicit ScratchFile(const std::string& folder);

  /// A copy of `bytes` on disk, or null if there is no room. It may outlive this object, and its
  /// blocks are freed with it.
  std::shared_ptr<const MappedFile> store(Bytes bytes);

 private:
  std::shared_ptr<const Descriptor> file_;
  uint64_t end_ = 0;
};

/// A private folder in the system's temporary folder, which lasts as long as this object.
class TemporaryFolder {
 public:
  /// Throws std::system_error.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace onnx_opt
