#include "exec/session.hpp"

#include <algorithm>
#include <chrono>
#include <unordered_map>
#include <utility>

#include "exec/dispatcher.hpp"
#include "exec/evaluate.hpp"
#include "exec/program.hpp"

namespace onnx_opt {
namespace {

/// Of the node itself, whatever its subgraphs hold.
bool has_implementation(const Node& node) {
  if (!is_at_known_opset(node)) return false;
  for (const KernelTable::Entry* entry : kernel_table().find(node.full_op(), node.opset())) {
    const Value* typed = node.input(entry->spec.typed_input);
    const bool type_known = typed && typed->dtype != DType::Undefined;
    if (entry->kernel && (!type_known || working_type(entry->spec, typed->dtype))) return true;
  }
  return has_current_body(node);
}

void require_implementations(const Graph& graph) {
  std::vector<std::string> missing;
  for (const Node* node : all_nodes(graph)) {
    if (has_implementation(*node)) continue;
    const Value* first = node->input(0);
    const bool type_known = first && first->dtype != DType::Undefined;
    const std::string name =
        text("{} (opset {}{}{})", node->full_op(), node->opset(), type_known ? ", " : "",
             type_known ? dtype_name(first->dtype) : "");
    if (std::ranges::find(missing, name) == missing.end()) missing.push_back(name);
  }
  if (!missing.empty()) fail<Unsupported>("the executor has no kernel for {}", join(missing, ", "));
}

void check_feed(const Port& port, const Tensor& feed) {
  require(port.dtype == DType::Undefined || feed.dtype() == port.dtype,
          "input '{}' must be {}, not {}", port.name, dtype_name(port.dtype),
          dtype_name(feed.dtype()));
  if (!port.axes) return;
  require(port.axes->size() == feed.dims().size(), "input '{}' must have rank {}, not {}",
          port.name, port.axes->size(), feed.rank());
  for (int64_t axis = 0; axis < feed.rank(); ++axis) {
    const int64_t size = (*port.axes)[axis].size.value_or(-1);
    require(size < 0 || size == feed.dim(axis), "axis {} of input '{}' must have size {}, not {}",
            axis, port.name, size, feed.dim(axis));
  }
}

using Feeds = std::unordered_map<std::string_view, const Tensor*>;

/// The name under which a part of a sequence or map is fed or returned.
std::string part_name(const std::string& whole, size_t index, bool is_map) {
  return is_map ? whole + (index == 0 ? ".keys" : ".values") : text("{}[{}]", whole, index);
}

Datum container_from_parts(const std::string& name, const Feeds& feeds) {
  const bool is_map = feeds.contains(part_name(name, 0, true));
  std::vector<Tensor> parts;
  while (!is_map || parts.size() < 2) {
    const auto part = feeds.find(part_name(name, parts.size(), is_map));
    if (part == feeds.end()) break;
    parts.push_back(part->second->aligned());
  }
  if (parts.empty()) {
    fail<Unsupported>("input '{0}' is no tensor: feed '{0}[0]'..., or '{0}.keys' and '{0}.values'",
                      name);
  }
  require(!is_map || (parts.size() == 2 && parts[0].size() == parts[1].size()),
          "input '{}' needs one value for each key", name);
  return {.sequence = std::make_shared<std::vector<Tensor>>(std::move(parts)), .is_map = is_map};
}

std::vector<Datum> bind_inputs(const Graph& graph, const NamedTensors& feeds) {
  Feeds by_name;
  for (const NamedTensor& feed : feeds) {
    if (feed.tensor) by_name.emplace(feed.name, &feed.tensor);
  }
  std::vector<Datum> inputs;
  for (const Port& port : graph.inputs()) {
    if (const auto feed = by_name.find(port.name); feed != by_name.end()) {
      check_feed(port, *feed->second);
      inputs.push_back({*feed->second});
    } else if (port.default_value) {
      inputs.push_back({port.default_value});
    } else {
      require(port.dtype == DType::Undefined, "input '{}' is missing", port.name);
      inputs.push_back(container_from_parts(port.name, by_name));
    }
  }
  return inputs;
}

/// Widening and scratch space make a kernel allocate more than it returns.
size_t working_limit(std::span<const Tensor> inputs, size_t max_bytes) {
  constexpr size_t kWidening = 16;
  constexpr size_t kScratchBytes = size_t{16} << 20;
  size_t largest = std::min(max_bytes, SessionOptions{}.max_tensor_bytes);
  for (const Tensor& input : inputs) largest = std::max(largest, input.bytes().size());
  return largest * kWidening + kScratchBytes;
}

}  // namespace

struct Session::State {
  State(const Model& model, const SessionOptions& options)
      : runtime(options), program(runtime), main(program.compile(model.graph())) {}

