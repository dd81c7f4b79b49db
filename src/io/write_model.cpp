#include <google/protobuf/arena.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "io/limits.hpp"
#include "io/model_file.hpp"
#include "io/proto.hpp"
#include "os/output_file.hpp"

namespace onnx_opt {
namespace {

using onnx::TensorProto;

constexpr size_t kPage = 4096;

bool may_be_external(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return false;
  // Runtimes infer shapes from lists such as a Split's sizes before they load external data.
  const bool may_give_sizes = tensor.dtype() == DType::Int64 && tensor.rank() == 1;
  return tensor.bytes().size() >= (may_give_sizes ? 64 << 10 : 1024);
}

/// A model's protobuf message without its weights, from which either form of file is made.
class Skeleton {
 public:
  Skeleton(const Model& model, const WriteOptions& options)
      : proto_(google::protobuf::Arena::Create<onnx::ModelProto>(&arena_)) {
    export_model(
        model, options.value_info,
        [&](const Tensor& tensor, TensorProto& proto) {
          if (!may_be_external(tensor)) return copy_to_proto(tensor, proto);
          proto.set_data_type(static_cast<int32_t>(tensor.dtype()));
          proto.mutable_dims()->Assign(tensor.dims().begin(), tensor.dims().end());
          weights_.push_back({tensor, &proto});
        },
        *proto_);
    if (!options.is_scratch) remove_training_ports(*proto_->mutable_graph());
  }

  bool has_weights() const { return !weights_.empty(); }

  /// The model with its weights inside.
  Rope self_contained() {
    // Each weight is marked by its number, in a field that no other tensor of ours has.
    for (size_t index = 0; index < weights_.size(); ++index)
      weights_[index].proto->mutable_segment()->set_begin(static_cast<int64_t>(index));
    const std::string marked = serialized();
    for (const Weight& weight : weights_) weight.proto->clear_segment();
    return rewrite_tensors(bytes_of(marked), 0,
                           [&](Bytes message, Rope& result) { splice_data(message, result); });
  }

  /// The content of the data file. Call before referring_to().
  Rope lay_out_data() {
    const bool all_on_pages = page_padding_is_cheap();
    Rope data;
    for (Weight& weight : weights_) {
      data.pad_to_multiple_of(alignment_for(weight.tensor.bytes().size(), all_on_pages));
      weight.offset = data.size();
      data.append(weight.tensor);
    }
    return data;
  }

  /// The model with its weights in the data file `location`.
  Rope referring_to(const std::string& location) {
    for (const Weight& weight : weights_) {
      const auto add_entry = [&](const char* key, const std::string& value) {
        auto& entry = *weight.proto->add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      };
      weight.proto->clear_external_data();
      weight.proto->set_data_location(TensorProto::EXTERNAL);
      add_entry("location", location);
      add_entry("offset", std::to_string(weight.offset));
      add_entry("length", std::to_string(weight.tensor.bytes().size()));
    }
    Rope result;
    result.append(bytes_of(serialized()));
    return result;
  }

 private:
  struct Weight {
    Tensor tensor;
    TensorProto* proto;
    uint64_t offset = 0;
  };

  /// Windows maps files at multiples of 64 KiB. No choice here wastes over a sixteenth.
  static size_t alignment_for(size_t size, bool all_on_pages) {
    if (size >= 1 << 20) return 64 << 10;
    return all_on_pages || size >= 16 * kPage ? kPage : 64;
  }

  bool page_padding_is_cheap() const {
    uint64_t data = 0;
    uint64_t padding = 0;
    for (const Weight& weight : weights_) {
      const size_t size = weight.tensor.bytes().size();
      data += size;
      padding += (kPage - size % kPage) % kPage;
    }
    return padding <= data / 32 + 2 * kPage;
  }

  std::string serialized() const {
    if (proto_->ByteSizeLong() > kMaxProtobufBytes)
      fail("the graph is over protobuf's limit of 2 GiB even without its weights");
    return proto_->SerializeAsString();
  }

