#pragma once

// Conversions between ONNX's protobuf messages and the IR. Only the io and schema layers may
// include this header.

#include <onnx/onnx_pb.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "io/external_data.hpp"
#include "ir/model.hpp"

namespace onnx_opt {

/// Tensors up to this size are copied out of files, which also aligns them.
inline constexpr size_t kLargestCopiedTensor = 4096;

/// False if `bytes` are no such message. Older releases of protobuf take no string_view.
inline bool parse_message(Bytes bytes, google::protobuf::MessageLite& message) {
  return std::in_range<int>(bytes.size()) &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

/// Holds the bytes of large tensors while their protos, which only refer to them, pass through
/// protobuf and libonnx.
class TensorTable {
 public:
  /// `data_files` serves tensors that are stored externally; it may be null.
  explicit TensorTable(DataFiles* data_files = nullptr) : data_files_(data_files) {}

  /// Makes `proto` refer to `bytes`.
  void refer(onnx::TensorProto& proto, StoredBytes bytes);
  /// Fills in all of `proto` but its name; a large tensor by reference.
  void store(const Tensor& tensor, onnx::TensorProto& proto);
  static bool is_reference(const onnx::TensorProto& proto);

  /// Reads a tensor in any of its forms. Throws Error if its data does not fit its shape.
  Tensor load(const onnx::TensorProto& proto) const;
  Tensor load(const onnx::SparseTensorProto& proto);
  /// Makes the tensors in a message that is only passed through independent of other files.
  void embed(onnx::AttributeProto& attribute) const;

 private:
  Tensor load_unnamed(const onnx::TensorProto& proto) const;
  StoredBytes external_bytes(const onnx::TensorProto& proto, uint64_t size) const;

  DataFiles* data_files_;
  std::vector<StoredBytes> entries_;
  uint64_t densified_bytes_ = 0;
};

/// The proto that a tensor was read from, kept where that is smaller than its bytes (a sparse
/// tensor, or a list of small integers), so that writing it back does not make the model grow.
struct CompactForm final : Storage {
  Tensor dense;
  std::variant<onnx::TensorProto, onnx::SparseTensorProto> proto;
};

/// Null if the tensor has no compact form of this kind.
template <class Proto>
const Proto* compact_form(const Tensor& tensor) {
  const auto* form = dynamic_cast<const CompactForm*>(tensor.storage().get());
  return form && form->dense.dims() == tensor.dims() && form->dense.dtype() == tensor.dtype()
             ? std::get_if<Proto>(&form->proto)
             : nullptr;
}

/// Fills in all of `proto` but its name, with a copy of the data.
void copy_to_proto(const Tensor& tensor, onnx::TensorProto& proto);

/// Inlines the local functions, sorts the nodes and checks that every value is defined once.
/// Takes `proto` apart as it goes.
Model import_model(onnx::ModelProto& proto, TensorTable& tensors);

/// Replaces calls of the model's functions by their bodies, within the limits of io/limits.hpp. A
/// function stays if it needs other versions of its operators than the model imports.
void inline_functions(onnx::ModelProto& proto);

/// Is handed each tensor of a model, and fills in all of its proto but the name.
using TensorExporter = std::function<void(const Tensor&, onnx::TensorProto&)>;

void export_model(const Model& model, bool value_info, const TensorExporter& export_tensor,
                  onnx::ModelProto& proto);
void export_node(const Node& node, const TensorExporter& export_tensor, onnx::NodeProto& proto);

/// See add_training_ports().
void remove_training_ports(onnx::GraphProto& graph);

/// Parses the fields that the IR only passes through.
template <class Proto>
void restore_extras(const std::string& extras, Proto& proto) {
  if (!extras.empty() && !proto.ParseFromString(extras))
    throw std::logic_error("the fields to pass through are not a protobuf message");
}

inline bool is_standard_domain(const std::string& domain) {
  return domain.empty() || domain == "ai.onnx";
}

/// Calls `visit` on each graph that an attribute of `node` holds.
template <class Visitor>
void for_each_subgraph(const onnx::NodeProto& node, const Visitor& visit) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) visit(attribute.g());
  }
}

}  // namespace onnx_opt
