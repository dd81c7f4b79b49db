#include <google/protobuf/arena.h>

#include <set>

#include "io/data_location.hpp"
#include "io/file_kinds.hpp"
#include "io/limits.hpp"
#include "io/model_file.hpp"
#include "io/proto.hpp"
#include "os/output_file.hpp"

namespace onnx_opt {
namespace {

using onnx::TensorProto;

/// Packed lists of floats have the same bytes as raw_data.
bool holds_plain_bytes(const WireField& field) {
  return field.has_length && (field.number == TensorProto::kRawDataFieldNumber ||
                              field.number == TensorProto::kFloatDataFieldNumber ||
                              field.number == TensorProto::kDoubleDataFieldNumber);
}

/// Copies a serialized TensorProto, with a reference into `file` in place of its data.
void cut_out_data(Bytes message, const std::shared_ptr<const FileStorage>& file,
                  TensorTable& tensors, Rope& result) {
  std::string description;
  std::vector<Bytes> data;
  for (Bytes rest = message; !rest.empty();) {
    const WireField field = take_field(rest);
    if (holds_plain_bytes(field)) {
      data.push_back(field.payload);
    } else {
      description += chars_of(field.whole);
    }
  }
  TensorProto proto;
  const bool is_plain = data.size() == 1 && proto.ParseFromString(description) &&
                        proto.data_location() != TensorProto::EXTERNAL;
  if (!is_plain) return result.append(message);
  tensors.refer(proto, {file, data.front()});
  result.append(bytes_of(proto.SerializeAsString()));
  file->release(message);
}

void parse_without_weights(const std::shared_ptr<const FileStorage>& file, TensorTable& tensors,
                           onnx::ModelProto& proto) {
  const Rope skeleton = rewrite_tensors(
      file->bytes(), kLargestCopiedTensor,
      [&](Bytes message, Rope& result) { cut_out_data(message, file, tensors, result); });
  file->release(file->bytes());
  if (skeleton.size() > kMaxProtobufBytes) fail<MalformedMessage>("its graph is over 2 GiB");
  if (!parse_message(bytes_of(skeleton.chars()), proto)) {
    fail<MalformedMessage>("it does not parse, or its subgraphs nest more than {} deep",
                           kMaxSubgraphDepth);
  }
  if (!proto.has_graph()) fail<MalformedMessage>("it holds no graph");
  if (proto.ir_version() <= 0) fail<MalformedMessage>("it states no IR version");
  if (proto.opset_import().empty() && proto.ir_version() >= 3)
    fail<MalformedMessage>("it imports no opset, so its end may be cut off");
}

[[noreturn]] void explain(const std::string& path, Bytes file, const MalformedMessage& error) {
  if (const auto description = describe_foreign_file(file)) fail("{}", *description);
  if (path.ends_with(".data") || path.ends_with(".onnx_data"))
    fail("it holds a model's external weights. Give the .onnx file beside it");
  const bool starts_with_ir_version = file.front() == std::byte{0x08};
  if (starts_with_ir_version && dynamic_cast<const TruncatedMessage*>(&error))
    fail("it is truncated: {}. Copy, download or export it again", error.what());
  fail("it is damaged or not an ONNX model: {}. Check the path, or get the file again",
       error.what());
}

std::shared_ptr<const FileStorage> map_model(const std::string& path) {
  try {
    return std::make_shared<FileStorage>(MappedFile::open(path));
  } catch (const Error& error) {
    fail("{}. Give the path of a readable .onnx file", error.what());
  }
}

Model read_file(const std::string& path, StoredSize* stored, Links links) {
  const auto file = map_model(path);
  DataFiles data_files(path, links);
  TensorTable tensors(&data_files);
  google::protobuf::Arena arena;
  auto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  try {
    parse_without_weights(file, tensors, proto);
  } catch (const MalformedMessage& error) {
    explain(path, file->bytes(), error);
  }
  // Before IR 3 there was one opset, which went without saying.
  if (proto.opset_import().empty()) proto.add_opset_import()->set_version(1);

  Model model = import_model(proto, tensors);
  data_files.release_pages();
  if (stored) {
    stored->bytes = file->bytes().size() + data_files.total_bytes();
    stored->data_files = data_files.paths();
    stored->external_data = !stored->data_files.empty();
  }
  return model;
}

void add_location(Bytes tensor, std::set<std::string>& locations) {
  while (!tensor.empty()) {
    const WireField field = take_field(tensor);
    onnx::StringStringEntryProto entry;
    if (field.number == TensorProto::kExternalDataFieldNumber &&
        parse_message(field.payload, entry) && entry.key() == "location")
      locations.insert(entry.value());
  }
}

}  // namespace

Model read_model(const std::string& path, StoredSize* stored, Links links) {
  try {
    return read_file(path, stored, links);
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

std::vector<std::string> data_files_of(const std::string& path) try {
  // Opening a pipe would wake the process at its other end.
  if (is_stream(path)) return {};
  std::set<std::string> locations;
  rewrite_tensors(MappedFile::open(path)->bytes(), 0,
                  [&](Bytes tensor, Rope& /*copy*/) { add_location(tensor, locations); });
  std::vector<std::string> files;
  for (const std::string& location : locations) {
    std::string file = data_file_path(path, location, Links::Anywhere);
    if (path_exists(file)) files.push_back(std::move(file));
  }
  return files;
} catch (const Error&) {
  return {};
}

}  // namespace onnx_opt
