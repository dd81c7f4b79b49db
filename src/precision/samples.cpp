#include "precision/samples.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ops/product.hpp"
#include "runner/executor_runner.hpp"
#include "verify/trial_maker.hpp"

namespace onnx_opt {
namespace {

VerifyOptions for_generating(const VerifyOptions& running) {
  VerifyOptions options = without_runtime(running);
  options.inputs.feeds.clear();
  options.progress = {};
  return options;
}

bool is_multiplied_by_matrix(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    const auto product = ops::product_of(use.node);
    return use.index == 0 && product && !product->transpose_a && product->b->rank() == 2;
  });
}

}  // namespace

Sample Sampler::take(NamedTensors feeds, Ranges& ranges) const {
  SessionOptions options = session_options(load_options(running_));
  options.on_value = [&](const Value& value, const Tensor& tensor) {
    // The values of a function body are not the model's.
    if (&value.graph().scope() != &model_.scope()) return;
    ranges[&value].include(tensor);
    if (is_multiplied_by_matrix(value)) ranges[&value].channels.include(tensor);
  };
  NamedTensors outputs = Session(model_, options).run(feeds);
  return {std::move(feeds), std::move(outputs)};
}

std::vector<Sample> Sampler::given(size_t first, size_t end) {
  std::vector<Sample> samples;
  std::vector<std::string> remarks;
  for (const NamedTensors& feeds : std::span(running_.inputs.feeds).subspan(first, end - first)) {
    samples.push_back(take(conform_feeds(model_, feeds, remarks), ranges_));
  }
  return samples;
}

std::vector<Sample> Sampler::generated() {
  // A row that is all padding holds noise in any precision, so none is generated.
  const auto plan = [&](int64_t batch, int64_t cache) -> FeedPlan {
    const int variant = variant_++;
    return {{.batch = batch, .length = 16 + variant, .spatial = 8, .cache = cache},
            {.boldness = Boldness::RightPadded, .variant = variant, .has_padding = batch > 1}};
  };
  TrialMaker maker(model_, for_generating(running_));
  std::optional<Trial> first = maker.run_first(plan(2, 3));
  if (!first) fail("{}; give it samples with --inputs", maker.failure().problem);
  std::optional<Trial> second = maker.run_later(plan(1, 0));
  std::vector<Sample> samples{take(std::move(first->feeds), ranges_)};
  if (second) samples.push_back(take(std::move(second->feeds), ranges_));
  return samples;
}

void Sampler::explore_branches() {
  const auto is_unseen = [&](const Node* node) {
    const Value* result = node->output();
    return result && result->dtype == DType::Float && !ranges_.contains(result);
  };
  const std::vector<Node*> nodes = all_nodes(model_.graph());
  if (std::ranges::none_of(nodes, is_unseen)) return;
  for (Trial& trial : run_trials(model_, for_generating(running_)).trials) {
    Ranges seen;
    take(std::move(trial.feeds), seen);
    const auto is_new = [&](const Node* node) {
      return is_unseen(node) && seen.contains(node->output());
    };
    if (std::ranges::none_of(nodes, is_new)) continue;
    for (const auto& [value, range] : seen) {
      Range& all = ranges_[value];
      all.largest = std::max(all.largest, range.largest);
      all.has_fill |= range.has_fill;
    }
  }
}

}  // namespace onnx_opt
