#include "schema/text_format.hpp"

#include <onnx/defs/parser.h>
#include <onnx/defs/printer.h>

#include <algorithm>

#include "io/proto.hpp"

namespace onnx_opt {
namespace {

bool has_header(std::string_view source) {
  // Skips white space and comments.
  for (;;) {
    source.remove_prefix(std::min(source.find_first_not_of(" \t\r\n"), source.size()));
    if (!source.starts_with('#')) return source.starts_with('<');
    source.remove_prefix(std::min(source.find('\n'), source.size()));
  }
}

void export_for_reading(const Tensor& tensor, onnx::TensorProto& proto) {
  constexpr int64_t kLargestShown = 64;
  if (tensor.size() <= kLargestShown) return copy_to_proto(tensor, proto);
  proto.set_data_type(static_cast<int32_t>(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.dims().begin(), tensor.dims().end());
}

}  // namespace

Model parse_model(std::string_view source, int64_t opset) {
  // Other domains are imported when a node turns out to use them.
  const std::string whole =
      has_header(source) ? std::string(source)
                         : text("<ir_version: 10, opset_import: [\"\" : {}]> {}", opset, source);
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, whole.c_str());
  if (!status.IsOK()) fail("{}", status.ErrorMessage());
  TensorTable tensors;
  return import_model(proto, tensors);
}

std::string print_model(const Model& model) {
  onnx::ModelProto proto;
  export_model(model, true, export_for_reading, proto);
  return onnx::ProtoToString(proto);
}

}  // namespace onnx_opt
