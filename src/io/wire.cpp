#include "io/wire.hpp"

#include <algorithm>
#include <optional>

#include "io/limits.hpp"

namespace onnx_opt {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

uint64_t take_varint(Bytes& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (bytes.empty()) fail<TruncatedMessage>("it ends inside a number");
    const auto byte = std::to_integer<uint64_t>(bytes.front());
    bytes = bytes.subspan(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  fail<MalformedMessage>("a number is longer than 64 bits");
}

uint64_t take_payload_size(Bytes& bytes, uint64_t wire_type) {
  switch (wire_type) {
    case kVarint: {
      Bytes after = bytes;
      take_varint(after);
      return bytes.size() - after.size();
    }
    case kFixed64:
      return 8;
    case kLengthDelimited:
      return take_varint(bytes);
    case kFixed32:
      return 4;
    default:
      fail<MalformedMessage>("a field has the unknown wire type {}", wire_type);
  }
}

void append_varint(std::string& chars, uint64_t value) {
  for (; value >= 0x80; value >>= 7) chars += static_cast<char>(value | 0x80);
  chars += static_cast<char>(value);
}

enum class Message { Model, Function, Graph, Node, Attribute, Tensor };

/// What a field holds, if it is on a path from the model to a tensor. The numbers are onnx.proto's.
std::optional<Message> content_of(Message parent, uint32_t number) {
  struct Edge {
    Message parent;
    uint32_t number;
    Message child;
  };
  static constexpr Edge kEdges[] = {
      {Message::Node, 5, Message::Attribute},  {Message::Graph, 1, Message::Node},
      {Message::Graph, 5, Message::Tensor},    {Message::Attribute, 5, Message::Tensor},
      {Message::Attribute, 6, Message::Graph}, {Message::Model, 7, Message::Graph},
      {Message::Model, 25, Message::Function}, {Message::Function, 7, Message::Node},
  };
  for (const Edge& edge : kEdges) {
    if (edge.parent == parent && edge.number == number) return edge.child;
  }
  return std::nullopt;
}

struct TensorWalk {
  size_t smallest;
  const TensorRewriter& rewrite;

  Rope copy(Bytes bytes, Message kind, int subgraph_depth) const {
    Rope result;
    if (kind == Message::Tensor) {
      rewrite(bytes, result);
      return result;
    }
    require_subgraph_depth(subgraph_depth);

    while (!bytes.empty()) {
      const WireField field = take_field(bytes);
      const bool worth_entering = field.has_length && field.payload.size() >= smallest;
      const auto content = worth_entering ? content_of(kind, field.number) : std::nullopt;
      if (!content) {
        result.append(field.whole);
        continue;
      }
      const bool is_subgraph = kind == Message::Attribute && content == Message::Graph;
      const Rope inner = copy(field.payload, *content, subgraph_depth + (is_subgraph ? 1 : 0));
      result.begin_field(field.number, inner.size());
      result.append(inner);
    }
    return result;
  }
};

}  // namespace

WireField take_field(Bytes& message) {
  Bytes rest = message;
  const uint64_t tag = take_varint(rest);
  if (tag >> 3 == 0 || tag > UINT32_MAX) fail<MalformedMessage>("a field has no valid number");
  const uint64_t size = take_payload_size(rest, tag & 7);
  if (size > rest.size()) fail<TruncatedMessage>("it lacks at least {} bytes", size - rest.size());

  const WireField field{.number = static_cast<uint32_t>(tag >> 3),
                        .has_length = (tag & 7) == kLengthDelimited,
                        .payload = rest.first(size),
                        .whole = message.first(message.size() - rest.size() + size)};
  message = rest.subspan(size);
  return field;
}

void Rope::append(const Tensor& tensor) {
  splices_.push_back({chars_.size(), tensor});
  spliced_size_ += tensor.bytes().size();
}

void Rope::append(const Rope& other) {
  for (const Splice& splice : other.splices_)
    splices_.push_back({chars_.size() + splice.position, splice.tensor});
  spliced_size_ += other.spliced_size_;
  chars_ += other.chars_;
}

void Rope::pad_to_multiple_of(size_t alignment) {
  chars_.append((alignment - size() % alignment) % alignment, '\0');
}

void Rope::begin_field(uint32_t number, uint64_t length) {
  append_varint(chars_, uint64_t{number} << 3 | kLengthDelimited);
  append_varint(chars_, length);
}

void Rope::stream(const std::function<void(Bytes)>& consume) const {
  constexpr size_t kPiece = 4 << 20;
  const auto pass = [&](Bytes bytes, const Storage* storage) {
    for (size_t done = 0; done < bytes.size(); done += kPiece) {
      const Bytes piece = bytes.subspan(done, std::min(kPiece, bytes.size() - done));
      consume(piece);
      if (storage) storage->release(piece);
    }
  };
  const Bytes own = bytes_of(chars_);
  size_t position = 0;
  for (const Splice& splice : splices_) {
    pass(own.subspan(position, splice.position - position), nullptr);
    pass(splice.tensor.bytes(), splice.tensor.storage().get());
    position = splice.position;
  }
  pass(own.subspan(position), nullptr);
}

Rope rewrite_tensors(Bytes model_proto, size_t smallest, const TensorRewriter& rewrite) {
  return TensorWalk{smallest, rewrite}.copy(model_proto, Message::Model, 0);
}

}  // namespace onnx_opt
