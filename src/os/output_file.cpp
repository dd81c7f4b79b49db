#include "os/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <random>

#include "base/error.hpp"

namespace onnx_opt {
namespace {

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

void remove_unfinished_and_die(int signal) {
  remove_unfinished();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// SIGBUS is how reading a mapped file fails.
void report_lost_input(int /*signal*/) {
  constexpr std::string_view kMessage =
      "error: an input file shrank or became unreadable during the run. Run again once nothing "
      "else writes to it\n";
  remove_unfinished();
  [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(2);
}

std::string temporary_name_beside(const std::string& path) {
  std::random_device random;
  return text("{}/.onnx-opt-{:08x}{:08x}.tmp", folder_of(path), random(), random());
}

std::string proc_path(const Descriptor& file) { return text("/proc/self/fd/{}", file.number()); }

/// A file without a name vanishes even when the process is killed outright. Only Linux has them,
/// and not on every file system.
Descriptor open_nameless([[maybe_unused]] const std::string& folder) {
#ifdef O_TMPFILE
  Descriptor file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (file && path_exists(proc_path(file))) return file;
#endif
  return Descriptor();
}

/// A file system that cannot sync says so with EINVAL, and then nothing more can be done.
bool sync(const Descriptor& file) { return fsync(file.number()) == 0 || errno == EINVAL; }

/// Whether `path` is, or links to, an entry of /proc/PID/fd, as /dev/stdout and /dev/fd/1 do.
bool names_a_descriptor(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int link = 0; link < kMostLinks && !error; ++link) {
    const std::filesystem::path folder = std::filesystem::canonical(folder_of(path), error);
    if (folder.filename() == "fd" && folder.native().starts_with("/proc/")) return true;
    path = folder / std::filesystem::read_symlink(path, error);
  }
  return false;
}

std::string_view advice_for(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return "Create the folder first";
    case ENOSPC:
    case EDQUOT:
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

bool is_stream(const std::string& path) {
  // These are links to regular files when the shell redirects them, and must not be replaced.
  if (names_a_descriptor(path)) return true;
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

OutputFile::OutputFile(std::string path, Durability durability)
    : path_(std::move(path)), durability_(durability), direct_(is_stream(path_)) {
  if (path_.empty()) fail("the destination's name is empty");
  if (direct_) {
    file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!file_) fail_with_errno();
    return;
  }

  struct stat earlier{};
  const bool replaces = stat(path_.c_str(), &earlier) == 0;
  if (!replaces && errno != ENOENT) fail_with_errno();
  if (replaces && S_ISDIR(earlier.st_mode)) {
    errno = EISDIR;
    fail_with_errno();
  }
  // A rename would succeed, but a file made read-only is meant to be kept.
  if (replaces && access(path_.c_str(), W_OK) != 0) fail_with_errno();

  file_ = open_nameless(folder_of(path_));
  if (!file_) {
    temporary_ = temporary_name_beside(path_);
    file_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file_) fail_with_errno();
    replace_unfinished(nullptr, temporary_.c_str());
  }
  if (replaces) fchmod(file_.number(), earlier.st_mode & 0777);
}

OutputFile::~OutputFile() {
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());
  replace_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::take_permissions_of(const std::string& other) const {
  struct stat status{};
  if (!direct_ && stat(other.c_str(), &status) == 0)
    fchmod(file_.number(), (status.st_mode & 0777) | S_IWUSR);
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
    struct stat existing{};
    if (lstat(path_.c_str(), &existing) == 0) return false;
    rename_into_place();
  }
  sync_folder();
  return true;
}

void OutputFile::sync_content() const {
  if (durability_ == Durability::Synced && !sync(file_)) fail_with_errno();
}

void OutputFile::sync_folder() const {
  if (durability_ == Durability::None) return;
  // A folder that may be written to but not listed cannot be opened.
  const Descriptor folder(open(folder_of(path_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder && !sync(folder)) fail_with_errno();
}

bool OutputFile::link_as(const std::string& name) const {
  const std::string source = temporary_.empty() ? proc_path(file_) : temporary_;
  return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

void OutputFile::rename_into_place() {
  if (temporary_.empty()) {
    std::string name = temporary_name_beside(path_);
    if (!link_as(name)) fail_with_errno();
    temporary_ = std::move(name);
    replace_unfinished(nullptr, temporary_.c_str());
  }
  if (!file_.close() || std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno();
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

void remove_temporary_files_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup, and in a shell's background jobs, a signal is meant to stay ignored.
    if (std::signal(signal, remove_unfinished_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, report_lost_input);
}

}  // namespace onnx_opt
