#include "verify/stepwise.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {
namespace {

/// For each recorded result, the largest rounding on the way from the shared results before it.
std::vector<double> step_tolerances(const Recording& recording, const Counterparts& counterparts) {
  std::vector<bool> is_shared(recording.results.size());
  for (const auto& [value, index] : counterparts) is_shared[index] = true;
  std::vector<double> tolerances;
  for (const RecordedResult& result : recording.results) {
    double tolerance = std::max(result.rounding, default_tolerance(DType::Double).relative);
    if (const Node* producer = result.value->producer()) {
      for (const Value* input : producer->inputs()) {
        const auto index = recording.find(input);
        if (index && !is_shared[*index]) tolerance = std::max(tolerance, tolerances[*index]);
      }
    }
    tolerances.push_back(tolerance);
  }
  return tolerances;
}

class StepChecker {
 public:
  StepChecker(const Recording& recording, const Counterparts& counterparts,
              const VerifyOptions& options, double leniency)
      : recording_(recording),
        counterparts_(counterparts),
        options_(options),
        tolerances_(step_tolerances(recording, counterparts)),
        leniency_(leniency) {}

  StepCheck run(const Model& expected, const Model& actual, const NamedTensors& feeds) {
    try {
      Session session(actual, session_options(load_options(options_)));
      session.start(feeds);
      while (session.next() && !fault_) take_step(session);
      if (!fault_) check_outputs(expected, actual, session.finish());
    } catch (const Error& error) {
      fault_ = {.problem = error.what()};
    }
    return {fault_, largest_error_};
  }

 private:
  void take_step(Session& session) {
    const Node& node = *session.next();
    const std::vector<Tensor> tensors = session.step();
    for (size_t index = 0; index < tensors.size(); ++index) {
      const auto counterpart = counterparts_.find(node.output(index));
      if (counterpart == counterparts_.end()) continue;
      check(counterpart->second, *node.output(index), tensors[index]);
      session.overwrite(*node.output(index), recording_.results[counterpart->second].tensor);
    }
  }

  void check_outputs(const Model& expected, const Model& actual, const NamedTensors& outputs) {
    std::unordered_map<std::string_view, const Value*> wanted;
    for (const Port& port : expected.graph().outputs()) wanted[port.name] = port.value;
    for (size_t position = 0; position < outputs.size(); ++position) {
      const Port& port = actual.graph().outputs()[position];
      const auto value = wanted.find(port.name);
      const auto index = value == wanted.end() ? std::nullopt : recording_.find(value->second);
      if (index) check(*index, *port.value, outputs[position].tensor);
    }
  }

  void check(size_t index, const Value& actual, const Tensor& tensor) {
    if (fault_) return;
    const RecordedResult& expected = recording_.results[index];
    const Tolerance tolerance{
        options_.rtol.value_or(tolerances_[index] * leniency_),
        options_.atol.value_or(default_tolerance(expected.tensor.dtype()).absolute)};
    const Comparison comparison = compare(expected.tensor, tensor, tolerance);
    expected.tensor.release_pages();
    largest_error_ = std::max(largest_error_, comparison.relative_error);
    if (comparison.agreement == Agreement::Different) {
      fault_ = {expected.value, &actual, text("'{}' {}", expected.value->name, comparison.problem)};
    }
  }

  const Recording& recording_;
  const Counterparts& counterparts_;
  const VerifyOptions& options_;
  std::vector<double> tolerances_;
  double leniency_;
  std::optional<StepFault> fault_;
  double largest_error_ = 0;
};

/// Dequantized and transposed weights are large, and no rounding error reaches them.
bool is_computed_weight(const Value& value) {
  return std::ranges::all_of(operands_of(*value.producer()),
                             [](const Value* operand) { return bool(operand->constant); });
}

}  // namespace

StepCheck check_steps(const Model& expected, const Recording& recording, const Model& actual,
                      const Counterparts& counterparts, const NamedTensors& feeds,
                      const VerifyOptions& options, double leniency) {
  if (!recording.problem.empty()) return {StepFault{.problem = recording.problem}};
  return StepChecker(recording, counterparts, options, leniency).run(expected, actual, feeds);
}

Recording record_shared_results(const Model& expected, const Model& actual,
                                const NamedTensors& feeds, const VerifyOptions& options) {
  const auto names = values_by_name(actual);
  return record_run(expected, feeds, options, [&](const Value& value) {
    return value.is_output() || (names.contains(value.name) && !is_computed_weight(value));
  });
}

Counterparts counterparts_by_name(const Recording& recording, const Model& actual) {
  const auto names = values_by_name(actual);
  Counterparts counterparts;
  for (size_t index = 0; index < recording.results.size(); ++index) {
    const RecordedResult& result = recording.results[index];
    const auto found = names.find(result.value->name);
    if (result.tensor && found != names.end()) counterparts[found->second] = index;
  }
  return counterparts;
}

}  // namespace onnx_opt
