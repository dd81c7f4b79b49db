#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <thread>

#include "base/text.hpp"
#include "os/child_life.hpp"
#include "os/scratch.hpp"

namespace onnx_opt {

void require_started(bool success) {
  if (!success) throw std::system_error(errno, std::generic_category(), "cannot start a process");
}

Descriptor open_log() {
  Descriptor log = open_scratch("");
  require_started(static_cast<bool>(log));
  return log;
}

std::string last_line_of(const Descriptor& log) {
  constexpr off_t kLongest = 4096;
  const off_t size = lseek(log.number(), 0, SEEK_END);
  std::string content(std::clamp<off_t>(size, 0, kLongest), '\0');
  lseek(log.number(), -static_cast<off_t>(content.size()), SEEK_END);
  if (!log.read_all(std::as_writable_bytes(std::span(content)))) return "";
  content.erase(content.find_last_not_of(" \r\n") + 1);
  return content.substr(content.rfind('\n') + 1);
}

void live_as_child(ChildWork work, const Channel& channel, const Descriptor& lifeline,
                   const std::string& folder) noexcept {
  const auto follow_parent = [&] {
    std::array<std::byte, 1> never_sent{};
    [[maybe_unused]] const bool ignored = lifeline.read_all(never_sent);
    std::error_code gone;
    std::filesystem::remove_all(folder, gone);
    std::_Exit(EXIT_SUCCESS);
  };
  try {
    std::thread(follow_parent).detach();
    work(channel);
  } catch (const ChannelClosed&) {
    follow_parent();
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fflush(stderr);
    std::_Exit(EXIT_FAILURE);
  }
  follow_parent();
  std::abort();
}

void Channel::receive(std::span<std::byte> bytes) const {
  if (!input_.read_all(bytes)) throw ChannelClosed();
}

std::string ChildProcess::cause_of_death() {
  const std::string cause = stop();
  const std::string printed = last_line_of(log_);
  return printed.empty() ? cause : text("{}: {}", cause, printed);
}

}  // namespace onnx_opt
