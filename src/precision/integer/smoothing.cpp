#include "precision/integer/smoothing.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_set>

namespace onnx_opt {
namespace {

/// Calls `visit` with each element's index, value, input channel and output channel.
void for_each_weight(const Tensor& weight, int64_t output_axis, const auto& visit) {
  const std::byte* data = weight.bytes().data();
  const int64_t rows = weight.dim(0);
  const int64_t columns = weight.dim(1);
  for (int64_t row = 0, index = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column, ++index) {
      float value = 0;
      std::memcpy(&value, data + index * sizeof value, sizeof value);
      visit(index, value, output_axis == 0 ? column : row, output_axis == 0 ? row : column);
    }
  }
  weight.release_pages();
}

/// Each output channel has a scale of its own, and so counts alike, as each row of activations
/// does.
void add_power(const Layer& layer, ChannelPower& power) {
  const Tensor& weight = layer.source->constant;
  std::vector<double> totals(weight.dim(layer.source_axis));
  for_each_weight(weight, layer.source_axis, [&](int64_t, double value, int64_t, int64_t output) {
    totals[output] += value * value;
  });
  for (double& total : totals) total = total > 0 ? 1 / total : 0;
  power.shares.resize(weight.dim(1 - layer.source_axis));
  for_each_weight(weight, layer.source_axis,
                  [&](int64_t, double value, int64_t input, int64_t output) {
                    power.shares[input] += value * value * totals[output];
                  });
}

/// Brings each channel's activations and weights to the same size, relative to the other channels.
Tensor balancing_factors(const std::vector<double>& activations,
                         const std::vector<double>& weights) {
  // A channel that was quiet on a few samples need not be so on others.
  constexpr double kQuietestActivation = 0.25;
  constexpr double kQuietestWeight = 0.1;
  std::vector<double> factors(activations.size());
  for (size_t channel = 0; channel < factors.size(); ++channel) {
    factors[channel] = std::sqrt(std::max(weights[channel], kQuietestWeight) /
                                 std::max(activations[channel], kQuietestActivation));
  }
  return Tensor::from_doubles(DType::Float, {std::ssize(factors)}, factors);
}

/// Those that something other than a product reads, or that are read both ways round.
std::unordered_set<const Value*> weights_to_leave(const std::vector<Layer>& layers) {
  std::unordered_set<const Value*> weights;
  std::unordered_map<const Value*, int64_t> axes;
  for (const Layer& layer : layers) {
    const int64_t axis = axes.try_emplace(layer.source, layer.source_axis).first->second;
    if (layer.kind != Layer::Kind::Product || axis != layer.source_axis)
      weights.insert(layer.source);
  }
  return weights;
}

}  // namespace

Smoothing::Smoothing(const std::vector<Layer>& layers, const Ranges& ranges) {
  // Below this, the gain does not repay one more pass over the activations.
  constexpr double kLeastOutlier = 3;
  const std::unordered_set<const Value*> left_alone = weights_to_leave(layers);
  std::unordered_map<const Value*, ChannelPower> weight_power;
  for (const Layer& layer : layers) {
    if (left_alone.contains(layer.source) || of_weight_.contains(layer.source)) continue;
    const Value* input = layer.node->input(0);
    const auto range = ranges.find(input);
    if (range == ranges.end()) continue;
    const std::vector<double> sizes = range->second.channels.relative_sizes();
    if (sizes.empty() || std::ranges::max(sizes) < kLeastOutlier) continue;
    add_power(layer, weight_power[input]);
    of_weight_[layer.source] = &of_input_[input];
  }
  for (auto& [input, factors] : of_input_) {
    const std::vector<double> activations = ranges.at(input).channels.relative_sizes();
    std::vector<double> weights = weight_power[input].relative_sizes();
    weights.resize(activations.size(), 1);
    factors = balancing_factors(activations, weights);
  }
}

const Tensor* Smoothing::factors_for(const Value& weight) const {
  const auto found = of_weight_.find(&weight);
  return found == of_weight_.end() ? nullptr : found->second;
}

Tensor Smoothing::smoothed(const Value& weight, int64_t axis) const {
  const Tensor* factors = factors_for(weight);
  if (!factors) return weight.constant;
  Tensor result = Tensor::allocate(DType::Float, weight.constant.dims());
  const std::span<float> values = result.mutable_values<float>();
  const std::span<const float> divisors = factors->values<float>();
  for_each_weight(weight.constant, axis, [&](int64_t index, float value, int64_t input, int64_t) {
    values[index] = value / divisors[input];
  });
  return result;
}

}  // namespace onnx_opt
