// Operators that run subgraphs.

#include <algorithm>

#include "exec/kernels/support.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

bool is_true(const Datum& condition) {
  require(condition.tensor.dtype() == DType::Bool && condition.tensor.size() == 1,
          "the condition must be one bool");
  return condition.tensor.int_at(0) != 0;
}

void set_outputs(KernelCall& call, std::vector<Datum> results) {
  require(results.size() >= call.output_count(), "the subgraph has {} results for {} outputs",
          results.size(), call.output_count());
  for (size_t index = 0; index < results.size(); ++index) {
    call.set_datum(index, std::move(results[index]));
  }
}

const Graph& body_of(const KernelCall& call) {
  const Graph* body = call.node().graph_attr("body");
  if (!body) fail("the body is missing");
  return *body;
}

void if_then_else(KernelCall& call) {
  const bool taken = is_true(call.datum(0));
  if (const auto& observer = call.runtime().options.on_branch) observer(call.node(), taken);
  set_outputs(call, run_subgraph(call, taken ? "then_branch" : "else_branch", {}));
}

/// Gathers what one output of a body gives on each trip.
class Series {
 public:
  explicit Series(const Port& port) : port_(&port) {}

  void append(const KernelCall& call, Datum datum) {
    require(static_cast<bool>(datum.tensor), "the output '{}' must be a tensor", port_->name);
    call.runtime().buffers.check_size(datum.tensor.dtype(),
                                      {std::ssize(parts_), datum.tensor.size()});
    parts_.push_back(std::move(datum.tensor));
  }

  Tensor stack(const KernelCall& call, int64_t axis, bool reverse) && {
    if (parts_.empty()) return without_trips(axis);
    if (reverse) std::ranges::reverse(parts_);
    return stacked(call, std::move(parts_), axis);
  }

 private:
  /// With no trip to learn them from, type and shape are the declared ones.
  Tensor without_trips(int64_t axis) const {
    Ints dims;
    for (const DeclaredAxis& declared : port_->axes.value_or(std::vector<DeclaredAxis>())) {
      dims.push_back(std::max<int64_t>(declared.size.value_or(0), 0));
    }
    dims.insert(dims.begin() + checked_axis(axis, std::ssize(dims) + 1), 0);
    const DType type = port_->dtype != DType::Undefined ? port_->dtype : port_->value->dtype;
    require(type != DType::Undefined, "the output '{}' has no declared type", port_->name);
    return Tensor::zeros(type, dims);
  }

  const Port* port_;
  std::vector<Tensor> parts_;
};

/// One for each of the body's outputs after the first `carried`.
std::vector<Series> series_after(const KernelCall& call, size_t carried) {
  const auto ports = body_of(call).outputs();
  require(ports.size() >= carried, "the body must have at least {} outputs", carried);
  return {ports.begin() + carried, ports.end()};
}

/// Runs the body once, appends its last results to `series` and returns the others.
std::vector<Datum> run_trip(const KernelCall& call, std::vector<Datum> inputs,
                            std::vector<Series>& series) {
  call.runtime().count_loop_trip();
  std::vector<Datum> results = run_subgraph(call, "body", std::move(inputs));
  const size_t carried = results.size() - series.size();
  for (size_t i = 0; i < series.size(); ++i)
    series[i].append(call, std::move(results[carried + i]));
  results.resize(carried);
  return results;
}

/// Whether the body hands on the condition that it was given, or a constant true.
bool never_stops(const Graph& body) {
  const Value* condition = body.outputs().front().value;
  while (const Node* copy = produced_by(condition, "Identity")) condition = copy->input(0);
  if (condition && condition->constant) return is_true({condition->constant});
  return body.inputs().size() > 1 && condition == body.inputs()[1].value;
}

