#pragma once

#include <string>
#include <string_view>

#include "os/descriptor.hpp"

namespace onnx_opt {

/// Whether a committed file and its name are on the disk, and so survive a power cut.
enum class Durability { Synced, None };

/// A file that appears under its name whole or not at all. A device or pipe is written directly.
/// Every failure throws an Error that names the path.
class OutputFile {
 public:
  explicit OutputFile(std::string path, Durability durability = Durability::Synced);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Discards what was not committed.
  ~OutputFile();

  const std::string& path() const { return path_; }
  /// Its owner may still write to it.
  void take_permissions_of(const std::string& other) const;
  void write(Bytes bytes);
  /// Committing does this too.
  void sync_content() const;
  /// Takes the place of whatever has the name.
  void commit();
  /// False if the name is taken.
  [[nodiscard]] bool commit_as_new();

 private:
  void sync_folder() const;
  bool link_as(const std::string& name) const;
  void rename_into_place();
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  /// Empty while the file has no name, and when writing directly.
  std::string temporary_;
  Descriptor file_;
  Durability durability_;
  bool direct_;
};

/// Replaces `path` atomically.
void write_file(const std::string& path, std::string_view content);

/// Throws the Error that writing `path` would, so that it comes before the work. Leaves no trace.
void require_writable(const std::string& path);

/// Whether `path` is a device, a pipe or a standard stream, which has no folder to put files in.
bool is_stream(const std::string& path);

/// Makes SIGINT, SIGTERM and SIGHUP remove unfinished files before they end the process, and turns
/// a file size limit into an Error. A mapped input that is cut short ends the process with a
/// message and status 2. For programs to call once; a library leaves signals alone.
void remove_temporary_files_on_signals();

}  // namespace onnx_opt
