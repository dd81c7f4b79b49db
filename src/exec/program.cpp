#include "exec/program.hpp"

#include <algorithm>
#include <chrono>
#include <new>
#include <unordered_set>

#include "exec/dispatcher.hpp"

namespace onnx_opt {
namespace {

/// Enough to serve a layer's activations again, without holding on to widened weights.
constexpr size_t kLeanIdleBytes = size_t{64} << 20;

std::vector<Slot> slots_read_by(const Step& step) {
  std::vector<Slot> slots = step.captures;
  for (const StepInput& input : step.inputs) {
    if (input.slot != kOmitted) slots.push_back(input.slot);
  }
  return slots;
}

std::string describe(const Node& node) {
  return text("{} node '{}'", node.full_op(), node.label());
}

}  // namespace

Runtime::Runtime(const SessionOptions& session_options)
    : options(session_options),
      threads(options.threads),
      buffers(options.max_tensor_bytes, options.keep_weights ? ~size_t{0} : kLeanIdleBytes) {}

void Runtime::count_loop_trip() {
  require(++loop_trips <= options.max_loop_trips, "the loop did not end within {} trips",
          options.max_loop_trips);
}

Slot Program::slot_of(const Value* value) {
  if (!value) return kOmitted;
  const auto [entry, is_new] = slot_of_value_.try_emplace(value, slots_.size());
  if (is_new) {
    const bool constant = static_cast<bool>(value->constant);
    slots_.push_back({.datum = {value->constant},
                      .value = value,
                      .constant = constant,
                      .kept = constant,
                      .missing = !constant});
  }
  return entry->second;
}

Datum* Program::find(const Value& value) {
  const auto entry = slot_of_value_.find(&value);
  return entry == slot_of_value_.end() ? nullptr : &slots_[entry->second].datum;
}

bool Program::reads_only_constants(const Step& step) const {
  return std::ranges::all_of(slots_read_by(step), [&](Slot slot) { return slots_[slot].constant; });
}

Step Program::compile(const Node& node) {
  Step step{.program = this, .node = &node, .opset = node.opset()};
  step.kernels = kernel_table().find(node.full_op(), step.opset);
  for (const Value* input : node.inputs()) {
    const Slot slot = slot_of(input);
    step.inputs.push_back({.slot = slot, .constant = input && slots_[slot].constant});
  }
  for (const Graph* subgraph : node.subgraphs()) step.subgraphs.push_back(compile(*subgraph));
  if (!step.subgraphs.empty()) {
    for (const Value* captured : node.captures()) step.captures.push_back(slot_of(captured));
  }

  // Random operators count as constant too: their draws are fixed by the seed.
  const bool constant = !step.kernels.empty() && reads_only_constants(step);
  step.kept = constant && runtime_->options.keep_weights;
  for (const Value* output : node.outputs()) {
    step.outputs.push_back(slot_of(output));
    if (!output) continue;
    slots_[step.outputs.back()].constant = constant;
    slots_[step.outputs.back()].kept = step.kept;
  }
  // A step that runs once gains nothing from keeping packed inputs.
  if (constant) {
    for (StepInput& input : step.inputs) input.constant = false;
  }
  return step;
}

Block Program::compile(const Graph& graph) {
  Block block{.graph = &graph};
  for (const Port& port : graph.inputs()) block.inputs.push_back(slot_of(port.value));
  for (const Node* node : graph.nodes()) block.steps.push_back(compile(*node));
  for (const Port& port : graph.outputs()) block.outputs.push_back(slot_of(port.value));
  defer_constant_steps(block);
  find_last_reads(block);
  return block;
}

/// Exporters put the Casts and dequantizations of all weights first. In that order, every widened
/// weight would be alive at once.
void Program::defer_constant_steps(Block& block) const {
  std::unordered_map<Slot, size_t> waiting_producer;
  std::vector<bool> placed(block.steps.size());
  std::vector<Step> ordered;
  ordered.reserve(block.steps.size());

  const auto place = [&](size_t root) {
    std::vector<std::pair<size_t, bool>> stack{{root, false}};
    while (!stack.empty()) {
      const auto [index, inputs_placed] = stack.back();
      stack.pop_back();
      if (placed[index]) continue;
      if (inputs_placed) {
        placed[index] = true;
        ordered.push_back(std::move(block.steps[index]));
        continue;
      }
      stack.emplace_back(index, true);
      for (const Slot slot : slots_read_by(block.steps[index])) {
        const auto producer = waiting_producer.find(slot);
        if (producer != waiting_producer.end()) stack.emplace_back(producer->second, false);
      }
    }
  };

  for (size_t index = 0; index < block.steps.size(); ++index) {
    if (reads_only_constants(block.steps[index])) {
      for (const Slot slot : block.steps[index].outputs) waiting_producer[slot] = index;
    } else {
      place(index);
    }
  }
  for (size_t index = 0; index < placed.size(); ++index) place(index);
  block.steps = std::move(ordered);
}

void Program::find_last_reads(Block& block) const {
  std::unordered_set<Slot> seen;
  const auto is_unseen = [&](Slot slot) {
    if (slot == kOmitted || slots_[slot].kept) return false;
    return &slots_[slot].value->graph() == block.graph && !seen.contains(slot);
  };
  const auto note = [&](Slot slot, std::vector<Slot>& to_empty) {
    if (!is_unseen(slot)) return;
    seen.insert(slot);
    to_empty.push_back(slot);
  };
  for (const Slot slot : block.outputs) note(slot, block.leftovers);
  for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
    for (const Slot slot : step->outputs) note(slot, step->last_reads);
    for (StepInput& input : step->inputs) input.is_last_read = is_unseen(input.slot);
    for (const Slot slot : slots_read_by(*step)) note(slot, step->last_reads);
  }
  for (const Slot slot : block.inputs) note(slot, block.leftovers);
}

