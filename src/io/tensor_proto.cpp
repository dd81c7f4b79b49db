#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "io/limits.hpp"
#include "io/proto.hpp"

namespace onnx_opt {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

/// onnx's checker takes a location that starts with '#' for data that is held in memory.
constexpr std::string_view kReferencePrefix = "#onnx-opt:";

const std::string* external_entry(const onnx::TensorProto& proto, std::string_view key) {
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == key) return &entry.value();
  }
  return nullptr;
}

uint64_t parse_count(std::string_view digits, std::string_view what) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error != std::errc() || end != digits.end())
    fail("its external data has the invalid {} '{}'. Export the model again", what, digits);
  return count;
}

template <class Proto>
Ints checked_dims(const Proto& proto) {
  if (proto.dims_size() > kMaxRank)
    fail("it has {} axes, and the limit is {}", proto.dims_size(), kMaxRank);
  Ints dims(proto.dims().begin(), proto.dims().end());
  // Leaves room to count the bits of the widest type, and to compute strides when a size is 0.
  constexpr int64_t kMaxElements = int64_t{1} << 55;
  int64_t count = 1;
  for (const int64_t size : dims) {
    if (size < 0 || size > kMaxElements / count)
      fail("its shape {} is impossible. Export the model again", list_text(dims));
    count *= std::max<int64_t>(size, 1);
  }
  return dims;
}

void require_fit(uint64_t actual, uint64_t needed, std::string_view unit, DType type,
                 const Ints& dims) {
  if (actual == needed) return;
  fail("it has {} {}, but its shape {}{} needs {}. Export the model again", actual, unit,
       dtype_name(type), list_text(dims), needed);
}

Tensor from_bytes(DType type, Ints dims, const StoredBytes& stored) {
  require_fit(stored.bytes.size(), packed_size(type, element_count(dims)), "bytes", type, dims);
  if (stored.storage && stored.bytes.size() > kLargestCopiedTensor && type != DType::Bool)
    return {type, std::move(dims), stored.storage, stored.bytes.data()};

  Tensor tensor = Tensor::allocate(type, std::move(dims));
  std::ranges::copy(stored.bytes, tensor.mutable_bytes().begin());
  if (type == DType::Bool) {
    // Any other byte than 0 and 1 in a C++ bool is undefined behaviour.
    for (std::byte& byte : tensor.mutable_bytes()) byte = std::byte{byte != std::byte{0}};
  }
  return tensor;
}

/// Each number of the list gives its low `width` bytes.
template <class List>
Tensor from_list(DType type, Ints dims, const List& list, size_t width) {
  require_fit(list.size(), packed_size(type, element_count(dims)) / width, "values", type, dims);
  Tensor tensor = Tensor::allocate(type, std::move(dims));
  std::byte* out = tensor.mutable_bytes().data();
  for (auto number : list) {
    if (type == DType::Bool) number = number != 0;
    std::memcpy(out, &number, width);
    out += width;
  }
  return tensor;
}

Tensor from_typed_field(DType type, Ints dims, const onnx::TensorProto& proto) {
  const size_t width = std::max(bit_width(type) / 8, 1);
  switch (type) {
    case DType::Float:
    case DType::Complex64:
      return from_list(type, std::move(dims), proto.float_data(), sizeof(float));
    case DType::Double:
    case DType::Complex128:
      return from_list(type, std::move(dims), proto.double_data(), sizeof(double));
    case DType::Int64:
      return from_list(type, std::move(dims), proto.int64_data(), width);
    case DType::UInt32:
    case DType::UInt64:
      return from_list(type, std::move(dims), proto.uint64_data(), width);
    default:
      return from_list(type, std::move(dims), proto.int32_data(), width);
  }
}

/// Where entry `entry` of a sparse tensor lies in the dense one.
int64_t dense_position(const Tensor& indices, int64_t entry, const Ints& dims) {
  const auto checked = [](int64_t index, int64_t size) {
    if (index < 0 || index >= size) fail("a sparse tensor has the index {} out of range", index);
    return index;
  };
  if (indices.rank() == 1) return checked(indices.int_at(entry), element_count(dims));
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t index = indices.int_at(entry * indices.dim(1) + static_cast<int64_t>(axis));
    position = position * dims[axis] + checked(index, dims[axis]);
  }
  return position;
}

template <class Proto>
Tensor with_compact_form(Tensor dense, const Proto& proto) {
  const Bytes bytes = dense.bytes();
  if (bytes.size() <= kLargestCopiedTensor || proto.ByteSizeLong() > bytes.size() / 16 * 15)
    return dense;
  const auto form = std::make_shared<CompactForm>();
  form->dense = dense;
  form->proto = proto;
  return {dense.dtype(), dense.dims(), form, bytes.data()};
}

void describe(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int32_t>(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.dims().begin(), tensor.dims().end());
}

}  // namespace

void copy_to_proto(const Tensor& tensor, onnx::TensorProto& proto) {
  describe(tensor, proto);
  if (tensor.dtype() == DType::String) {
    for (const std::string& element : tensor.strings()) proto.add_string_data(element);
  } else {
    proto.set_raw_data(std::string(chars_of(tensor.bytes())));
  }
}

void TensorTable::refer(onnx::TensorProto& proto, StoredBytes bytes) {
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  proto.clear_external_data();
  auto* entry = proto.add_external_data();
  entry->set_key("location");
  entry->set_value(text("{}{}", kReferencePrefix, entries_.size()));
  entries_.push_back(std::move(bytes));
}

