#pragma once

// What passes between the runner and its worker. Both are the same program, so numbers go as they
// lie in memory.

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "ir/tensor.hpp"
#include "os/child_process.hpp"

namespace onnx_opt::ort {

/// Each is answered by an Outcome, and then by the result named here or by an error's message.
enum class Request : uint8_t {
  /// Gives the release.
  Load,
  /// Takes feeds. Gives the seconds and the outputs.
  Run,
  /// Takes feeds and a count. Gives the seconds of each run.
  Time,
  /// Gives a count of bytes.
  PeakMemory,
  /// Gives the path of the profile.
  EndProfile,
};

enum class Outcome : uint8_t { Done, Failed, Unsupported };

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <Plain T>
void put(const Channel& channel, T number) {
  channel.send(std::as_bytes(std::span(&number, 1)));
}
template <Plain T>
void fill(const Channel& channel, T& number) {
  channel.receive(std::as_writable_bytes(std::span(&number, 1)));
}

void put(const Channel& channel, const std::string& chars);
void fill(const Channel& channel, std::string& chars);
void put(const Channel& channel, const NamedTensor& named);
void fill(const Channel& channel, NamedTensor& named);

template <class T>
T take(const Channel& channel);

template <class T>
void put(const Channel& channel, const std::vector<T>& items) {
  put(channel, items.size());
  for (const T& item : items) put(channel, item);
}
template <class T>
void fill(const Channel& channel, std::vector<T>& items) {
  items.resize(take<size_t>(channel));
  for (T& item : items) fill(channel, item);
}

template <class T>
T take(const Channel& channel) {
  T result{};
  fill(channel, result);
  return result;
}

}  // namespace onnx_opt::ort