const Datum& Program::read(Slot slot) const {
  const SlotState& state = slots_[slot];
  require(!state.missing, "'{}' was not computed", state.value->name);
  return state.datum;
}

void Program::fill(Slot slot, Datum datum) {
  SlotState& state = slots_[slot];
  state.datum = std::move(datum);
  state.missing = false;
  if (const auto& observer = runtime_->options.on_value) observer(*state.value, state.datum.tensor);
}

std::vector<Datum> Program::call(Step& step, std::vector<Datum> inputs) {
  try {
    return Dispatcher(*runtime_, step).run(std::move(inputs));
  } catch (const Unsupported& error) {
    fail<Unsupported>("{}: {}", describe(*step.node), error.what());
  } catch (const Error& error) {
    fail("{}: {}", describe(*step.node), error.what());
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", describe(*step.node));
  } catch (const std::length_error&) {
    fail("{}: out of memory", describe(*step.node));
  }
}

void Program::mark_expiring_inputs(Step& step) const {
  for (StepInput& input : step.inputs) {
    if (input.slot == kOmitted) continue;
    // Views, feeds, constants and results that the caller keeps all share the storage.
    const Tensor& tensor = slots_[input.slot].datum.tensor;
    input.expiring = input.is_last_read && tensor.storage().use_count() == 1 && !tensor.is_mapped();
  }
}

void Program::execute(Step& step) {
  if (step.computed) return;
  mark_expiring_inputs(step);
  std::vector<Datum> inputs;
  inputs.reserve(step.inputs.size());
  for (const StepInput& input : step.inputs) {
    inputs.push_back(input.slot == kOmitted ? Datum{} : read(input.slot));
  }
  std::vector<Datum> results = call(step, std::move(inputs));
  for (size_t index = 0; index < step.outputs.size(); ++index) {
    if (step.outputs[index] == kOmitted) continue;
    fill(step.outputs[index], std::move(results[index]));
  }
  step.computed = step.kept;
}

void Program::retire(const Step& step) {
  for (const Slot slot : step.last_reads) slots_[slot].datum = {};
}

void Program::enter(const Block& block, std::vector<Datum> inputs) {
  require(inputs.size() == block.inputs.size(), "graph '{}' takes {} inputs, not {}",
          block.graph->name, block.inputs.size(), inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    fill(block.inputs[index], std::move(inputs[index]));
  }
}

std::vector<Datum> Program::leave(const Block& block) {
  std::vector<Datum> outputs;
  outputs.reserve(block.outputs.size());
  for (const Slot slot : block.outputs) outputs.push_back(slots_[slot].datum);
  for (const Slot slot : block.leftovers) slots_[slot].datum = {};
  return outputs;
}

std::vector<Datum> Program::run(Block& block, std::vector<Datum> inputs) {
  using Clock = std::chrono::steady_clock;
  const InnerObserver& observer = runtime_->inner_observer;
  enter(block, std::move(inputs));
  for (Step& step : block.steps) {
    const Clock::time_point began = observer ? Clock::now() : Clock::time_point();
    execute(step);
    if (observer) observer(*step.node, std::chrono::duration<double>(Clock::now() - began).count());
    retire(step);
  }
  for (const Slot slot : block.outputs) read(slot);
  return leave(block);
}

void Program::reset(Block& block) {
  for (Step& step : block.steps) {
    step.computed = false;
    for (StepInput& input : step.inputs) {
      input.prepared = {};
      input.packed = nullptr;
    }
    for (Block& subgraph : step.subgraphs) reset(subgraph);
  }
}

std::vector<Tensor> run_operator(const KernelCall& call, std::string_view op,
                                 const std::vector<Tensor>& inputs, Attributes attributes,
                                 size_t count) {
  Model model;
  model.scope().set_opset("", 18);
  model.scope().set_opset(kMicrosoftDomain, 1);
  std::vector<Value*> values;
  std::vector<Datum> data;
  for (const Tensor& input : inputs) {
    values.push_back(input ? model.graph().add_input({.name = "input"}) : nullptr);
    data.push_back({input});
  }
  const std::vector<std::string> names(count, "result");
  const Node* node = model.graph().add_node(op, values, names, std::move(attributes));
  Program program(call.runtime());
  Step step = program.compile(*node);
  std::vector<Tensor> results;
  for (Datum& result : Dispatcher(call.runtime(), step).run(std::move(data))) {
    results.push_back(std::move(result.tensor));
  }
  return results;
}

std::vector<Datum> run_subgraph(const KernelCall& call, std::string_view attribute,
                                std::vector<Datum> inputs) {
  Step& step = call.step();
  const auto block =
      std::ranges::find(step.subgraphs, call.node().graph_attr(attribute), &Block::graph);
  require(block != step.subgraphs.end(), "the graph '{}' is missing", attribute);
  return step.program->run(*block, std::move(inputs));
}

}  // namespace onnx_opt
