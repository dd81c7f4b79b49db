// Any model is either refused with an Error, or optimized, verified and written in readable form.

#include <onnx/onnx_pb.h>

#include <cstring>
#include <random>

#include "api/optimize.hpp"
#include "base/error.hpp"
#include "fuzz/input_file.hpp"
#include "io/model_file.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

/// Changes a model so that it still parses, which few changes of its bytes do.
class GraphMutator {
 public:
  explicit GraphMutator(unsigned seed) : random_(seed) {}

  void mutate(onnx::ModelProto& model) {
    onnx::GraphProto& graph = *model.mutable_graph();
    if (graph.node().empty()) return;
    onnx::NodeProto& node = pick(*graph.mutable_node());
    const onnx::NodeProto& other = pick(*graph.mutable_node());
    switch (random_() % 8) {
      case 0:
        node.set_op_type(other.op_type());
        *node.mutable_attribute() = other.attribute();
        break;
      case 1:
      case 2:
        if (!node.input().empty() && !other.input().empty())
          pick(*node.mutable_input()) = other.input(0);
        break;
      case 3:
      case 4:
        if (!node.attribute().empty()) mutate(pick(*node.mutable_attribute()));
        break;
      case 5:
        if (!graph.initializer().empty()) mutate(pick(*graph.mutable_initializer()));
        break;
      case 6:
        if (!graph.input().empty()) mutate(pick(*graph.mutable_input()));
        break;
      default:
        if (!model.opset_import().empty())
          model.mutable_opset_import(0)->set_version(7 + random_() % 18);
    }
  }

 private:
  template <class List>
  typename List::reference pick(List& list) {
    return list[random_() % list.size()];
  }

  int64_t number() {
    constexpr int64_t kExtremes[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, int64_t{1} << 40};
    return random_() % 6 == 0 ? kExtremes[random_() % std::size(kExtremes)]
                              : static_cast<int64_t>(random_() % 12) - 4;
  }

  template <class List>
  void mutate_numbers(List& list) {
    if (list.empty() || random_() % 6 == 0) return list.Add(number());
    if (random_() % 5 == 0) return list.RemoveLast();
    pick(list) = number();
  }

  void mutate(onnx::AttributeProto& attribute) {
    if (attribute.has_i()) attribute.set_i(number());
    if (attribute.has_f()) attribute.set_f(static_cast<float>(number()));
    if (attribute.has_t()) mutate(*attribute.mutable_t());
    if (!attribute.ints().empty()) mutate_numbers(*attribute.mutable_ints());
  }

  void mutate(onnx::TensorProto& tensor) {
    std::string& bytes = *tensor.mutable_raw_data();
    if (random_() % 4 == 0) {
      tensor.add_dims(1);
      tensor.mutable_dims()->SwapElements(0, tensor.dims_size() - 1);
    } else if (bytes.size() >= sizeof(int64_t)) {
      const int64_t value = number();
      std::memcpy(&bytes[random_() % (bytes.size() / sizeof value) * sizeof value], &value,
                  sizeof value);
    } else if (!tensor.int64_data().empty()) {
      pick(*tensor.mutable_int64_data()) = number();
    }
  }

  void mutate(onnx::ValueInfoProto& input) {
    auto& type = *input.mutable_type()->mutable_tensor_type();
    auto& dims = *type.mutable_shape()->mutable_dim();
    if (random_() % 6 == 0) return type.set_elem_type(static_cast<int32_t>(random_() % 28));
    if (dims.empty() || random_() % 6 == 0) return dims.Add()->set_dim_param("added");
    if (random_() % 5 == 0) return dims.RemoveLast();
    pick(dims).set_dim_value(number());
  }

  std::minstd_rand random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  onnx::ModelProto model;
  if (seed % 8 == 0 || !model.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, max_size);
  GraphMutator(seed).mutate(model);
  return model.SerializeToArray(data, static_cast<int>(max_size)) ? model.ByteSizeLong() : size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnx_opt;
  const std::string output = scratch_path("output.onnx");
  try {
    if (!optimize(input_file(data, size), output, {.threads = 1}).written) return 0;
  } catch (const Error&) {
    return 0;
  }
  read_model(output);
  return 0;
}
