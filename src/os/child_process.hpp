#pragma once

#include <cstdint>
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
  Channel() = default;
  Channel(Descriptor input, Descriptor output)
      : input_(std::move(input)), output_(std::move(output)) {}

  /// Both move all of `bytes`, or throw ChannelClosed.
  void send(Bytes bytes) const;
  void receive(std::span<std::byte> bytes) const;
  /// Whether there is something to receive, or the other end closes, within `seconds`.
  bool stirs_within(double seconds) const;

 private:
  Descriptor input_;
  Descriptor output_;
};

/// All that it needs comes through the channel, since on Windows it starts in a new program.
using ChildWork = void (*)(const Channel&);

/// A process that does work which may crash or hang. It ends with this object, or when this
/// process does, however that happens. What it prints is kept from the user.
class ChildProcess {
 public:
  /// If the child outlives this process, it removes `folder`. Throws std::system_error.
  ChildProcess(ChildWork work, const std::string& folder);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { stop(); }

  const Channel& channel() const { return channel_; }
  /// For use after ChannelClosed: the signal or exit status, and the last line that it printed.
  std::string cause_of_death();

 private:
  /// Says how it ended.
  std::string stop();

  Channel channel_;
  /// A pipe that nothing is written to. The child sees it close when this process ends.
  Descriptor lifeline_;
  Descriptor log_;
  /// Its number or handle; 0 once it is stopped.
  intptr_t process_ = 0;
};

/// Where a child is this program started again, main() has to call this first, with the `work`
/// that ChildProcess is given. In a child it does not return.
void work_if_child(ChildWork work, std::span<const std::string> arguments);

/// The last line that a program on the PATH prints, if it can be started and succeeds.
std::optional<std::string> last_line_printed_by(std::vector<std::string> command);

/// How the PATH names the Python interpreter, and where a virtual or a conda environment has it.
struct PythonNames {
  std::string_view on_path;
  std::string_view in_virtual_environment;
  std::string_view in_conda_environment;
};
extern const PythonNames kPythonNames;

}  // namespace onnx_opt
