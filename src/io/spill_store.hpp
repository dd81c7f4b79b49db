#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "ir/tensor.hpp"
#include "os/scratch.hpp"

namespace onnx_opt {

/// Moves computed weights into a nameless temporary file, so that they are not all resident.
/// Tensors stay valid after the store is gone. Not thread-safe.
class SpillStore {
 public:
  static constexpr uint64_t kDefaultResidentBytes = uint64_t{32} << 20;

  /// The file goes in `folder`, best the output's, since /tmp is often memory; if that is empty or
  /// unwritable, in $TMPDIR or /var/tmp. The first `resident_bytes` stay in memory.
  explicit SpillStore(std::string folder = {}, uint64_t resident_bytes = kDefaultResidentBytes)
      : folder_(std::move(folder)), resident_bytes_left_(resident_bytes) {}

  /// An equal tensor. It is the same one if it is small or mapped, or if the disk has no room.
  Tensor store(const Tensor& tensor);

 private:
  std::string folder_;
  uint64_t resident_bytes_left_;
  std::optional<ScratchFile> file_;
};

}  // namespace onnx_opt
