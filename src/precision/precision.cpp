#include "precision/precision.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <unordered_set>

#include "base/error.hpp"
#include "feeds/feed_generator.hpp"
#include "ops/traits.hpp"
#include "precision/culprits.hpp"
#include "precision/error.hpp"
#include "precision/float16/conversion.hpp"
#include "precision/integer/quantization.hpp"
#include "precision/layer_errors.hpp"
#include "precision/samples.hpp"
#include "verify/model_run.hpp"

namespace onnx_opt {
namespace {

struct Kind {
  std::string_view name;
  double default_budget;
};
constexpr std::array<Kind, 3> kKinds{{{"float16", 0.01}, {"int8", 0.1}, {"int4", 0.2}}};

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// From int4 by int8 and stored weights; from the others it takes fewer.
constexpr int kStepsToFloat32 = 3;

using Samples = std::vector<Sample>;

/// Whether an output scores classes or tokens along its last axis.
bool is_scores(const Port& port) {
  return port.value->dtype == DType::Float && port.value->rank() >= 2 && port.value->dim(-1) != 1 &&
         (port.name.find("logits") != std::string::npos ||
          produced_by(port.value, Trait::Softmax) ||
          (port.value->rank() == 2 && produced_by(port.value, Trait::Product)));
}

/// The outputs that are empty or NaN in all of `samples`.
std::vector<std::string> silent_outputs(const Samples& samples) {
  std::vector<std::string> names;
  for (size_t index = 0; index < samples.at(0).outputs.size(); ++index) {
    const auto shows = [&](const Sample& sample) {
      return index < sample.outputs.size() && can_show_error(sample.outputs[index].tensor);
    };
    if (std::ranges::none_of(samples, shows)) names.push_back(samples[0].outputs[index].name);
  }
  return names;
}

struct Measurement {
  double error = 0;
  int64_t rows = 0;
  int64_t same_tops = 0;
};

NamedTensors feeds_for(const Model& model, NamedTensors feeds) {
  for (auto& [name, tensor] : feeds) {
    const auto input = std::ranges::find(model.graph().inputs(), name, &Port::name);
    if (input != model.graph().inputs().end() && input->dtype == DType::Float16 &&
        tensor.dtype() == DType::Float) {
      tensor = rounded_to_float16(tensor);
    }
  }
  return feeds;
}

/// Block products that `model` has already are no part of the error.
VerifyOptions for_measuring(const Model& model, const VerifyOptions& running) {
  std::unordered_set<std::string> earlier;
  for (const Node* node : all_nodes(model.graph())) {
    if (node->find_attribute("block_size") && node->output()) earlier.insert(node->output()->name);
  }
  VerifyOptions options = without_runtime(running);
  options.rounds_activations = [earlier = std::move(earlier)](const Node& product) {
    return !earlier.contains(product.output()->name);
  };
  return options;
}

/// Converts everything, and restores nodes for as long as the budget is broken.
class Search {
 public:
  Search(const Model& model, const PrecisionOptions& options, const Target& target,
         const VerifyOptions& running, const StoreConstant& store)
      : model_(with_shapes(model)),
        running_(running),
        in_executor_(for_measuring(model, running)),
        type_(*options.type),
        budget_(options.max_error.value_or(kKinds[static_cast<size_t>(type_)].default_budget)),
        sampler_(model_, running) {
    report_progress(running, "finding the ranges of the values");
    Ranges of_searched = share_out_samples();
    measured_ = sampler_.ranges();
    if (type_ == Precision::Float16) {
      sampler_.explore_branches();
      scheme_ = std::make_unique<Float16Scheme>(
          model_, Planner(model_, sampler_.ranges(), target, options.convert_io), store);
      return;
    }
    std::vector<Layer> layers = find_layers(model_);
    is_calibrated_ = type_ == Precision::Int8 && is_convolutional(layers);
    if (is_calibrated_ && !from_samples_) {
      fail("its convolutions need calibration. Give a few typical samples with --inputs");
    }
    if (searched_.empty()) of_searched = stand_in_for_searched_samples();
    scheme_ = std::make_unique<IntegerScheme>(model_, std::move(layers), type_, of_searched, target,
                                              store);
  }

  LoweredModel run() {
    report_progress(running_, text("measuring the error of {}", precision_name(type_)));
    Samples unused = held_out_;
    // Until a node is restored, float16 owes nothing to any sample but its ranges.
    if (type_ == Precision::Float16)
      unused.insert(unused.end(), searched_.begin(), searched_.end());
    LoweredModel best = lower(unused);
    bool is_done = best.result.keeps_budget();
    double latest_error = best.result.error;
    // It aims below the budget, since other feeds will have other errors.
    for (const double share : {0.9, 0.75, 0.4}) {
      if (is_done) break;
      if (!restore_until(share * budget_, latest_error)) continue;
      LoweredModel next = lower(held_out_);
      is_done = next.result.keeps_budget();
      latest_error = next.result.error;
      if (next.result.error < std::max(best.result.error, budget_)) best = std::move(next);
    }
    if (std::isfinite(best.result.error)) {
      const NamedTensors& feeds = held_out_.front().feeds;
      best.result.layers =
          errors_by_layer(model_, feeds, best.model, feeds_for(best.model, feeds), in_executor_);
    }
    return best;
  }

