#include "exec/kernel.hpp"

#include <algorithm>

#include "exec/program.hpp"

namespace onnx_opt {

KernelCall::KernelCall(Runtime& runtime, Step& step, std::vector<Datum> inputs)
    : runtime_(&runtime),
      step_(&step),
      node_(step.node),
      opset_(step.opset),
      inputs_(std::move(inputs)),
      outputs_(step.outputs.size()),
      is_set_(step.outputs.size()) {}

const Datum& KernelCall::datum(size_t index) const {
  static const Datum kNothing;
  return index < inputs_.size() ? inputs_[index] : kNothing;
}

const Tensor& KernelCall::optional_input(size_t index) const { return datum(index).tensor; }

const Tensor& KernelCall::input(size_t index) const {
  const Tensor& tensor = optional_input(index);
  require(static_cast<bool>(tensor), "input {} is missing or is no tensor", index);
  return tensor;
}

const Tensor& KernelCall::input(size_t index, DType type) const {
  const Tensor& tensor = input(index);
  if (tensor.dtype() != type) {
    fail("input {} must be {}, not {}", index, dtype_name(type), dtype_name(tensor.dtype()));
  }
  return tensor;
}

bool KernelCall::is_constant(size_t index) const {
  return index < step_->inputs.size() && step_->inputs[index].constant;
}

bool KernelCall::keeps(size_t index) const {
  return runtime_->options.keep_weights && is_constant(index);
}

std::shared_ptr<const void>& KernelCall::cache_entry(size_t index) const {
  return step_->inputs[index].packed;
}

Tensor& KernelCall::output(size_t index, DType type, Ints dims) {
  Tensor tensor = allocate(type, std::move(dims));
  if (index >= outputs_.size()) {
    return *unwanted_.emplace_back(std::make_unique<Tensor>(std::move(tensor)));
  }
  set_output(index, std::move(tensor));
  return outputs_[index].tensor;
}

void KernelCall::set_output(size_t index, Tensor tensor) { set_datum(index, {std::move(tensor)}); }

void KernelCall::set_datum(size_t index, Datum datum) {
  if (index >= outputs_.size()) return;
  outputs_[index] = std::move(datum);
  is_set_[index] = true;
}

Tensor KernelCall::allocate(DType type, Ints dims) const {
  return runtime_->buffers.allocate(type, std::move(dims));
}

Tensor KernelCall::zeros(DType type, Ints dims) const {
  Tensor tensor = allocate(type, std::move(dims));
  std::ranges::fill(tensor.mutable_bytes(), std::byte{0});
  return tensor;
}

ThreadPool& KernelCall::threads() const { return runtime_->threads; }

namespace {

std::string_view op_of(const KernelTable::Entry& entry) { return entry.spec.op; }

}  // namespace

void KernelTable::add(const KernelSpec& spec, Kernel kernel) {
  insert({.spec = spec, .kernel = std::move(kernel)});
}

void KernelTable::add_fast_path(const KernelSpec& spec, FastPath fast_path) {
  insert({.spec = spec, .fast_path = std::move(fast_path)});
}

void KernelTable::insert(Entry entry) {
  const auto position = std::ranges::upper_bound(entries_, entry.spec.op, {}, op_of);
  entries_.insert(position, std::move(entry));
}

std::vector<const KernelTable::Entry*> KernelTable::find(std::string_view full_op,
                                                         int64_t opset) const {
  std::vector<const Entry*> found;
  for (const Entry& entry : std::ranges::equal_range(entries_, full_op, {}, op_of)) {
    if (entry.spec.since <= opset && opset <= entry.spec.until) found.push_back(&entry);
  }
  return found;
}

void require_dims(const Tensor& tensor, const Ints& dims, std::string_view what) {
  if (tensor.dims() != dims) {
    fail("{} must have shape {}, not {}", what, list_text(dims), list_text(tensor.dims()));
  }
}

void require_rank(const Tensor& tensor, int64_t rank, std::string_view what) {
  require(tensor.rank() == rank, "{} must have rank {}, not {}", what, rank, tensor.rank());
}

int64_t checked_axis(int64_t axis, int64_t rank) {
  require(-rank <= axis && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

int64_t product(const Ints& dims, int64_t begin, int64_t end) {
  return element_count(std::span(dims).subspan(begin, end - begin));
}

Ints strides_of(const Ints& dims) {
  Ints strides(dims.size());
  // Unsigned, since the other axes of an empty tensor may be of any size.
  uint64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= dims[axis];
  }
  return strides;
}

Ints broadcast_dims(const Ints& a, const Ints& b) {
  Ints dims = a.size() >= b.size() ? a : b;
  const Ints& shorter = a.size() >= b.size() ? b : a;
  auto dim = dims.end() - std::ssize(shorter);
  for (const int64_t size : shorter) {
    if (*dim == 1) *dim = size;
    if (*dim != size && size != 1) {
      fail("shapes {} and {} do not broadcast", list_text(a), list_text(b));
    }
    ++dim;
  }
  return dims;
}

Ints broadcast_strides(const Ints& dims, const Ints& target) {
  const auto refuse = [&] {
    fail("shape {} does not broadcast to {}", list_text(dims), list_text(target));
  };
  if (dims.size() > target.size()) refuse();
  const size_t missing = target.size() - dims.size();
  Ints strides = strides_of(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) {
      strides[axis] = 0;
    } else if (dims[axis] != target[missing + axis]) {
      refuse();
    }
  }
  strides.insert(strides.begin(), missing, 0);
  return strides;
}

}  // namespace onnx_opt