  void splice_data(Bytes message, Rope& result) const {
    const Tensor* weight = nullptr;
    while (!message.empty()) {
      const WireField field = take_field(message);
      TensorProto::Segment mark;
      const bool is_marked = field.number == TensorProto::kSegmentFieldNumber &&
                             parse_message(field.payload, mark) &&
                             static_cast<uint64_t>(mark.begin()) < weights_.size();
      if (is_marked) {
        weight = &weights_[mark.begin()].tensor;
      } else {
        result.append(field.whole);
      }
    }
    if (!weight) return;
    result.begin_field(TensorProto::kRawDataFieldNumber, weight->bytes().size());
    result.append(*weight);
  }

  google::protobuf::Arena arena_;
  onnx::ModelProto* proto_;
  std::vector<Weight> weights_;
};

/// The whole model as one file, unless it is to use external data.
std::optional<Rope> single_file(Skeleton& skeleton, const WriteOptions& options) {
  if (options.external_data && skeleton.has_weights()) return std::nullopt;
  Rope content = skeleton.self_contained();
  if (content.size() > kMaxProtobufBytes) return std::nullopt;
  return content;
}

void write_rope(const Rope& content, OutputFile& file) {
  // Small pieces are gathered, so that many small tensors do not cost a system call each.
  constexpr size_t kBuffer = 256 << 10;
  std::string buffer;
  const auto flush = [&] {
    file.write(bytes_of(buffer));
    buffer.clear();
  };
  content.stream([&](Bytes piece) {
    if (buffer.size() + piece.size() > kBuffer) flush();
    if (piece.size() > kBuffer) return file.write(piece);
    buffer += chars_of(piece);
  });
  flush();
}

Durability durability_of(const WriteOptions& options) {
  return options.is_scratch ? Durability::None : Durability::Synced;
}

/// False if another run has taken the data file's name meanwhile. `data` may be null.
bool write_files(const std::string& path, const Rope& model, const std::string& data_path,
                 const Rope* data, const WriteOptions& options) {
  if (options.batch) {
    if (data) write_rope(*data, options.batch->add_new_file(data_path));
    write_rope(model, options.batch->add_file(path));
    return true;
  }
  OutputFile model_file(path, durability_of(options));
  write_rope(model, model_file);
  if (data) {
    OutputFile data_file(data_path, durability_of(options));
    write_rope(*data, data_file);
    if (!data_file.commit_as_new()) return false;
  }
  // Last, so that the path always holds a model whose data is complete.
  model_file.commit();
  return true;
}

WrittenModel write_with_external_data(Skeleton& skeleton, const std::string& path,
                                      const WriteOptions& options) {
  if (is_stream(path))
    fail("cannot write {}: the model needs a data file beside it. Name a regular file", path);
  const Rope data = skeleton.lay_out_data();
  for (;;) {
    const DataFileName name = choose_data_file(path, options.data_suffix, data, options.batch);
    const std::string data_path =
        std::filesystem::path(path).replace_filename(name.location).string();
    const Rope content = skeleton.referring_to(name.location);
    if (write_files(path, content, data_path, name.already_there ? nullptr : &data, options))
      return {{content.size() + data.size(), true}, data_path};
  }
}

}  // namespace

WrittenModel write_model(const Model& model, const std::string& path, const WriteOptions& options) {
  Skeleton skeleton(model, options);
  const std::optional<Rope> content = single_file(skeleton, options);
  if (!content) return write_with_external_data(skeleton, path, options);
  write_files(path, *content, "", nullptr, options);
  return {{content->size(), false}, {}};
}

StoredSize written_size(const Model& model, const WriteOptions& options) {
  Skeleton skeleton(model, options);
  if (const auto content = single_file(skeleton, options)) return {content->size(), false};
  const uint64_t data_size = skeleton.lay_out_data().size();
  return {data_size + skeleton.referring_to("optimized.onnx.data").size(), true};
}

}  // namespace onnx_opt