  Step& current() {
    require(position < main.steps.size(), "no node is left to run");
    return main.steps[position];
  }

  void execute() {
    runtime.loop_trips = 0;
    program.execute(current());
  }

  std::vector<Tensor> results() {
    std::vector<Tensor> tensors;
    for (const Slot slot : current().outputs) {
      tensors.push_back(slot == kOmitted ? Tensor() : program[slot].tensor);
    }
    return tensors;
  }

  void advance() {
    program.retire(current());
    ++position;
  }

  Runtime runtime;
  Program program;
  Block main;
  size_t position = main.steps.size();
  /// Whether what is kept between runs may stem from results that the caller put in.
  bool tampered = false;
};

Session::Session(const Model& model, const SessionOptions& options) {
  require_implementations(model.graph());
  state_ = std::make_unique<State>(model, options);
}

Session::~Session() = default;

NamedTensors Session::run(const NamedTensors& feeds, const NodeObserver& observer,
                          const InnerObserver& inner) {
  using Clock = std::chrono::steady_clock;
  start(feeds);
  state_->runtime.inner_observer = inner;
  while (const Node* node = next()) {
    const Clock::time_point began = observer ? Clock::now() : Clock::time_point();
    state_->execute();
    if (observer) {
      const std::chrono::duration<double> elapsed = Clock::now() - began;
      observer(*node, state_->results(), elapsed.count());
    }
    state_->advance();
  }
  return finish();
}

void Session::start(const NamedTensors& feeds) {
  if (std::exchange(state_->tampered, false)) state_->program.reset(state_->main);
  state_->program.enter(state_->main, bind_inputs(*state_->main.graph, feeds));
  state_->position = 0;
  state_->runtime.inner_observer = nullptr;
  state_->runtime.buffers.mark();
}

const Node* Session::next() const {
  return state_->position < state_->main.steps.size() ? state_->current().node : nullptr;
}

std::vector<Tensor> Session::step() {
  state_->execute();
  std::vector<Tensor> results = state_->results();
  state_->advance();
  return results;
}

void Session::overwrite(const Value& value, Tensor tensor) {
  Datum* datum = state_->program.find(value);
  if (!value.producer() || !datum || !datum->tensor) return;
  if (state_->program.is_kept(value)) {
    state_->program.reset(state_->main);
    state_->tampered = true;
  }
  datum->tensor = std::move(tensor);
}

NamedTensors Session::finish() {
  require(!next(), "the run is not complete");
  const std::vector<Datum> results = state_->program.leave(state_->main);
  NamedTensors outputs(results.size());
  for (size_t index = 0; index < results.size(); ++index) {
    const std::string& name = state_->main.graph->outputs()[index].name;
    const auto& [tensor, sequence, is_map] = results[index];
    const size_t parts = sequence ? sequence->size() : 0;
    outputs[index] = {
        name, tensor ? tensor.aligned() : Tensor::scalar(DType::Int64, static_cast<double>(parts))};
    for (size_t part = 0; part < parts; ++part) {
      outputs.push_back({part_name(name, part, is_map), (*sequence)[part].aligned()});
    }
  }
  return outputs;
}

int Session::threads() const { return state_->runtime.threads.threads(); }

size_t Session::working_bytes() const { return state_->runtime.buffers.rise_since_mark(); }

bool can_execute(const Node& node) {
  const auto runs = [](const Node* inner) { return has_implementation(*inner); };
  return runs(&node) && std::ranges::all_of(node.subgraphs(), [&](const Graph* subgraph) {
           return std::ranges::all_of(all_nodes(*subgraph), runs);
         });
}

std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs, size_t max_bytes) {
  // A longer loop is better left in the model than run while the user waits.
  constexpr int64_t kMaxFoldedTrips = 10'000;
  Runtime runtime({.keep_weights = false,
                   .max_tensor_bytes = working_limit(inputs, max_bytes),
                   .max_loop_trips = kMaxFoldedTrips});
  Program program(runtime);
  Step step = program.compile(node);
  std::vector<Datum> data;
  for (const Tensor& input : inputs) data.push_back({input});

  std::vector<Tensor> results;
  for (Datum& result : program.call(step, std::move(data))) {
    if (node.output(results.size()) && !result.tensor) {
      fail<Unsupported>("{} node '{}' gives a result that is no tensor", node.op, node.label());
    }
    const bool is_view =
        std::ranges::find(inputs, result.tensor.storage(), &Tensor::storage) != inputs.end();
    require(is_view || result.tensor.bytes().size() <= max_bytes,
            "{} node '{}' gives a result over the limit of {} bytes", node.op, node.label(),
            max_bytes);
    results.push_back(std::move(result.tensor));
  }
  return results;
}

}  // namespace onnx_opt
