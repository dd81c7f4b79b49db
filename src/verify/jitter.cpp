#include "verify/jitter.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_set>

#include "base/error.hpp"
#include "runner/executor_runner.hpp"
#include "verify/checker.hpp"
#include "verify/model_run.hpp"

namespace onnx_opt {
namespace {

/// Shorter constants are settings, such as the scales of a Resize; larger ones cost too much.
constexpr int64_t kFewestWeights = 16;
constexpr int64_t kMostWeights = 1 << 16;
/// A number within so many times its noise has no digit left.
constexpr double kCancelled = 2;

/// Counts and flags are exact, and so are the fills that hide attention scores.
bool may_be_rounded(double number) {
  const double magnitude = std::abs(number);
  return magnitude < 1e6 && (magnitude > 1024 || number != std::round(number));
}

/// With `saturates`, 1 and -1 are roundings too.
Tensor jittered(const Tensor& tensor, double share, std::mt19937_64& random,
                bool saturates = false) {
  if (!is_float(tensor.dtype()) || !is_readable(tensor.dtype())) return tensor;
  std::vector<double> numbers = tensor.to_doubles();
  for (double& number : numbers) {
    if (saturates || may_be_rounded(number)) number *= random() % 2 == 0 ? 1 + share : 1 - share;
  }
  return Tensor::from_doubles(tensor.dtype(), tensor.dims(), numbers);
}

StepNoise noise_between(const Tensor& a, const Tensor& b) {
  if (a.dims() != b.dims() || !is_float(a.dtype()) || !is_readable(a.dtype())) return {};
  StepNoise noise;
  double differences = 0;
  double squares = 0;
  for (int64_t index = 0; index < a.size(); ++index) {
    const double number = a.double_at(index);
    const double difference = number - b.double_at(index);
    if (!is_ordinary(number) || !is_ordinary(difference)) continue;
    differences += difference * difference;
    squares += number * number;
    if (std::abs(number) <= kCancelled * std::abs(difference))
      noise.of_cancelled = std::max(noise.of_cancelled, std::abs(difference));
  }
  if (squares > 0) noise.share = std::sqrt(differences / squares);
  return noise;
}

}  // namespace

double unit_roundoff(DType type) {
  if (type == DType::Double) return 0x1p-52;
  if (type == DType::Float) return 0x1p-23;
  return type == DType::Float16 ? 0x1p-10 : 0x1p-7;
}

std::vector<StepNoise> step_noise(const Model& model, const Recording& recording,
                                  const NamedTensors& feeds, const VerifyOptions& options) {
  std::vector<StepNoise> noise(recording.results.size());
  std::mt19937_64 random(options.inputs.seed);
  try {
    Session session(model, session_options(load_options(options)));
    session.start(feeds);
    while (const Node* node = session.next()) {
      std::vector<Tensor> tensors = session.step();
      for (size_t position = 0; position < tensors.size(); ++position) {
        const Value* value = node->output(position);
        Tensor& tensor = tensors[position];
        if (!value || !tensor || is_computed_weight(*value)) continue;
        if (const auto index = recording.find(value); index && recording.results[*index].tensor) {
          noise[*index] = noise_between(recording.results[*index].tensor, tensor);
          tensor = recording.results[*index].tensor;
        }
        session.overwrite(
            *value, jittered(tensor, unit_roundoff(tensor.dtype()), random, node->is("Erf|Tanh")));
      }
    }
  } catch (const Error&) {
    return std::vector<StepNoise>(noise.size());
  }
  return noise;
}

double output_sensitivity(const Model& model, const Trial& trial, const VerifyOptions& options) {
  const double share = default_tolerance(coarser_type(DType::Float, trial.precision)).relative / 10;
  std::mt19937_64 random(options.inputs.seed);
  NamedTensors feeds = trial.feeds;
  for (NamedTensor& feed : feeds) feed.tensor = jittered(feed.tensor, share, random);
  const Model copy = model.clone();
  std::unordered_set<const Value*> seen;
  for (const Node* node : all_nodes(copy.graph())) {
    for (Value* input : node->inputs()) {
      const int64_t size = input ? input->constant.size() : 0;
      if (size < kFewestWeights || size > kMostWeights || !seen.insert(input).second) continue;
      input->constant = jittered(input->constant, share, random);
    }
  }
  try {
    const NamedTensors outputs = RunnableModel(copy, options).run(feeds).tensors;
    return largest_relative_error(compare_outputs(trial, outputs, trial.precision, options));
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace onnx_opt
