#pragma once

// What the child processes of every system share.

#include <string>

#include "os/child_process.hpp"

namespace onnx_opt {

/// Throws std::system_error, with errno.
void require_started(bool success);

/// A scratch file for what a child prints. Throws std::system_error.
Descriptor open_log();
std::string last_line_of(const Descriptor& log);

/// Never returns to the parent's code, and runs none of its destructors.
[[noreturn]] void live_as_child(ChildWork work, const Channel& channel, const Descriptor& lifeline,
                                const std::string& folder) noexcept;

}  // namespace onnx_opt
