#include "tests/shape/claims.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "exec/session.hpp"
#include "ir/dim_terms.hpp"

namespace onnx_opt::testing {
namespace {

class ClaimChecker {
 public:
  /// A symbol takes the first size that it is seen to stand for.
  void bind(const Dims& claimed, const Ints& actual) {
    for (size_t index = 0; index < std::min(claimed.size(), actual.size()); ++index) {
      const Atom* symbol = as_atom(claimed[index], Atom::Kind::Symbol);
      if (symbol) sizes_.emplace(symbol->number, actual[index]);
    }
  }

  void check(const Value& value, const Tensor& tensor) {
    if (!tensor || !complaint.empty()) return;
    if (value.dtype != DType::Undefined && value.dtype != tensor.dtype()) {
      complaint = text("{} is not {}", value.name, dtype_name(value.dtype));
    }
    if (value.shape) compare(value.name, *value.shape, tensor.dims());
    if (value.elements) compare(value.name, *value.elements, tensor.to_ints());
  }

  std::string complaint;

 private:
  void compare(const std::string& name, const Dims& claimed, const Ints& actual) {
    bind(claimed, actual);
    const auto size_of = [&](const Atom& symbol) {
      const auto found = sizes_.find(symbol.number);
      return found == sizes_.end() ? std::nullopt : std::optional(found->second);
    };
    const auto holds = [&](const Dim& dim, int64_t size) { return evaluate(dim, size_of) == size; };
    if (!std::ranges::equal(claimed, actual, holds)) {
      complaint = text("{} has {}, not {}", name, list_text(actual), dims_text(claimed));
    }
  }

  std::map<int64_t, int64_t> sizes_;
};

}  // namespace

std::string first_false_claim(const Model& model, const NamedTensors& feeds) {
  ClaimChecker checker;
  std::vector<std::pair<const Value*, Tensor>> inputs;
  for (const Port& port : model.graph().inputs()) {
    const auto feed = std::ranges::find(feeds, port.name, &NamedTensor::name);
    if (feed == feeds.end() || !port.value->shape) continue;
    checker.bind(*port.value->shape, feed->tensor.dims());
    inputs.emplace_back(port.value, feed->tensor);
  }
  for (const auto& [value, tensor] : inputs) checker.check(*value, tensor);
  const auto observe = [&](const Node& node, std::span<const Tensor> results, double) {
    for (const Value* value : node.outputs()) {
      if (value) checker.check(*value, results[value->output_index()]);
    }
  };
  Session(model, {.threads = 1}).run(feeds, observe);
  return checker.complaint;
}

NamedTensors zero_feeds(const Model& model,
                        const std::function<int64_t(const std::string&)>& size_of) {
  NamedTensors feeds;
  for (const Port& port : model.graph().inputs()) {
    Ints dims;
    for (const DeclaredAxis& axis : port.axes.value()) {
      dims.push_back(axis.size ? *axis.size : size_of(axis.name));
    }
    feeds.push_back({port.name, Tensor::zeros(port.dtype, dims)});
  }
  return feeds;
}

}  // namespace onnx_opt::testing
