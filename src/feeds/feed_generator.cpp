#include "feeds/feed_generator.hpp"

#include <algorithm>

#include "feeds/workload.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace {

/// Beyond this, overridable initializers are a model's weights, and copying them costs too much.
constexpr int64_t kMaxOverriddenElements = 1 << 20;

Model with_ranks(const Model& model, int64_t assumed_rank) {
  Model copy = model.clone();
  for (Port& input : copy.graph().inputs()) {
    if (input.axes) continue;
    input.axes.emplace(input.default_value ? input.default_value.rank() : assumed_rank);
  }
  return copy;
}

std::vector<InputRole> roles_of_inputs(const Model& model, ShapeAnalysis& shapes) {
  shapes.run();
  std::vector<InputRole> roles;
  for (const Port& input : model.graph().inputs()) {
    roles.push_back(input.default_value ? InputRole{} : role_of(*input.value));
  }
  return roles;
}

}  // namespace

Model with_shapes(const Model& model) {
  Model copy = model.clone();
  ShapeAnalysis(copy).run();
  return copy;
}

FeedGenerator::FeedGenerator(const Model& model, const InputOptions& options, int64_t assumed_rank)
    : model_(with_ranks(model, assumed_rank)),
      shapes_(model_),
      seed_(options.seed),
      roles_(roles_of_inputs(model_, shapes_)),
      solver_(model_, shapes_, roles_, options) {}

bool FeedGenerator::has_switches() const {
  const auto inputs = model_.graph().inputs();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const bool is_flag = inputs[index].dtype == DType::Bool && inputs[index].value->rank() < 2;
    if (is_flag || roles_[index].kind == InputRole::Kind::Count) return true;
  }
  return false;
}

bool FeedGenerator::has_numeric_mask() const {
  const auto inputs = model_.graph().inputs();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const bool is_mask = roles_[index].kind == InputRole::Kind::KeepMask;
    if (is_mask && inputs[index].dtype != DType::Bool) return true;
  }
  return false;
}

Ints FeedGenerator::dims_of(const Port& input, const Binding& binding) const {
  Ints dims;
  for (const Dim& dim : input.value->shape.value_or(Dims{})) {
    dims.push_back(std::max<int64_t>(solver_.size_of(dim, binding).value_or(1), 0));
  }
  return dims;
}

double FeedGenerator::size(const Binding& binding) const {
  double total = 0;
  for (const Port& input : model_.graph().inputs()) {
    double elements = input.default_value ? 0 : 1;
    for (const int64_t dim : dims_of(input, binding)) elements *= static_cast<double>(dim);
    total += elements;
  }
  return total;
}

double FeedGenerator::work(const Binding& binding) const {
  return estimate_work(model_, [&](const Dim& dim) { return solver_.size_of(dim, binding); });
}

NamedTensors FeedGenerator::generate(const Binding& binding, const ValueStyle& style) const {
  const auto inputs = model_.graph().inputs();
  const bool overrides = style.variant % 2 == 1 && style.boldness == Boldness::Bold;
  int64_t overridable = overrides ? kMaxOverriddenElements : 0;
  NamedTensors feeds;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Port& input = inputs[index];
    if (const Tensor& usual = input.default_value) {
      if (is_float(usual.dtype()) && is_plain_number(usual.dtype()) && usual.size() < overridable) {
        overridable -= usual.size();
        feeds.push_back({input.name, perturbed(usual, seed_ + index)});
      }
      continue;
    }
    InputRequest request{input.dtype, dims_of(input, binding), &roles_[index], std::nullopt, index};
    for (const Dim& limit : roles_[index].limits) {
      if (const auto size = solver_.size_of(limit, binding)) {
        request.limit = std::min(*size, request.limit.value_or(*size));
      }
    }
    feeds.push_back({input.name, generate_values(request, style, seed_)});
  }
  return feeds;
}

}  // namespace onnx_opt
