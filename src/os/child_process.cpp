#include "os/child_process.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <thread>

#include "base/text.hpp"

namespace onnx_opt {
namespace {

void require_success(bool success) {
  if (!success) throw std::system_error(errno, std::generic_category(), "cannot start a process");
}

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

Descriptor open_log() {
  Descriptor log(memfd_create("log", MFD_CLOEXEC));
  require_success(static_cast<bool>(log));
  return log;
}

std::string end_of(const Descriptor& log) {
  constexpr off_t kLongest = 4096;
  const off_t start = std::max<off_t>(lseek(log.number(), 0, SEEK_END) - kLongest, 0);
  std::string content(kLongest, '\0');
  content.resize(std::max<ssize_t>(pread(log.number(), content.data(), kLongest, start), 0));
  content.erase(content.find_last_not_of(" \n") + 1);
  return content;
}

/// Otherwise the parent's pipes and channels would stay open for as long as this child lives.
void close_files_except(int kept) {
  std::vector<int> numbers;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
    numbers.push_back(std::stoi(entry.path().filename()));
  for (const int number : numbers) {
    if (number > STDERR_FILENO && number != kept) close(number);
  }
}

void drop_signal_handlers() {
  // Ctrl-C reaches the whole process group, and the child is to end only after its parent.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) std::signal(signal, SIG_DFL);
}

/// It leaves no core dump, and is the first to be killed when memory runs out.
void become_expendable() {
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  const Descriptor score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const bool ignored = score.write_all(bytes_of("1000"));
}

/// Never returns to the parent's code, and runs none of its destructors.
[[noreturn]] void live_as_child(Descriptor socket, const Descriptor& log,
                                const std::function<void(const Channel&)>& work,
                                const std::function<void()>& clean_up) noexcept {
  drop_signal_handlers();
  become_expendable();
  dup2(log.number(), STDOUT_FILENO);
  dup2(log.number(), STDERR_FILENO);
  close_files_except(socket.number());
  const Channel channel(std::move(socket));
  const auto follow_parent = [&] {
    channel.wait_until_closed();
    clean_up();
    _exit(EXIT_SUCCESS);
  };
  try {
    std::thread(follow_parent).detach();
    work(channel);
  } catch (const ChannelClosed&) {
    follow_parent();
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    _exit(EXIT_FAILURE);
  }
  follow_parent();
  std::abort();
}

}  // namespace

void Channel::send(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted(
        [&] { return ::send(socket_.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL); });
    if (count < 0) throw ChannelClosed();
    bytes = bytes.subspan(count);
  }
}

void Channel::receive(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        uninterrupted([&] { return read(socket_.number(), bytes.data(), bytes.size()); });
    if (count <= 0) throw ChannelClosed();
    bytes = bytes.subspan(count);
  }
}

bool Channel::stirs_within(double seconds) const {
  pollfd watched{.fd = socket_.number(), .events = POLLIN};
  const auto milliseconds = static_cast<int>(std::clamp<double>(seconds * 1000, 0, INT_MAX));
  return uninterrupted([&] { return poll(&watched, 1, milliseconds); }) != 0;
}

void Channel::wait_until_closed() const {
  pollfd watched{.fd = socket_.number(), .events = POLLRDHUP};
  uninterrupted([&] { return poll(&watched, 1, -1); });
}

ChildProcess::ChildProcess(const std::function<void(const Channel&)>& work,
                           const std::function<void()>& clean_up)
    : log_(open_log()) {
  std::array<int, 2> ends{};
  require_success(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  Descriptor ours(ends[0]);
  Descriptor theirs(ends[1]);
  // Free pages that the child inherited would hide as much of its own use of memory.
  malloc_trim(0);
  id_ = fork();
  require_success(id_ >= 0);
  if (id_ == 0) {
    ours.close();
    live_as_child(std::move(theirs), log_, work, clean_up);
  }
  channel_ = Channel(std::move(ours));
}

ChildProcess::~ChildProcess() { stop(); }

int ChildProcess::stop() {
  if (id_ < 0) return 0;
  kill(id_, SIGKILL);
  return wait_for(std::exchange(id_, -1));
}

std::string ChildProcess::cause_of_death() {
  const int status = stop();
  const std::string cause = WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                                : text("exit status {}", WEXITSTATUS(status));
  const std::string printed = end_of(log_);
  return printed.empty() ? cause : text("{}: {}", cause, printed.substr(printed.rfind('\n') + 1));
}

std::optional<std::string> output_of(std::vector<std::string> command) {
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
  return end_of(log);
}

}  // namespace onnx_opt
