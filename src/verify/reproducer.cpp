#include "verify/reproducer.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "verify/region.hpp"
#include "verify/stepwise.hpp"

namespace onnx_opt {
namespace {

Model step_model(const Model& model, const Value& result, const Cone& cone,
                 const NamedTensors& feeds, const Port& output) {
  Region region = region_fed_by(cone, feeds);
  region.outputs = {{output.name, &result}};
  Model step = extract_region(model, region);
  step.graph().outputs()[0].dtype = output.dtype;
  step.graph().outputs()[0].axes.emplace(output.axes->size());
  settle_names(step);
  return step;
}

/// The result at which the run of `after` stops, or the first after it that has a counterpart.
const Value* first_missing_result(const Model& after, const Counterparts& counterparts,
                                  const NamedTensors& feeds, const VerifyOptions& options) {
  // A runtime does not show how far it came, and may hang again.
  if (options.runtime) return nullptr;
  const Recording run = record_run(after, feeds, options, [](const Value&) { return false; });
  if (run.problem.empty() || run.results.empty() || run.results.back().tensor) return nullptr;
  const Value* value = run.results.back().value;
  while (value && !counterparts.contains(value)) {
    value = value->uses().empty() ? nullptr : value->uses()[0].node->output();
  }
  return value;
}

/// Absent if no one result is at fault.
std::optional<Reproducer> first_faulty_step(const SharedSteps& steps, const Trial& trial,
                                            const VerifyOptions& options) {
  const auto& [before, after, recording, counterparts] = steps;
  auto fault = check_steps(before, recording, after, counterparts, trial, options).fault;
  if (!fault) return std::nullopt;
  if (!fault->actual) {
    fault->actual = first_missing_result(after, counterparts, trial.feeds, options);
    if (!fault->actual) return std::nullopt;
    fault->expected = recording.results[counterparts.at(fault->actual)].value;
  }

  std::unordered_map<std::string_view, Tensor> shared;
  for (const Port& input : before.graph().inputs()) shared[input.name] = input.default_value;
  for (const auto& [value, index] : counterparts) {
    shared[value->name] = recording.results[index].tensor;
  }
  const auto is_shared = [&](const Value& value) { return shared.contains(value.name); };
  const Cone old_cone = cone_of({fault->expected}, is_shared);
  const Cone new_cone = cone_of({fault->actual}, is_shared);
  std::map<std::string, Tensor> operands;
  for (const Cone* cone : {&old_cone, &new_cone}) {
    for (const Value* value : cone->boundary) operands[value->name] = shared[value->name];
  }
  NamedTensors step_feeds;
  for (const auto& [name, tensor] : operands) step_feeds.push_back({name, tensor});

  std::string name = fault->expected->name;
  while (operands.contains(name)) name += "_result";
  const Port output = port_for(name, recording.results[*recording.find(fault->expected)].tensor);
  return Reproducer{step_model(before, *fault->expected, old_cone, step_feeds, output),
                    step_model(after, *fault->actual, new_cone, step_feeds, output), step_feeds};
}

}  // namespace

std::shared_ptr<const Reproducer> make_reproducer(Model before, Model after, const Trial& trial,
                                                  const TrialResult& result,
                                                  const VerifyOptions& options) {
  if (!options.runtime || !result.outputs.empty()) {
    auto step = first_faulty_step(SharedSteps(before, after, trial, options), trial, options);
    if (step) return std::make_shared<Reproducer>(std::move(*step));
  }
  settle_names(before);
  settle_names(after);
  return std::make_shared<Reproducer>(Reproducer{std::move(before), std::move(after), trial.feeds});
}

}  // namespace onnx_opt
