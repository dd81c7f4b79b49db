#include "os/output_file.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/scratch.hpp"

namespace onnx_opt {
namespace {

namespace fs = std::filesystem;

/// The temporary names that exist now, in a form that a signal handler may read.
std::array<std::atomic<const char*>, 256> unfinished_files;

void replace_unfinished(const char* from, const char* to) {
  for (auto& slot : unfinished_files) {
    const char* expected = from;
    if (slot.compare_exchange_strong(expected, to)) return;
  }
}

void remove_unfinished() {
  for (const auto& slot : unfinished_files) {
    if (const char* path = slot.load()) unlink(path);
  }
}

unsigned bits_of(fs::perms permissions) {
  return static_cast<unsigned>(permissions & fs::perms::all);
}

std::string_view advice_for(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return "Create the folder first";
    case ENOSPC:
#ifdef EDQUOT
    case EDQUOT:
#endif
    case EFBIG:
      return "Free some space or write to another disk";
    case EFAULT:
      return "An input file shrank during the run; run again once nothing else writes to it";
    case EISDIR:
      return "Name a file inside it";
    default:
      return "Choose another destination";
  }
}

}  // namespace

bool is_stream(const std::string& path) { return files::is_stream(path); }

OutputFile::OutputFile(std::string path, Durability durability)
    : path_(std::move(path)), durability_(durability), direct_(is_stream(path_)) {
  if (path_.empty()) fail("the destination's name is empty");
  if (direct_) {
    file_ = files::open_stream(path_);
    if (!file_) fail_with_errno();
    return;
  }

  std::error_code error;
  const fs::file_status earlier = fs::status(path_, error);
  const bool replaces = fs::exists(earlier);
  if (!fs::status_known(earlier) || fs::is_directory(earlier)) {
    errno = error ? error.default_error_condition().value() : EISDIR;
    fail_with_errno();
  }
  // A rename would succeed, but a file made read-only is meant to be kept.
  if (replaces && access(path_.c_str(), W_OK) != 0) fail_with_errno();

  file_ = files::create_nameless(folder_of(path_));
  if (!file_) {
    temporary_ = temporary_name_in(folder_of(path_));
    file_ = files::create(temporary_);
    if (!file_) fail_with_errno();
    replace_unfinished(nullptr, temporary_.c_str());
  }
  if (replaces) files::set_permissions(file_, bits_of(earlier.permissions()));
}

OutputFile::~OutputFile() {
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());
  replace_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::take_permissions_of(const std::string& other) const {
  std::error_code error;
  const fs::perms permissions = fs::status(other, error).permissions();
  if (!direct_ && !error)
    files::set_permissions(file_, bits_of(permissions | fs::perms::owner_write));
}

void OutputFile::write(Bytes bytes) {
  if (!file_.write_all(bytes)) fail_with_errno();
}

void OutputFile::commit() {
  if (direct_) return;
  sync_content();
  rename_into_place();
  sync_folder();
}

bool OutputFile::commit_as_new() {
  if (direct_) return true;
  sync_content();
  if (!link_as(path_)) {
    // Some file systems have no hard links; there the check and the rename are two steps.
    if (std::error_code absent; fs::exists(fs::symlink_status(path_, absent))) return false;
    rename_into_place();
  }
  sync_folder();
  return true;
}

void OutputFile::sync_content() const {
  if (durability_ == Durability::Synced && !files::sync(file_)) fail_with_errno();
}

void OutputFile::sync_folder() const {
  if (durability_ == Durability::Synced && !files::sync_folder(folder_of(path_))) fail_with_errno();
}

bool OutputFile::link_as(const std::string& name) const {
  if (temporary_.empty()) return files::give_name(file_, name);
  std::error_code error;
  fs::create_hard_link(temporary_, name, error);
  return !error;
}

void OutputFile::rename_into_place() {
  if (temporary_.empty()) {
    std::string name = temporary_name_in(folder_of(path_));
    if (!link_as(name)) fail_with_errno();
    temporary_ = std::move(name);
    replace_unfinished(nullptr, temporary_.c_str());
  }
  if (!file_.close() || !files::replace(temporary_, path_)) fail_with_errno();
}

void OutputFile::fail_with_errno() const {
  const std::string_view advice = advice_for(errno);
  fail("cannot write {}: {}. {}", path_, system_error_text(), advice);
}

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.write(bytes_of(content));
  file.commit();
}

void require_writable(const std::string& path) {
  // Opening and closing a pipe would end its reader's input.
  if (!is_stream(path)) const OutputFile probe(path);
}

void remove_temporary_files_on_signals() { files::on_sudden_end(remove_unfinished); }

}  // namespace onnx_opt
