#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "os/mapped_file.hpp"

namespace onnx_opt {

/// A temporary file without a name, which vanishes with the process.
class ScratchFile {
 public:
  /// The file goes in `folder`; if that is empty or unwritable, in $TMPDIR, /var/tmp or /tmp.
  explicit ScratchFile(const std::string& folder);

  /// A copy of `bytes` on disk, or null if there is no room. It may outlive this object, and its
  /// blocks are freed with it.
  std::shared_ptr<const MappedFile> store(Bytes bytes);

 private:
  std::shared_ptr<const Descriptor> file_;
  uint64_t end_ = 0;
};

/// A private folder in $TMPDIR, /var/tmp or /tmp, which lasts as long as this object.
class TemporaryFolder {
 public:
  /// Throws std::system_error.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove(); }

  const std::string& path() const { return path_; }
  void remove() const;

 private:
  std::string path_;
};

}  // namespace onnx_opt