void loop(KernelCall& call) {
  const int64_t max_trips =
      call.has_input(0) ? int_input(call, 0) : std::numeric_limits<int64_t>::max();
  // The condition, then the carried values.
  std::vector<Datum> state{call.has_input(1) ? call.datum(1)
                                             : Datum{Tensor::scalar(DType::Bool, 1)}};
  for (size_t index = 2; index < call.input_count(); ++index) state.push_back(call.datum(index));
  std::vector<Series> series = series_after(call, state.size());
  const int64_t limit = call.runtime().options.max_loop_trips;
  require(max_trips <= limit || !is_true(state[0]) || !never_stops(body_of(call)),
          "the loop would not end within {} trips", limit);

  for (int64_t trip = 0; trip < max_trips && is_true(state[0]); ++trip) {
    state.insert(state.begin(), {Tensor::from_ints(DType::Int64, {}, {&trip, 1})});
    state = run_trip(call, std::move(state), series);
  }
  state.erase(state.begin());
  for (Series& one : series) state.push_back({std::move(one).stack(call, 0, false)});
  set_outputs(call, std::move(state));
}

/// An attribute with one number for each of `count` things; zeros if absent.
Ints one_for_each(const KernelCall& call, std::string_view attribute, size_t count) {
  Ints numbers = call.node().ints_attr(attribute, Ints(count, 0));
  require(numbers.size() == count, "{} must have {} entries", attribute, count);
  return numbers;
}

void scan(KernelCall& call) {
  const int64_t scanned = required_int(call, "num_scan_inputs");
  require(scanned >= 1 && scanned <= call.input_count(), "num_scan_inputs {} is out of range",
          scanned);
  const size_t carried = call.input_count() - scanned;
  std::vector<Series> series = series_after(call, carried);
  Ints axes = one_for_each(call, "scan_input_axes", scanned);
  const Ints backwards = one_for_each(call, "scan_input_directions", scanned);
  const Ints output_axes = one_for_each(call, "scan_output_axes", series.size());
  const Ints prepends = one_for_each(call, "scan_output_directions", series.size());

  int64_t length = 0;
  for (int64_t i = 0; i < scanned; ++i) {
    const Tensor& x = call.input(carried + i);
    axes[i] = checked_axis(axes[i], x.rank());
    require(i == 0 || x.dim(axes[i]) == length, "the scanned inputs differ in length");
    length = x.dim(axes[i]);
  }

  std::vector<Datum> state;
  for (size_t index = 0; index < carried; ++index) state.push_back(call.datum(index));
  for (int64_t trip = 0; trip < length; ++trip) {
    for (int64_t i = 0; i < scanned; ++i) {
      const Tensor& x = call.input(carried + i);
      const Tensor part =
          narrowed(call, x, axes[i], backwards[i] != 0 ? length - 1 - trip : trip, 1);
      state.push_back({part.reshaped(without_axis(x.dims(), axes[i]))});
    }
    state = run_trip(call, std::move(state), series);
  }
  for (size_t i = 0; i < series.size(); ++i) {
    state.push_back({std::move(series[i]).stack(call, output_axes[i], prepends[i] != 0)});
  }
  set_outputs(call, std::move(state));
}

void sequence_map(KernelCall& call) {
  const auto& first = call.datum(0).sequence;
  require(first != nullptr, "input 0 must be a sequence");
  std::vector<std::vector<Tensor>> mapped(body_of(call).outputs().size());
  for (size_t position = 0; position < first->size(); ++position) {
    std::vector<Datum> inputs;
    for (size_t index = 0; index < call.input_count(); ++index) {
      const auto& sequence = call.datum(index).sequence;
      require(!sequence || sequence->size() == first->size(), "the sequences differ in length");
      inputs.push_back({sequence ? (*sequence)[position] : call.input(index)});
    }
    call.runtime().count_loop_trip();
    size_t index = 0;
    for (Datum& result : run_subgraph(call, "body", std::move(inputs))) {
      require(static_cast<bool>(result.tensor), "the body must give tensors");
      mapped[index++].push_back(std::move(result.tensor));
    }
  }
  std::vector<Datum> results;
  for (std::vector<Tensor>& tensors : mapped) {
    results.push_back({.sequence = std::make_shared<std::vector<Tensor>>(std::move(tensors))});
  }
  set_outputs(call, std::move(results));
}

}  // namespace

void add_control_flow_kernels(KernelTable& table) {
  table.add({.op = "If"}, if_then_else);
  table.add({.op = "Loop", .raw_inputs = Positions::all()}, loop);
  table.add({.op = "Scan", .since = 9, .raw_inputs = Positions::all()}, scan);
  table.add({.op = "SequenceMap", .since = 17}, sequence_map);
}

}  // namespace onnx_opt::kernels