 private:
  /// Holds a quarter of them out. Returns the ranges on the others.
  Ranges share_out_samples() {
    const size_t count = running_.inputs.feeds.size();
    const size_t boundary = count - std::min(count, std::max<size_t>(count / 4, 1));
    searches_samples_ = from_samples_ = count > 0;
    searched_ = from_samples_ ? sampler_.given(0, boundary) : sampler_.generated();
    Ranges of_searched = sampler_.ranges();
    held_out_ = from_samples_ ? sampler_.given(boundary, count) : sampler_.generated();
    if (silent_outputs(held_out_).size() == held_out_.front().outputs.size()) {
      fail("{} no result but empty ones and NaN, so no error can be measured. Give it {}",
           from_samples_ ? "the last quarter of the samples gives" : "generated inputs give",
           from_samples_ ? "others" : "samples with --inputs");
    }
    return of_searched;
  }

  /// With a single sample, which is held out. Returns the ranges on what stands in.
  Ranges stand_in_for_searched_samples() {
    // Noise would calibrate convolutions badly.
    has_one_sample_ = is_calibrated_;
    if (has_one_sample_) {
      searched_ = held_out_;
      return measured_;
    }
    try {
      Sampler generator(model_, running_);
      searched_ = generator.generated();
      searches_samples_ = false;
      return generator.ranges();
    } catch (const Error&) {
      // The model may keep the budget without them. If not, the search reports this.
      return {};
    }
  }

  Measurement measure(const Model& lowered, const Samples& samples,
                      const VerifyOptions& where) const {
    const auto ports = model_.graph().outputs();
    const size_t scores = std::ranges::find_if(ports, is_scores) - ports.begin();
    RunnableModel runnable(lowered, where);
    runnable.load();
    Measurement measured;
    for (const auto& [feeds, expected] : samples) {
      NamedTensors actual;
      try {
        actual = runnable.run(feeds_for(lowered, feeds)).tensors;
      } catch (const Error&) {
        if (where.runtime) throw;
        // Rounding has changed a size or an index.
        return {kInfinity};
      }
      if (actual.size() != expected.size()) return {kInfinity};
      for (size_t i = 0; i < actual.size(); ++i) {
        const Tensor& before = expected[i].tensor;
        measured.error = std::max(measured.error, output_error(before, actual[i].tensor));
        if (i != scores || i >= ports.size() || before.size() == 0) continue;
        measured.rows += before.size() / before.dim(-1);
        measured.same_tops += count_same_tops(before, actual[i].tensor);
      }
    }
    return measured;
  }

  LoweredModel lower(const Samples& samples) {
    auto [lowered, converted, restorable, kept] = scheme_->lower(restored_);
    settle_names(lowered);
    // Only the executor is sure to round every result to float16.
    const Measurement measured = measure(lowered, samples, in_executor_);
    PrecisionResult result{
        .type = type_,
        .error = measured.error,
        .max_error = budget_,
        .feeds = std::ssize(samples),
        .from_samples = from_samples_,
        .is_held_out = !has_one_sample_,
        .converted_nodes = std::ranges::count_if(
            converted, [&](const Node* node) { return !restored_.contains(node); }),
        .kept = std::move(kept),
        .unmeasured_outputs = silent_outputs(samples)};
    if (running_.runtime && result.keeps_budget()) {
      result.error = std::max(result.error, measure(lowered, samples, running_).error);
    }
    // The user's other samples count too, although their error is reported only if it is too large.
    const bool has_others =
        searches_samples_ && !has_one_sample_ && samples.size() == held_out_.size();
    if (has_others && result.keeps_budget()) {
      const double on_others = measure(lowered, searched_, in_executor_).error;
      if (on_others > budget_) result.error = on_others;
    }
    if (measured.rows > 0) result.top_agreement = 1.0 * measured.same_tops / measured.rows;
    result.unmeasured_nodes =
        std::ranges::count_if(converted, [&](const Node* node) { return !is_measured(node); });
    return {std::move(lowered), std::move(result)};
  }

  bool is_measured(const Node* node) const {
    return std::ranges::any_of(node->outputs(),
                               [&](const Value* value) { return measured_.contains(value); });
  }

  /// What has been restored so far, and `more` by so many steps.
  Nodes restored_with(NodeRun more, int steps) const {
    Nodes restored = restored_;
    for (int step = 0; step < steps; ++step) restored.insert(more.begin(), more.end());
    return restored;
  }