void TensorTable::store(const Tensor& tensor, onnx::TensorProto& proto) {
  if (tensor.dtype() == DType::String || tensor.bytes().size() <= kLargestCopiedTensor)
    return copy_to_proto(tensor, proto);
  describe(tensor, proto);
  refer(proto, {tensor.storage(), tensor.bytes()});
}

bool TensorTable::is_reference(const onnx::TensorProto& proto) {
  const std::string* location = external_entry(proto, "location");
  return location && location->starts_with(kReferencePrefix);
}

StoredBytes TensorTable::external_bytes(const onnx::TensorProto& proto, uint64_t size) const {
  const std::string* location = external_entry(proto, "location");
  if (is_reference(proto)) {
    const uint64_t index = parse_count(location->substr(kReferencePrefix.size()), "location");
    if (index < entries_.size()) return entries_[index];
  }
  if (!data_files_) fail("its data is in an external file, which is not possible here");

  const std::string* offset = external_entry(proto, "offset");
  const std::string* length = external_entry(proto, "length");
  // Like ONNX Runtime, take a length of 0 for an absent one.
  const uint64_t stated = length ? parse_count(*length, "length") : 0;
  return data_files_->read(location ? *location : "", offset ? parse_count(*offset, "offset") : 0,
                           stated > 0 ? stated : size);
}

Tensor TensorTable::load_unnamed(const onnx::TensorProto& proto) const {
  const auto type = static_cast<DType>(proto.data_type());
  Ints dims = checked_dims(proto);
  const int64_t count = element_count(dims);
  if (type == DType::String) {
    require_fit(proto.string_data_size(), count, "strings", type, dims);
    return Tensor::from_strings(std::move(dims),
                                {proto.string_data().begin(), proto.string_data().end()});
  }
  if (bit_width(type) == 0) {
    fail("its element type {} is unknown. A newer onnx-opt may know it", proto.data_type());
  }
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return from_bytes(type, std::move(dims), external_bytes(proto, packed_size(type, count)));
  if (!proto.raw_data().empty())
    return from_bytes(type, std::move(dims), {nullptr, bytes_of(proto.raw_data())});
  return with_compact_form(from_typed_field(type, std::move(dims), proto), proto);
}

Tensor TensorTable::load(const onnx::TensorProto& proto) const {
  try {
    return load_unnamed(proto);
  } catch (const Error& error) {
    fail("tensor '{}': {}", proto.name(), error.what());
  }
}

Tensor TensorTable::load(const onnx::SparseTensorProto& proto) {
  const Tensor values = load(proto.values());
  const Ints dims = checked_dims(proto);
  const std::string& name = proto.values().name();
  const size_t width = bit_width(values.dtype()) / 8;
  if (width == 0)
    fail<Unsupported>("sparse tensor '{}' holds {}", name, dtype_name(values.dtype()));
  densified_bytes_ += packed_size(values.dtype(), element_count(dims));
  if (densified_bytes_ > kMaxDensifiedBytes) {
    fail(
        "with '{}', its sparse tensors pass the limit of {} GiB in dense form. Store them densely, "
        "as external data",
        name, kMaxDensifiedBytes >> 30);
  }
  Tensor dense = Tensor::zeros(values.dtype(), dims);
  if (values.size() == 0) return with_compact_form(dense, proto);

  const Tensor indices = load(proto.indices());
  const bool fits =
      indices.dims() == Ints{values.size()} || indices.dims() == Ints{values.size(), dense.rank()};
  if (!fits || !is_integer(indices.dtype()))
    fail("the indices of sparse tensor '{}' do not fit its values", name);
  for (int64_t entry = 0; entry < values.size(); ++entry) {
    std::memcpy(dense.mutable_bytes().data() + dense_position(indices, entry, dims) * width,
                values.bytes().data() + entry * width, width);
  }
  const auto is_external = [](const auto& part) { return part.external_data_size() > 0; };
  if (is_external(proto.values()) || is_external(proto.indices())) return dense;
  return with_compact_form(dense, proto);
}

void TensorTable::embed(onnx::AttributeProto& attribute) const {
  const auto embed_tensor = [&](onnx::TensorProto& proto) {
    if (proto.data_location() != onnx::TensorProto::EXTERNAL) return;
    copy_to_proto(load(proto), proto);
    proto.clear_data_location();
    proto.clear_external_data();
  };
  const auto embed_sparse = [&](onnx::SparseTensorProto& proto) {
    embed_tensor(*proto.mutable_values());
    if (proto.has_indices()) embed_tensor(*proto.mutable_indices());
  };
  const auto embed_graph = [&](onnx::GraphProto& graph) {
    for (auto& tensor : *graph.mutable_initializer()) embed_tensor(tensor);
    for (auto& tensor : *graph.mutable_sparse_initializer()) embed_sparse(tensor);
    for (auto& node : *graph.mutable_node()) {
      for (auto& inner : *node.mutable_attribute()) embed(inner);
    }
  };
  if (attribute.has_t()) embed_tensor(*attribute.mutable_t());
  if (attribute.has_sparse_tensor()) embed_sparse(*attribute.mutable_sparse_tensor());
  if (attribute.has_g()) embed_graph(*attribute.mutable_g());
  for (auto& tensor : *attribute.mutable_tensors()) embed_tensor(tensor);
  for (auto& tensor : *attribute.mutable_sparse_tensors()) embed_sparse(tensor);
  for (auto& graph : *attribute.mutable_graphs()) embed_graph(graph);
}

}  // namespace onnx_opt
