#pragma once

// Protobuf's parser copies every string, weights included. So weights are cut out of a model's
// bytes before it parses them, and spliced into the bytes that it serializes.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "ir/tensor.hpp"
#include "os/descriptor.hpp"

namespace onnx_opt {

/// Bytes that are not a protobuf message.
class MalformedMessage : public Error {
 public:
  using Error::Error;
};

/// A message that ends before one of its fields does.
class TruncatedMessage : public MalformedMessage {
 public:
  using MalformedMessage::MalformedMessage;
};

struct WireField {
  uint32_t number = 0;
  /// Whether this is a string, a message or a packed list.
  bool has_length = false;
  /// Without the tag and the length.
  Bytes payload;
  Bytes whole;
};

/// Removes the first field from `message` and returns it.
WireField take_field(Bytes& message);

/// A byte string whose large parts stay in the tensors that hold them.
class Rope {
 public:
  uint64_t size() const { return chars_.size() + spliced_size_; }
  /// The whole content, if no tensor was appended.
  const std::string& chars() const { return chars_; }

  void append(Bytes bytes) { chars_ += chars_of(bytes); }
  void append(const Tensor& tensor);
  void append(const Rope& other);
  void pad_to_multiple_of(size_t alignment);
  /// Appends the tag and length of a field whose payload is to follow.
  void begin_field(uint32_t number, uint64_t length);

  /// Hands over the content in order, in pieces of a few MiB at most. Mapped pages are released
  /// as they are passed.
  void stream(const std::function<void(Bytes)>& consume) const;

 private:
  struct Splice {
    size_t position;
    Tensor tensor;
  };
  std::string chars_;
  std::vector<Splice> splices_;
  uint64_t spliced_size_ = 0;
};

using TensorRewriter = std::function<void(Bytes tensor_proto, Rope& replacement)>;

/// Copies a serialized ModelProto, replacing each initializer and tensor attribute of at least
/// `smallest` bytes, in subgraphs and functions too. Does not touch the tensors' own bytes.
Rope rewrite_tensors(Bytes model_proto, size_t smallest, const TensorRewriter& rewrite);

}  // namespace onnx_opt
