#include "os/descriptor.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

namespace onnx_opt {
namespace {

constexpr size_t kMostAtOnce = size_t{1} << 30;

}  // namespace

bool Descriptor::write_all(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(number_, bytes.data(), std::min(bytes.size(), kMostAtOnce));
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

bool Descriptor::read_all(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::read(number_, bytes.data(), std::min(bytes.size(), kMostAtOnce));
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) bytes = bytes.subspan(count);
  }
  return true;
}

bool Descriptor::close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

std::string system_error_text() { return std::strerror(errno); }

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string folder_of(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  return folder.empty() ? "." : folder.string();
}

}  // namespace onnx_opt