  /// Capped, so that errors can be subtracted.
  double error_with(NodeRun more, int steps = kStepsToFloat32) {
    constexpr double kHopeless = 100;
    const Model lowered = scheme_->lower(restored_with(more, steps)).model;
    return std::min(measure(lowered, searched_, in_executor_).error, kHopeless);
  }

  /// The fewest steps that gain most of what float32 does, and the error that they leave.
  std::pair<int, double> cheapest_cure(NodeRun nodes, double error, double least, double aim) {
    for (int steps = 1; steps < kStepsToFloat32; ++steps) {
      const double left = error_with(nodes, steps);
      if (left <= std::max(aim, least) || gain(error, left) >= kMostOfTheGain * gain(error, least))
        return {steps, left};
    }
    return {kStepsToFloat32, least};
  }

  /// Which nodes to restore, and by how many steps.
  std::pair<Culprits, int> choose(NodeRun nodes, double error, double aim) {
    int steps = kStepsToFloat32;
    const Suspects suspects{nodes, error, aim,
                            [&](NodeRun some) { return error_with(some, steps); }};
    // A node's result is rounded for as long as its neighbours are.
    if (type_ == Precision::Float16 || is_calibrated_) {
      Culprits culprits = culprits_in_a_row(suspects);
      std::tie(steps, culprits.error) = cheapest_cure(culprits.nodes, error, culprits.error, aim);
      return {std::move(culprits), steps};
    }
    steps = cheapest_cure(nodes, error, /*least=*/0, aim).first;
    return {culprits_anywhere(suspects), steps};
  }

  /// Whether any node was restored. A model with nothing left converted is no answer.
  bool restore_until(double aim, double held_out_error) {
    constexpr int kMaxRounds = 12;
    if (searched_.empty()) {
      searched_ = sampler_.generated();
      searches_samples_ = false;
    }
    const size_t before = restored_.size();
    double error = error_with({});
    // Generated inputs may be far harder on a model than real ones, or easier. They show which
    // nodes are at fault, and the sample shows by what factor the error has to fall.
    if (from_samples_ && !searches_samples_ && std::isfinite(held_out_error))
      aim *= error / held_out_error;
    for (int round = 0; round < kMaxRounds && error > aim; ++round) {
      const std::vector<const Node*> nodes = scheme_->lower(restored_).restorable;
      if (nodes.empty()) break;
      report_progress(running_, text("{}: error {:.2g}, restoring layers in round {}",
                                     precision_name(type_), error, round + 1));
      auto [culprits, steps] = choose(nodes, error, aim);
      const bool is_all = scheme_->lower(restored_with(culprits.nodes, steps)).converted.empty();
      if (is_all) culprits.nodes.pop_back();
      restored_ = restored_with(culprits.nodes, steps);
      if (is_all) break;
      error = culprits.error;
    }
    return restored_.size() > before;
  }

  Model model_;
  const VerifyOptions& running_;
  VerifyOptions in_executor_;
  Precision type_;
  double budget_;
  Sampler sampler_;
  std::unique_ptr<Scheme> scheme_;
  /// The values that the samples reach.
  Ranges measured_;
  Samples searched_;
  Samples held_out_;
  bool from_samples_ = false;
  /// Whether `searched_` are the user's too.
  bool searches_samples_ = false;
  bool is_calibrated_ = false;
  bool has_one_sample_ = false;
  Nodes restored_;
};

}  // namespace

bool is_weight(const Value& value) {
  const auto is_long = [](int64_t size) { return size > 1; };
  return value.constant.dtype() == DType::Float &&
         std::ranges::count_if(value.constant.dims(), is_long) >= 2;
}

std::string_view precision_name(Precision precision) {
  return kKinds.at(static_cast<size_t>(precision)).name;
}

std::vector<std::string> precision_names() {
  std::vector<std::string> names(kKinds.size());
  std::ranges::transform(kKinds, names.begin(), &Kind::name);
  return names;
}

Precision parse_precision(std::string_view name) {
  const auto* kind = std::ranges::find(kKinds, name, &Kind::name);
  if (kind == kKinds.end())
    fail("there is no precision '{}'. Choose from {}", name, join(precision_names(), ", "));
  return static_cast<Precision>(kind - kKinds.begin());
}

std::string_view reason_name(KeptNode::Reason reason) {
  constexpr std::array kNames{"range",       "budget",    "sensitive",
                              "unsupported", "quantized", "unreached"};
  return kNames.at(static_cast<size_t>(reason));
}

LoweredModel lower_precision(const Model& model, const PrecisionOptions& options,
                             const Target& target, const VerifyOptions& running,
                             const StoreConstant& store) {
  try {
    return Search(model, options, target, running, store).run();
  } catch (const Error& error) {
    fail("cannot convert the model to {}: {}", precision_name(*options.type), error.what());
  }
}

}  // namespace onnx_opt
