#include "precision/precision.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>

#include "base/error.hpp"
#include "feeds/feed_generator.hpp"
#include "ops/traits.hpp"
#include "precision/error.hpp"
#include "precision/float16/conversion.hpp"
#include "precision/integer/quantization.hpp"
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
/// The share of a gain for which a cheaper remedy is taken.
constexpr double kMost = 0.75;

/// Independent errors add up in their squares.
double gain(double before, double after) { return before * before - after * after; }

using Samples = std::vector<Sample>;
using NodeRun = std::span<const Node* const>;

/// Whether an output scores classes or tokens along its last axis.
bool is_scores(const Port& port) {
  return port.value->dtype == DType::Float && port.value->rank() >= 2 && port.value->dim(-1) != 1 &&
         (port.name.find("logits") != std::string::npos ||
          produced_by(port.value, Trait::Softmax) ||
          (port.value->rank() == 2 && produced_by(port.value, Trait::Product)));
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

double weight_bytes_of(NodeRun nodes) {
  double bytes = 0;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      if (input && is_weight(*input)) bytes += static_cast<double>(input->constant.bytes().size());
    }
  }
  return bytes;
}

/// Converts everything, and restores nodes for as long as the budget is broken.
class Search {
 public:
  Search(const Model& model, const PrecisionOptions& options, const Target& target,
         const VerifyOptions& running, const StoreConstant& store)
      : model_(with_shapes(model)),
        running_(running),
        in_executor_(without_runtime(running)),
        type_(*options.type),
        budget_(options.max_error.value_or(kKinds[static_cast<size_t>(type_)].default_budget)),
        sampler_(model_, running) {
    report_progress(running, "finding the ranges of the values");
    const Ranges of_searched = share_out_samples();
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
    has_one_sample_ = is_calibrated_ && searched_.empty();
    if (has_one_sample_) searched_ = held_out_;
    const Ranges calibrated = !is_calibrated_   ? Ranges()
                              : has_one_sample_ ? measured_
                                                : of_searched;
    scheme_ = std::make_unique<IntegerScheme>(model_, std::move(layers), type_, calibrated, target,
                                              store);
  }

  LoweredModel run() {
    report_progress(running_, text("measuring the error of {}", precision_name(type_)));
    Samples all = held_out_;
    if (!is_calibrated_) all.insert(all.end(), searched_.begin(), searched_.end());
    // Until a node is restored, the search has used no sample.
    LoweredModel best = lower(all);
    // It aims below the budget, since other feeds will have other errors.
    for (const double aim : {0.9, 0.7, 0.4}) {
      if (best.result.keeps_budget()) break;
      if (searched_.empty()) searched_ = sampler_.generated();
      if (!restore_until(aim * budget_)) continue;
      LoweredModel next = lower(held_out_);
      if (next.result.error < best.result.error) best = std::move(next);
    }
    return best;
  }

 private:
  /// Holds a quarter of them out. Returns the ranges on the others.
  Ranges share_out_samples() {
    const size_t count = running_.inputs.feeds.size();
    const size_t boundary = count - std::min(count, std::max<size_t>(count / 4, 1));
    from_samples_ = count > 0;
    searched_ = from_samples_ ? sampler_.given(0, boundary) : sampler_.generated();
    Ranges of_searched = sampler_.ranges();
    held_out_ = from_samples_ ? sampler_.given(boundary, count) : sampler_.generated();
    return of_searched;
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
        .kept = std::move(kept)};
    if (running_.runtime && result.keeps_budget()) {
      result.error = std::max(result.error, measure(lowered, samples, running_).error);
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
  std::pair<int, double> cheapest_cure(NodeRun culprits, double error, double least, double aim) {
    for (int steps = 1; steps < kStepsToFloat32; ++steps) {
      const double left = error_with(culprits, steps);
      if (left <= std::max(aim, least) || gain(error, left) >= kMost * gain(error, least))
        return {steps, left};
    }
    return {kStepsToFloat32, least};
  }

  /// Whether any node was restored. A model with nothing left converted is no answer.
  bool restore_until(double aim) {
    constexpr int kMaxRounds = 12;
    const size_t before = restored_.size();
    double error = error_with({});
    for (int round = 0; round < kMaxRounds && error > aim; ++round) {
      std::vector<const Node*> nodes = scheme_->lower(restored_).restorable;
      if (nodes.empty()) break;
      report_progress(running_, text("{}: error {:.2g}, restoring layers in round {}",
                                     precision_name(type_), error, round + 1));
      const auto [culprits, least] = find_culprits(nodes, error, aim);
      const auto [steps, left] = cheapest_cure(culprits, error, least, aim);
      Nodes restored = restored_with(culprits, steps);
      if (scheme_->lower(restored).converted.empty()) break;
      restored_ = std::move(restored);
      error = left;
    }
    return restored_.size() > before;
  }

  /// Halves the nodes twice, and then for as long as one half accounts for most of what the whole
  /// does, or is enough. Returns the nodes, and the error that is left with them in float32.
  std::pair<NodeRun, double> find_culprits(NodeRun all, double error, double aim) {
    // A smaller share of the error is lost in the noise of the measurement.
    constexpr double kLeast = 0.15;
    // A node without weights costs some time all the same.
    const double node_cost = (weight_bytes_of(all) + 1) / static_cast<double>(all.size());
    const auto worth = [&](const std::pair<NodeRun, double>& part) {
      const double cost = weight_bytes_of(part.first) + node_cost * part.first.size();
      return std::pair(part.second <= aim, gain(error, part.second) / cost);
    };
    std::pair<NodeRun, double> found{all, all.size() == 1 ? error_with(all) : 0};
    while (found.first.size() > 1) {
      const NodeRun front = found.first.first(found.first.size() / 2);
      const NodeRun back = found.first.subspan(front.size());
      const std::array halves{std::pair(front, error_with(front)),
                              std::pair(back, error_with(back))};
      const auto better = std::ranges::max(halves, {}, worth);
      const bool suffices = better.second <= aim || gain(error, better.second) >=
                                                        std::max(kMost * gain(error, found.second),
                                                                 kLeast * gain(error, 0));
      if (!suffices && 4 * found.first.size() <= all.size() + 3) break;
      found = better;
    }
    return found;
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

Precision parse_precision(std::string_view name) {
  std::vector<std::string> names;
  for (const Kind& kind : kKinds) {
    if (kind.name == name) return static_cast<Precision>(names.size());
    names.emplace_back(kind.name);
  }
  fail("there is no precision '{}'. Choose from {}", name, join(names, ", "));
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
