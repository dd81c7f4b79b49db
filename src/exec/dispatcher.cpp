#include "exec/dispatcher.hpp"

#include <algorithm>

#include "exec/program.hpp"
#include "schema/operators.hpp"

namespace onnx_opt {

struct ExpandedBody {
  ExpandedBody(Runtime& runtime, Model body)
      : model(std::move(body)), program(runtime), block(program.compile(model.graph())) {}

  Model model;
  Program program;
  Block block;
  std::vector<std::pair<DType, Ints>> signature;
};

namespace {

/// Whether every value of `narrow` is also one of `wide`.
bool holds(DType wide, DType narrow) {
  const int bits = bit_width(narrow);
  if (is_float(narrow)) return is_float(wide) && bits < bit_width(wide);
  if (!is_integer(narrow) && narrow != DType::Bool) return false;
  return bits < bit_width(wide);
}

bool is_half(DType type) { return type == DType::Float16 || type == DType::BFloat16; }

DType type_at(const std::vector<Datum>& inputs, size_t index) {
  return index < inputs.size() ? inputs[index].tensor.dtype() : DType::Undefined;
}

/// Numbers the strings in a call's inputs in sorted order, with 0 for the empty string.
class StringIds {
 public:
  explicit StringIds(const std::vector<Datum>& inputs) {
    for (const Datum& input : inputs) {
      if (input.tensor.dtype() != DType::String) continue;
      const auto strings = input.tensor.strings();
      sorted_.insert(sorted_.end(), strings.begin(), strings.end());
    }
    std::ranges::sort(sorted_);
  }

  Tensor encode(const KernelCall& call, const Tensor& strings) const {
    Tensor ids = call.allocate(DType::UInt64, strings.dims());
    std::ranges::transform(strings.strings(), ids.mutable_values<uint64_t>().begin(),
                           [&](std::string_view string) -> uint64_t {
                             return std::ranges::lower_bound(sorted_, string) - sorted_.begin();
                           });
    return ids;
  }

  Tensor decode(const Tensor& ids) const {
    std::vector<std::string> strings;
    for (const uint64_t id : ids.values<uint64_t>()) {
      require(id < sorted_.size(), "strings cannot be used in arithmetic");
      strings.emplace_back(sorted_[id]);
    }
    return Tensor::from_strings(ids.dims(), std::move(strings));
  }

