#include "verify/recording.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <unordered_set>

#include "base/error.hpp"
#include "io/spill_store.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {
namespace {

/// One rewritten step has less time to gather error than a whole model.
constexpr double kFloatStepTolerance = 2e-5;

double unit_roundoff(DType type) {
  if (type == DType::Double) return 0x1p-52;
  if (type == DType::Float) return 0x1p-23;
  return type == DType::Float16 ? 0x1p-10 : 0x1p-7;
}

double rounding_of(const Value& value, const Tensor& tensor) {
  const DType type = tensor.dtype();
  // A Cast rounds the same way in every graph, so leaving it out is no matter of rounding.
  if (!is_float(type) || value.producer()->is("Cast")) return 0;
  const double own = type == DType::Float ? kFloatStepTolerance : default_tolerance(type).relative;
  return std::max(own, softmax_offset(value, tensor) * unit_roundoff(type));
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

std::vector<Value*> random_results(const Model& model) {
  std::vector<Value*> results;
  for (const Node* node : all_nodes(model.graph())) {
    const bool is_random =
        node->is(
            "RandomNormal|RandomNormalLike|RandomUniform|RandomUniformLike|Bernoulli|"
            "Multinomial") ||
        (node->is("Dropout") && node->input(2));
    if (is_random && node->output() && node->output()->is_used()) results.push_back(node->output());
  }
  return results;
}

/// Those of `values` whose name none of `others` has.
std::vector<Value*> without_namesake(std::vector<Value*> values, std::span<Value* const> others) {
  std::unordered_set<std::string_view> names;
  for (const Value* other : others) names.insert(other->name);
  std::erase_if(values, [&](const Value* value) { return names.contains(value->name); });
  return values;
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
  Recording recording;
  const auto add = [&](RecordedResult result) {
    if (recording.index.emplace(result.value, recording.results.size()).second) {
      recording.results.push_back(std::move(result));
    }
  };
  const auto values = values_by_name(model);
  for (const auto& [name, tensor] : feeds) {
    if (const auto input = values.find(name); input != values.end()) add({input->second, tensor});
  }

  ResultStore store(recording);
  const auto observe = [&](const Node& node, std::span<const Tensor> tensors, double) {
    for (size_t index = 0; index < tensors.size(); ++index) {
      const Value* value = node.output(index);
      const Tensor& tensor = tensors[index];
      if (!value || !tensor) continue;
      const bool is_kept = !keep || keep(*value);
      add({value, is_kept ? tensor : Tensor(), rounding_of(*value, tensor)});
      if (is_kept) store.store(recording.results.size() - 1);
    }
  };
  Session session(model, session_options(load_options(options)));
  try {
    const NamedTensors outputs = session.run(feeds, observe);
    // No node makes an output that is a constant.
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].tensor) add({model.graph().outputs()[index].value, outputs[index].tensor});
    }
  } catch (const Error& error) {
    recording.problem = error.what();
    if (session.next() && session.next()->output()) add({session.next()->output()});
  }
  return recording;
}

std::unordered_map<std::string_view, const Value*> values_by_name(const Model& model) {
  std::unordered_map<std::string_view, const Value*> values;
  for (const Port& input : model.graph().inputs()) values.emplace(input.name, input.value);
  for (const Node* node : model.graph().nodes()) {
    for (const Value* result : node->outputs()) {
      if (result) values.emplace(result->name, result);
    }
  }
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

std::optional<Model> with_same_draws(const Model& expected, const Model& actual) {
  const std::vector<Value*> wanted = random_results(expected);
  if (wanted.empty()) return std::nullopt;
  Model copy = actual.clone();
  const std::vector<Value*> present = random_results(copy);
  std::unordered_map<std::string, std::deque<std::string>> names_by_operator;
  for (const Value* value : without_namesake(wanted, present)) {
    names_by_operator[value->producer()->op].push_back(value->name);
  }
  for (Value* value : without_namesake(present, wanted)) {
    std::deque<std::string>& names = names_by_operator[value->producer()->op];
    if (names.empty()) continue;
    value->name = names.front();
    names.pop_front();
  }
  return copy;
}

}  // namespace onnx_opt
