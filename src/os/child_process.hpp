#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "os/descriptor.hpp"

namespace onnx_opt {

/// The process at the other end of a Channel is gone.
class ChannelClosed : public std::exception {};

/// One end of a two-way stream of bytes between processes.
class Channel {
 public:
  explicit Channel(Descriptor socket = Descriptor()) : socket_(std::move(socket)) {}

  /// Both move all of `bytes`, or throw ChannelClosed.
  void send(Bytes bytes) const;
  void receive(std::span<std::byte> bytes) const;
  /// Whether there is something to receive, or the other end closes, within `seconds`.
  bool stirs_within(double seconds) const;
  void wait_until_closed() const;

 private:
  Descriptor socket_;
};

/// A copy of this process that does work which may crash or hang. It ends with this object, or
/// when this process does, however that happens. What it prints is kept from the user.
class ChildProcess {
 public:
  /// The child runs `work`, and `clean_up` if it outlives this process. Throws std::system_error.
  ChildProcess(const std::function<void(const Channel&)>& work,
               const std::function<void()>& clean_up);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  const Channel& channel() const { return channel_; }
  /// For use after ChannelClosed: the signal or exit status, and the last line that it printed.
  std::string cause_of_death();

 private:
  int stop();

  Channel channel_;
  Descriptor log_;
  int id_ = -1;
};

/// What a program on the PATH prints, if it can be started and succeeds.
std::optional<std::string> output_of(std::vector<std::string> command);

}  // namespace onnx_opt
