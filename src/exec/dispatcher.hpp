#pragma once

#include <optional>
#include <vector>

#include "exec/kernel.hpp"

namespace onnx_opt {

/// The type in which a kernel would run on elements of `type`: that type, a wider one, or none.
std::optional<DType> working_type(const KernelSpec& spec, DType type);

/// Whether the kernels are written for the node's opset. A later one may change any operator.
bool is_at_known_opset(const Node& node);
/// Whether libonnx has a function body for the node, and knows that no later opset changed it.
bool has_current_body(const Node& node);

/// Runs one step: picks its kernel, puts the inputs in the form that the kernel is written for, and
/// falls back on the operator's function body.
class Dispatcher {
 public:
  Dispatcher(Runtime& runtime, Step& step) : runtime_(&runtime), step_(&step) {}

  /// One result for each of the node's outputs.
  std::vector<Datum> run(std::vector<Datum> inputs);

 private:
  struct Choice {
    const KernelTable::Entry* entry;
    DType given;
    DType working;
  };

  std::optional<Choice> choose(const std::vector<Datum>& inputs) const;
  std::vector<Datum> run_kernel(const Choice& choice, const std::vector<Datum>& inputs);
  void prepare_inputs(const Choice& choice, KernelCall& call);
  void invoke(const Choice& choice, KernelCall& call) const;
  /// False if the operator has none for these inputs.
  bool expand_function_body(const std::vector<Datum>& inputs);
  std::vector<Datum> run_function_body(std::vector<Datum> inputs);
  void release_weights(const std::vector<Datum>& inputs) const;

  Runtime* runtime_;
  Step* step_;
};

}  // namespace onnx_opt
