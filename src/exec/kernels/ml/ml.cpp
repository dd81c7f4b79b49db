#include "exec/kernels/ml/ml.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

Tensor as_list(const Node& node, std::string_view attribute) {
  if (const auto* tensor = node.attribute<Tensor>(attribute)) {
    return tensor->reshaped({tensor->size()});
  }
  if (const auto* strings = node.attribute<std::vector<std::string>>(attribute)) {
    return Tensor::from_strings({std::ssize(*strings)}, *strings);
  }
  if (const auto* floats = node.attribute<std::vector<float>>(attribute)) {
    return Tensor::from_doubles(DType::Float, {std::ssize(*floats)},
                                Numbers(floats->begin(), floats->end()));
  }
  return Tensor::list(node.ints_attr(attribute));
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// By Winitzki's approximation of the inverse error function, as in ONNX Runtime.
double probit(double probability) {
  constexpr double kShape = 0.147;
  const double x = 2 * probability - 1;
  const double log = std::log1p(-x * x);
  const double middle = 2 / (std::numbers::pi * kShape) + log / 2;
  return std::copysign(std::sqrt(2 * (std::sqrt(middle * middle - log / kShape) - middle)), x);
}

Tensor predict_all(const KernelCall& call, const Samples& samples, int64_t width,
                   const Predict& predict, Ints& labels) {
  constexpr int64_t kCost = 1024;
  Tensor scores = call.allocate(DType::Double, {samples.count, width});
  double* const rows = writable<double>(scores);
  labels.resize(samples.count);
  parallel_ranges(call, samples.count, kCost, [&](int64_t begin, int64_t end) {
    for (int64_t sample = begin; sample < end; ++sample) {
      const Prediction prediction = predict(samples[sample]);
      require(std::ssize(prediction.scores) == width, "there are {} scores for {} columns",
              prediction.scores.size(), width);
      std::ranges::copy(prediction.scores, rows + sample * width);
      labels[sample] = prediction.label;
    }
  });
  return scores;
}

}  // namespace

Tensor listed(const Node& node, Names attributes) {
  for (const std::string_view attribute : attributes) {
    if (Tensor list = as_list(node, attribute); list.size() > 0) return list;
  }
  return {};
}

Tensor required_list(const Node& node, Names attributes) {
  Tensor list = listed(node, attributes);
  require(static_cast<bool>(list), "the attribute '{}' is missing", *attributes.begin());
  return list;
}

Numbers listed_numbers(const Node& node, Names attributes) {
  const Tensor list = listed(node, attributes);
  return list ? list.to_doubles() : Numbers();
}

Tensor picked(const KernelCall& call, const Tensor& list, const Ints& positions, const Ints& dims) {
  return run_operator(call, "Gather", {list, Tensor::list(positions).reshaped(dims)});
}

Samples::Samples(const KernelCall& call, size_t index)
    : values_(converted(call, call.input(index), DType::Double)) {
  require(values_.rank() > 0, "input {} cannot be a scalar", index);
  count = values_.rank() == 1 ? 1 : values_.dim(0);
  features = product(values_.dims(), values_.rank() == 1 ? 0 : 1, values_.rank());
}

Transform post_transform(const KernelCall& call) {
  if (const auto* number = call.node().attribute<int64_t>("post_transform")) {
    require(*number >= 0 && *number <= 4, "post_transform cannot be {}", *number);
    return static_cast<Transform>(*number);
  }
  return choice<Transform>(call, "post_transform",
                           {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Numbers transformed(Numbers scores, Transform transform) {
  if (transform == Transform::Probit) std::ranges::transform(scores, scores.begin(), probit);
  if (scores.size() < 2) return scores;
  if (transform == Transform::Logistic) std::ranges::transform(scores, scores.begin(), logistic);
  if (transform != Transform::Softmax && transform != Transform::SoftmaxZero) return scores;
  const double top = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) {
    const bool stays_zero = transform == Transform::SoftmaxZero && std::abs(score) <= 1e-7;
    total += score = stays_zero ? 0 : std::exp(score - top);
  }
  for (double& score : scores) score /= total;
  return scores;
}

Numbers two_sided(double score, bool is_probability, Transform transform) {
  const bool applies =
      transform == Transform::Probit || (transform == Transform::Logistic && !is_probability);
  return transformed({is_probability ? 1 - score : -score, score},
                     applies ? transform : Transform::None);
}

int64_t best_of(const Numbers& scores) { return std::ranges::max_element(scores) - scores.begin(); }

void regress(KernelCall& call, const Samples& samples, int64_t width, const Predict& predict,
             DType type) {
  Ints labels;
  call.set_output(0, converted(call, predict_all(call, samples, width, predict, labels), type));
}

void classify(KernelCall& call, const Samples& samples, const Tensor& classes, int64_t width,
              const Predict& predict) {
  Ints labels;
  const Tensor scores = predict_all(call, samples, width, predict, labels);
  call.set_output(0, picked(call, classes, labels, {samples.count}));
  call.set_output(1, converted(call, scores, DType::Float));
}

}  // namespace onnx_opt::kernels
