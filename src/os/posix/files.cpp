#include "os/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"

namespace onnx_opt::files {
namespace {

void (*clean_up_at_end)() = nullptr;

void clean_up_and_die(int signal) {
  clean_up_at_end();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// SIGBUS is how reading a mapped file fails.
void report_lost_input(int /*signal*/) {
  clean_up_at_end();
  [[maybe_unused]] const ssize_t ignored =
      write(STDERR_FILENO, kLostInputMessage.data(), kLostInputMessage.size());
  _exit(2);
}

std::string proc_path(const Descriptor& file) { return text("/proc/self/fd/{}", file.number()); }

/// Whether `path` is, or links to, an entry of /proc/PID/fd or /dev/fd, as /dev/stdout does.
bool names_a_descriptor(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int link = 0; link < kMostLinks && !error; ++link) {
    const std::filesystem::path folder = std::filesystem::canonical(folder_of(path), error);
    if (folder == "/dev/fd" || (folder.filename() == "fd" && folder.native().starts_with("/proc/")))
      return true;
    path = folder / std::filesystem::read_symlink(path, error);
  }
  return false;
}

}  // namespace

Descriptor open_to_read(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

bool is_stream(const std::string& path) {
  // These are links to regular files when the shell redirects them, and must not be replaced.
  if (names_a_descriptor(path)) return true;
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

Descriptor open_stream(const std::string& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
}

Descriptor create(const std::string& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
}

Descriptor create_scratch(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file) unlink(path.c_str());
  return file;
}

Descriptor create_nameless([[maybe_unused]] const std::string& folder) {
#ifdef O_TMPFILE
  Descriptor file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (file && path_exists(proc_path(file))) return file;
#endif
  return Descriptor();
}

bool give_name(const Descriptor& file, const std::string& path) {
  return linkat(AT_FDCWD, proc_path(file).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool create_private_folder(const std::string& path) { return mkdir(path.c_str(), 0700) == 0; }

std::vector<std::string> temporary_folders() {
  const char* chosen = std::getenv("TMPDIR");
  // /tmp is last because it is often memory.
  return {chosen ? chosen : "", "/var/tmp", "/tmp"};
}

void set_permissions(const Descriptor& file, unsigned bits) { fchmod(file.number(), bits); }

bool sync(const Descriptor& file) {
#ifdef __APPLE__
  // There, fsync() leaves the data in the drive's cache. Not every file system has this.
  if (fcntl(file.number(), F_FULLFSYNC) == 0) return true;
#endif
  return fsync(file.number()) == 0 || errno == EINVAL;
}

bool sync_folder(const std::string& path) {
  // A folder that may be written to but not listed cannot be opened.
  const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return !folder || sync(folder);
}

bool replace(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

void free_blocks([[maybe_unused]] const Descriptor& file, [[maybe_unused]] uint64_t offset,
                 [[maybe_unused]] uint64_t size) {
#ifdef FALLOC_FL_PUNCH_HOLE
  [[maybe_unused]] const int ignored =
      fallocate(file.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(offset), static_cast<off_t>(size));
#endif
}

void allow_open_files(size_t count) {
  constexpr size_t kForOtherUses = 256;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || count + kForOtherUses < limit.rlim_cur) return;
  // macOS refuses its own hard limit, which is infinite.
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 2 * (count + kForOtherUses));
  setrlimit(RLIMIT_NOFILE, &limit);
}

const std::byte* map(const Descriptor& file, uint64_t offset, size_t size) {
  const void* start =
      mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), static_cast<off_t>(offset));
  return start == MAP_FAILED ? nullptr : static_cast<const std::byte*>(start);
}

void unmap(Bytes mapping) { munmap(const_cast<std::byte*>(mapping.data()), mapping.size()); }

void evict(Bytes pages) {
  madvise(const_cast<std::byte*>(pages.data()), pages.size(), MADV_DONTNEED);
}

size_t mapping_unit() {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

void on_sudden_end(void (*clean_up)()) {
  clean_up_at_end = clean_up;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup, and in a shell's background jobs, a signal is meant to stay ignored.
    if (std::signal(signal, clean_up_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, report_lost_input);
}

}  // namespace onnx_opt::files
