#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace onnx_opt {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view chars) { return std::as_bytes(std::span(chars)); }
inline std::string_view chars_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Owns a file descriptor of the C runtime. Failures are reported through errno.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  [[nodiscard]] bool write_all(Bytes bytes) const;
  /// False if the file ends first, too.
  [[nodiscard]] bool read_all(std::span<std::byte> bytes) const;
  /// Network file systems may report a full disk only here.
  bool close();

 private:
  int number_;
};

/// errno in words.
std::string system_error_text();
bool path_exists(const std::string& path);
/// The folder that holds `path`: "." for a bare name.
std::string folder_of(const std::string& path);

}  // namespace onnx_opt
