#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/text.hpp"
#include "os/child_life.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#else
extern char** environ;
#endif

namespace onnx_opt {
namespace {

/// Repeats a system call that a signal cut short.
template <class Call>
auto uninterrupted(const Call& call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

int wait_for(pid_t id) {
  int status = 0;
  uninterrupted([&] { return waitpid(id, &status, 0); });
  return status;
}

/// Sockets, since only they can be written to without the risk of SIGPIPE.
struct Pipe {
  Descriptor reading;
  Descriptor writing;
};

Pipe open_pipe() {
  std::array<int, 2> ends{};
  require_started(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// Otherwise the parent's pipes and channels would stay open for as long as this child lives.
void close_files_except(std::initializer_list<int> kept) {
  std::vector<int> numbers;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/fd", ignored))
    numbers.push_back(std::stoi(entry.path().filename()));
  for (const int number : numbers) {
    if (number > STDERR_FILENO && std::ranges::find(kept, number) == kept.end()) close(number);
  }
}

void drop_signal_handlers() {
  // Ctrl-C reaches the whole process group, and the child is to end only after its parent.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) std::signal(signal, SIG_DFL);
}

/// It leaves no core dump, and on Linux is the first to be killed when memory runs out.
void become_expendable() {
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  const Descriptor score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const bool ignored = score.write_all(bytes_of("1000"));
}

}  // namespace

const PythonNames kPythonNames{"python3", "bin/python", "bin/python"};

void Channel::send(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted(
        [&] { return ::send(output_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL); });
    if (count < 0) throw ChannelClosed();
    bytes = bytes.subspan(count);
  }
}

bool Channel::stirs_within(double seconds) const {
  pollfd watched{.fd = input_.number(), .events = POLLIN};
  const auto milliseconds = static_cast<int>(std::clamp<double>(seconds * 1000, 0, INT_MAX));
  return uninterrupted([&] { return poll(&watched, 1, milliseconds); }) != 0;
}

ChildProcess::ChildProcess(ChildWork work, const std::string& folder) : log_(open_log()) {
  Pipe down = open_pipe();
  Pipe up = open_pipe();
  Pipe lifeline = open_pipe();
#ifdef __GLIBC__
  // Free pages that the child inherited would hide as much of its own use of memory.
  malloc_trim(0);
#endif
  process_ = fork();
  require_started(process_ >= 0);
  if (process_ == 0) {
    drop_signal_handlers();
    become_expendable();
    dup2(log_.number(), STDOUT_FILENO);
    dup2(log_.number(), STDERR_FILENO);
    for (Descriptor* parents : {&down.writing, &up.reading, &lifeline.writing}) parents->close();
    close_files_except({down.reading.number(), up.writing.number(), lifeline.reading.number()});
    live_as_child(work, {std::move(down.reading), std::move(up.writing)}, lifeline.reading, folder);
  }
  channel_ = {std::move(up.reading), std::move(down.writing)};
  lifeline_ = std::move(lifeline.writing);
}

std::string ChildProcess::stop() {
  const auto id = static_cast<pid_t>(std::exchange(process_, 0));
  if (id == 0) return "";
  kill(id, SIGKILL);
  const int status = wait_for(id);
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                             : text("exit status {}", WEXITSTATUS(status));
}

void work_if_child(ChildWork /*work*/, std::span<const std::string> /*arguments*/) {}

std::optional<std::string> last_line_printed_by(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  const Descriptor log = open_log();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, log.number(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t id = 0;
  const int error = posix_spawnp(&id, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0 || wait_for(id) != 0) return std::nullopt;
  return last_line_of(log);
}

}  // namespace onnx_opt
