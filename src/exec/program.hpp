#pragma once

// A graph made ready to run: values become numbered slots, and nodes become steps.

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "exec/buffer_pool.hpp"
#include "exec/kernel.hpp"
#include "exec/session.hpp"
#include "exec/thread_pool.hpp"

namespace onnx_opt {

class Program;
struct Block;

/// What all kernels of a session share.
struct Runtime {
  explicit Runtime(const SessionOptions& session_options);

  /// Throws Error once the limit on loop trips is passed.
  void count_loop_trip();

  SessionOptions options;
  ThreadPool threads;
  BufferPool buffers;
  int64_t loop_trips = 0;
  InnerObserver inner_observer;
};

using Slot = size_t;
inline constexpr Slot kOmitted = ~Slot{0};

struct StepInput {
  Slot slot = kOmitted;
  bool constant = false;
  bool is_last_read = false;
  /// Whether, in the current run, this step is the last to see the tensor's memory.
  bool expiring = false;
  /// A constant input as the kernel takes it (widened or aligned), if that took a copy.
  Tensor prepared;
  std::shared_ptr<const void> packed;
};

/// A node's function body, built for inputs of certain types and shapes.
struct ExpandedBody;

struct Step {
  Program* program = nullptr;
  const Node* node = nullptr;
  int64_t opset = 0;
  std::vector<const KernelTable::Entry*> kernels;
  std::vector<StepInput> inputs;
  std::vector<Slot> outputs;
  /// The outer values that subgraphs read.
  std::vector<Slot> captures;
  /// The slots that no later step reads.
  std::vector<Slot> last_reads;
  std::vector<Block> subgraphs;
  std::shared_ptr<ExpandedBody> body;
  /// Whether the results are the same in every run and stay in their slots once `computed`.
  bool kept = false;
  bool computed = false;
};

struct Block {
  const Graph* graph = nullptr;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Step> steps;
  /// The slots that are this graph's own and still full after its last step.
  std::vector<Slot> leftovers;
};

/// Holds the slots of a graph and of all graphs nested in it, so a subgraph reads outer values
/// where they are.
class Program {
 public:
  explicit Program(Runtime& runtime) : runtime_(&runtime) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  Block compile(const Graph& graph);
  /// A step on its own; what its subgraphs capture must be constant.
  Step compile(const Node& node);

  std::vector<Datum> run(Block& block, std::vector<Datum> inputs);
  /// Runs the node on `inputs`. Errors come out with the node's name in front.
  std::vector<Datum> call(Step& step, std::vector<Datum> inputs);

  // The parts of run().
  void enter(const Block& block, std::vector<Datum> inputs);
  /// Fills the step's output slots.
  void execute(Step& step);
  /// Empties the slots that the step was the last to need.
  void retire(const Step& step);
  std::vector<Datum> leave(const Block& block);

  Datum& operator[](Slot slot) { return slots_[slot].datum; }
  /// Null if the program does not know the value.
  Datum* find(const Value& value);
  bool is_kept(const Value& value) const { return slots_[slot_of_value_.at(&value)].kept; }
  /// Forgets all that was computed, kept results and packed weights included.
  void reset(Block& block);

 private:
  struct SlotState {
    Datum datum;
    const Value* value = nullptr;
    bool constant = false;
    /// Never emptied.
    bool kept = false;
    /// Tells a result that was not computed from an empty optional.
    bool missing = false;
  };

  Slot slot_of(const Value* value);
  const Datum& read(Slot slot) const;
  void fill(Slot slot, Datum datum);
  void mark_expiring_inputs(Step& step) const;
  bool reads_only_constants(const Step& step) const;
  void defer_constant_steps(Block& block) const;
  void find_last_reads(Block& block) const;

  Runtime* runtime_;
  std::vector<SlotState> slots_;
  std::unordered_map<const Value*, Slot> slot_of_value_;
};

/// The first `count` results of another operator (at opset 18, if it is a standard one), for a
/// kernel that is made of others.
std::vector<Tensor> run_operator(const KernelCall& call, std::string_view op,
                                 const std::vector<Tensor>& inputs, Attributes attributes,
                                 size_t count);
inline Tensor run_operator(const KernelCall& call, std::string_view op,
                           const std::vector<Tensor>& inputs, Attributes attributes = {}) {
  return run_operator(call, op, inputs, std::move(attributes), 1).front();
}

/// Runs the graph in the calling node's `attribute`.
std::vector<Datum> run_subgraph(const KernelCall& call, std::string_view attribute,
                                std::vector<Datum> inputs);

}  // namespace onnx_opt
