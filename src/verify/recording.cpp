#include "verify/recording.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "base/error.hpp"
#include "io/spill_store.hpp"
#include "ir/cloner.hpp"
#include "verify/jitter.hpp"
#include "verify/model_run.hpp"
#include "verify/region.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kProbe = "onnx-opt probe";

double rounding_of(const Value& value, const Tensor& tensor) {
  const DType type = tensor.dtype();
  // A Cast rounds the same way in every graph, so leaving it out is no matter of rounding.
  if (!is_float(type) || value.producer()->is("Cast")) return 0;
  return std::max(step_tolerance(type), softmax_offset(value, tensor) * unit_roundoff(type));
}

bool feeds_softmax(const Value& value, bool through_cast = true) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Node& reader = *use.node;
    return reader.op == "Softmax" || (through_cast && reader.op == "Cast" && reader.output() &&
                                      feeds_softmax(*reader.output(), false));
  });
}

/// Moves a recording's tensors to disk. A SpillStore leaves small tensors in memory, where
/// thousands of them add up, so those are first packed into blocks.
class ResultStore {
 public:
  explicit ResultStore(Recording& recording) : results_(recording.results) {}

  void store(size_t index) {
    Tensor& tensor = results_[index].tensor;
    const size_t bytes = tensor.bytes().size();
    if (tensor.is_mapped() || tensor.dtype() == DType::String || bytes < kAlignment) return;
    if (bytes >= kBlockBytes) {
      tensor = disk_.store(tensor);
      return;
    }
    waiting_.emplace_back(index, block_bytes_);
    block_bytes_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    if (block_bytes_ >= kBlockBytes) store_block();
  }

 private:
  static constexpr size_t kAlignment = 64;
  static constexpr size_t kBlockBytes = 1 << 20;
  static constexpr size_t kResidentBytes = 8 << 20;

  void store_block() {
    Tensor block = Tensor::zeros(DType::UInt8, {static_cast<int64_t>(block_bytes_)});
    for (const auto& [index, offset] : waiting_) {
      std::ranges::copy(results_[index].tensor.bytes(), block.mutable_bytes().data() + offset);
    }
    block = disk_.store(block);
    for (const auto& [index, offset] : waiting_) {
      Tensor& tensor = results_[index].tensor;
      tensor = {tensor.dtype(), tensor.dims(), block.storage(), block.bytes().data() + offset};
    }
    waiting_.clear();
    block_bytes_ = 0;
  }

  std::vector<RecordedResult>& results_;
  SpillStore disk_{"", kResidentBytes};
  /// The results of the next block, each with its offset there.
  std::vector<std::pair<size_t, size_t>> waiting_;
  size_t block_bytes_ = 0;
};

/// Adds results to a recording, each once.
class Recorder {
 public:
  explicit Recorder(const std::function<bool(const Value&)>& keep) : keep_(keep) {}

  bool keeps(const Value& value) const { return !keep_ || keep_(value); }

  void add(RecordedResult result) {
    if (recording_.index.emplace(result.value, recording_.results.size()).second) {
      recording_.results.push_back(std::move(result));
    }
  }

  void add_computed(const Value& value, const Tensor& tensor) {
    const bool is_kept = keeps(value);
    add({&value, is_kept ? tensor : Tensor(), rounding_of(value, tensor)});
    if (is_kept) store_.store(recording_.results.size() - 1);
  }

  /// No node makes an output that is a constant, and no one value holds a part of a sequence.
  void add_outputs(const Model& model, const NamedTensors& outputs) {
    std::unordered_map<std::string_view, const Value*> ports;
    for (const Port& port : model.graph().outputs()) ports.emplace(port.name, port.value);
    for (const NamedTensor& output : outputs) {
      if (!output.tensor) continue;
      const auto port = ports.find(output.name);
      if (port != ports.end() && (port->second->constant || recording_.find(port->second))) {
        add({port->second, output.tensor});
      } else {
        recording_.output_parts.push_back(output);
      }
    }
  }

  Recording finish(std::string problem = "") {
    recording_.problem = std::move(problem);
    return std::move(recording_);
  }

 private:
  const std::function<bool(const Value&)>& keep_;
  Recording recording_;
  ResultStore store_{recording_};
};

Recording record_by_observing(const Model& model, const NamedTensors& feeds,
                              const VerifyOptions& options, Recorder& recorder) {
  const auto observe = [&](const Node& node, std::span<const Tensor> tensors, double) {
    for (size_t index = 0; index < tensors.size(); ++index) {
      const Value* value = node.output(index);
      if (value && tensors[index]) recorder.add_computed(*value, tensors[index]);
    }
  };
  RunnableModel runnable(model, options);
  try {
    recorder.add_outputs(model, runnable.run(feeds, {.observer = observe}).tensors);
  } catch (const Error& error) {
    const Node* failed = runnable.failed_node();
    if (failed && failed->output()) recorder.add({failed->output()});
    return recorder.finish(error.what());
  }
  return recorder.finish();
}