 private:
  std::vector<std::string_view> sorted_{""};
};

}  // namespace

bool is_at_known_opset(const Node& node) {
  constexpr int64_t kNewestStandard = 29;
  constexpr int64_t kNewestMl = 5;
  if (node.is("Identity")) return true;
  return node.opset() <= (node.domain.empty()           ? kNewestStandard
                          : node.domain == "ai.onnx.ml" ? kNewestMl
                                                        : 1);
}

bool has_current_body(const Node& node) {
  return node.opset() <= newest_opset() && has_function_body(node);
}

std::optional<DType> working_type(const KernelSpec& spec, DType type) {
  if (spec.types.contains(type)) return type;
  if (type == DType::String && spec.strings_as_ids) return DType::UInt64;
  for (const DType wide : {DType::Int8, DType::Int64, DType::Float, DType::Double}) {
    if (spec.types.contains(wide) && holds(wide, type)) return wide;
  }
  return std::nullopt;
}

std::optional<Dispatcher::Choice> Dispatcher::choose(const std::vector<Datum>& inputs) const {
  std::optional<Choice> widened;
  for (const KernelTable::Entry* entry : step_->kernels) {
    if (!entry->kernel) continue;
    const DType given = type_at(inputs, entry->spec.typed_input);
    const std::optional<DType> working = working_type(entry->spec, given);
    if (working == given) return Choice{entry, given, given};
    if (working && !widened) widened = Choice{entry, given, *working};
  }
  return widened;
}

void Dispatcher::prepare_inputs(const Choice& choice, KernelCall& call) {
  const KernelSpec& spec = choice.entry->spec;
  for (size_t index = 0; index < call.inputs_.size(); ++index) {
    Tensor& tensor = call.inputs_[index].tensor;
    const DType type = tensor.dtype();
    if (!tensor || type == DType::String) continue;
    const bool raw = spec.raw_inputs.contains(index);
    const bool narrow = type == choice.given || (is_half(type) && is_half(choice.given));
    const bool widen = choice.working != choice.given && narrow &&
                       (!raw || spec.raw_inputs.contains(spec.typed_input));
    if (raw && !widen) continue;

    Tensor& kept = step_->inputs[index].prepared;
    if (kept && kept.dtype() == (widen ? choice.working : type)) {
      tensor = kept;
      continue;
    }
    Tensor prepared = widen ? converted(call, tensor, choice.working) : tensor.aligned();
    if (prepared.storage() == tensor.storage()) continue;
    tensor.release_pages();
    if (call.keeps(index)) kept = prepared;
    tensor = std::move(prepared);
  }
}

void Dispatcher::invoke(const Choice& choice, KernelCall& call) const {
  for (const KernelTable::Entry* entry : step_->kernels) {
    if (!entry->fast_path) continue;
    const bool fits = entry->spec.types.contains(type_at(call.inputs_, entry->spec.typed_input));
    if (fits && entry->fast_path(call)) return;
  }
  choice.entry->kernel(call);
}

std::vector<Datum> Dispatcher::run_kernel(const Choice& choice, const std::vector<Datum>& inputs) {
  KernelCall call(*runtime_, *step_, inputs);
  call.nominal_type_ = choice.given;
  prepare_inputs(choice, call);

  std::optional<StringIds> ids;
  if (choice.given == DType::String && choice.working != DType::String) {
    ids.emplace(inputs);
    for (Datum& input : call.inputs_) {
      if (input.tensor.dtype() == DType::String) input.tensor = ids->encode(call, input.tensor);
    }
  }

  invoke(choice, call);

  for (size_t index = 0; index < call.outputs_.size(); ++index) {
    if (!call.wants_output(index)) continue;
    if (!call.is_set_[index]) fail<Unsupported>("output {} is not supported", index);
    Tensor& tensor = call.outputs_[index].tensor;
    if (choice.working == choice.given || tensor.dtype() != choice.working) continue;
    if (choice.entry->spec.fixed_type_outputs.contains(index)) continue;
    tensor = ids ? ids->decode(tensor) : converted(call, tensor, choice.given);
  }
  return std::move(call.outputs_);
}

bool Dispatcher::expand_function_body(const std::vector<Datum>& inputs) {
  std::vector<Tensor> tensors;
  std::vector<std::pair<DType, Ints>> signature;
  for (const Datum& input : inputs) {
    tensors.push_back(input.tensor);
    signature.emplace_back(input.tensor.dtype(), input.tensor.dims());
  }
  if (step_->body && step_->body->signature == signature) return true;
  if (!has_current_body(*step_->node)) return false;
  std::optional<Model> body = function_body(*step_->node, tensors);
  if (!body) return false;
  step_->body = std::make_shared<ExpandedBody>(*runtime_, std::move(*body));
  step_->body->signature = std::move(signature);
  return true;
}

std::vector<Datum> Dispatcher::run_function_body(std::vector<Datum> inputs) {
  std::erase_if(inputs, [](const Datum& input) { return !input; });
  std::vector<Datum> returned = step_->body->program.run(step_->body->block, std::move(inputs));
  std::vector<Datum> outputs(step_->outputs.size());
  size_t next = 0;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (step_->outputs[index] == kOmitted) continue;
    require(next < returned.size(), "the operator has no output {}", index);
    outputs[index] = std::move(returned[next++]);
  }
  return outputs;
}

void Dispatcher::release_weights(const std::vector<Datum>& inputs) const {
  if (runtime_->options.keep_weights) return;
  for (const Datum& input : inputs) {
    if (input.tensor.is_mapped()) input.tensor.release_pages();
  }
}

std::vector<Datum> Dispatcher::run(std::vector<Datum> inputs) {
  inputs.resize(step_->inputs.size());
  if (const std::optional<Choice> choice = choose(inputs)) {
    try {
      std::vector<Datum> outputs = run_kernel(*choice, inputs);
      release_weights(inputs);
      return outputs;
    } catch (const Unsupported&) {
      if (!expand_function_body(inputs)) throw;
    }
  } else if (!expand_function_body(inputs)) {
    if (step_->kernels.empty()) fail<Unsupported>("no kernel at opset {}", step_->opset);
    const size_t typed_input = step_->kernels.front()->spec.typed_input;
    const DType type = type_at(inputs, typed_input);
    require(type != DType::Undefined, "input {} is missing or is no tensor", typed_input);
    fail<Unsupported>("no kernel for {} elements", dtype_name(type));
  }
  return run_function_body(std::move(inputs));
}

}  // namespace onnx_opt