Recording record_as_outputs(const Model& model, const NamedTensors& feeds,
                            const VerifyOptions& options, Recorder& recorder) {
  Model probed = empty_like(model);
  Cloner cloner;
  cloner.copy_graph(model.graph(), probed.graph());
  std::vector<std::pair<const Value*, std::string>> probes;
  for (const Value* value : results_of(model)) {
    if (recorder.keeps(*value)) probes.emplace_back(value, add_probe(*cloner.find(value)));
  }
  NamedTensors outputs;
  try {
    outputs = RunnableModel(probed, options).run(feeds).tensors;
  } catch (const Error& error) {
    return recorder.finish(error.what());
  }
  const auto named = tensors_by_name(outputs);
  for (const auto& [value, name] : probes) {
    const Tensor& tensor = *named.at(name);
    const bool may_count_parts = tensor.dtype() == DType::Int64 && tensor.rank() == 0;
    if (!may_count_parts) recorder.add_computed(*value, tensor);
  }
  std::erase_if(outputs, [](const NamedTensor& output) { return output.name.starts_with(kProbe); });
  recorder.add_outputs(model, outputs);
  return recorder.finish();
}

}  // namespace

std::optional<size_t> Recording::find(const Value* value) const {
  const auto found = index.find(value);
  return found == index.end() ? std::nullopt : std::optional(found->second);
}

std::vector<size_t> Recording::sources_of(const Node& node) const {
  std::vector<size_t> sources;
  std::vector<const Node*> pending = {&node};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* reader = pending.back();
    pending.pop_back();
    for (const Value* operand : operands_of(*reader)) {
      if (const auto source = find(operand)) {
        sources.push_back(*source);
      } else if (operand->producer() && seen.insert(operand->producer()).second) {
        pending.push_back(operand->producer());
      }
    }
  }
  return sources;
}

Recording record_run(const Model& model, const NamedTensors& feeds, const VerifyOptions& options,
                     const std::function<bool(const Value&)>& keep) {
  Recorder recorder(keep);
  const auto fed = tensors_by_name(feeds);
  for (const Port& input : model.graph().inputs()) {
    if (fed.contains(input.name)) recorder.add({input.value, *fed.at(input.name)});
  }
  return runner_of(options).is_observable() ? record_by_observing(model, feeds, options, recorder)
                                            : record_as_outputs(model, feeds, options, recorder);
}

std::string add_probe(Value& value) {
  Graph& graph = value.graph();
  std::string name = text("{} {}", kProbe, graph.outputs().size());
  graph.add_output({.name = name, .value = &value});
  return name;
}

std::unordered_map<std::string_view, const Tensor*> tensors_by_name(const NamedTensors& tensors) {
  std::unordered_map<std::string_view, const Tensor*> named;
  for (const auto& [name, tensor] : tensors) named.emplace(name, &tensor);
  return named;
}

std::vector<const Value*> results_of(const Model& model) {
  std::vector<const Value*> results;
  for (const Node* node : model.graph().nodes()) {
    for (const Value* result : node->outputs()) {
      if (result) results.push_back(result);
    }
  }
  return results;
}

bool is_computed_weight(const Value& value) {
  return std::ranges::all_of(operands_of(*value.producer()),
                             [](const Value* operand) { return bool(operand->constant); });
}

std::unordered_map<std::string_view, const Value*> values_by_name(const Model& model) {
  std::unordered_map<std::string_view, const Value*> values;
  for (const Port& input : model.graph().inputs()) values.emplace(input.name, input.value);
  for (const Value* result : results_of(model)) values.emplace(result->name, result);
  return values;
}

std::vector<const Value*> operands_of(const Node& node) {
  std::vector<const Value*> operands;
  for (const Value* input : node.inputs()) {
    if (input) operands.push_back(input);
  }
  for (const Value* capture : node.captures()) operands.push_back(capture);
  return operands;
}

double softmax_offset(const Value& value, const Tensor& tensor) {
  constexpr double kAbsorbing = 1e6;
  constexpr double kNone = -std::numeric_limits<double>::infinity();
  if (tensor.rank() == 0 || !is_readable(tensor.dtype()) || !feeds_softmax(value)) return 0;
  const int64_t columns = tensor.dim(-1);
  double offset = 0;
  double row_maximum = kNone;
  int64_t column = 0;
  for_each_block(tensor, [&](int64_t, std::span<const double> block) {
    for (const double score : block) {
      row_maximum = std::max(row_maximum, score);
      if (++column < columns) continue;
      if (std::abs(row_maximum) < kAbsorbing) offset = std::max(offset, std::abs(row_maximum));
      row_maximum = kNone;
      column = 0;
    }
  });
  return offset;
}

}  // namespace onnx_opt
