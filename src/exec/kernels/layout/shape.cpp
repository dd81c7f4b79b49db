// Operators that read or change a tensor's shape or type and leave its elements in place.

#include <algorithm>

#include "exec/kernels/support.hpp"

namespace onnx_opt::kernels {
namespace {

void identity(KernelCall& call) { call.set_datum(0, call.datum(0)); }

void shape(KernelCall& call) {
  const Tensor& x = call.input(0);
  const auto bound = [&](std::string_view attribute, int64_t fallback) {
    const int64_t position = call.node().int_attr(attribute, fallback);
    return std::clamp<int64_t>(position < 0 ? position + x.rank() : position, 0, x.rank());
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", x.rank()));
  call.set_output(0, Tensor::list(Ints(x.dims().begin() + start, x.dims().begin() + end)));
}

void size(KernelCall& call) {
  call.output(0, DType::Int64, {}).mutable_values<int64_t>()[0] = call.input(0).size();
}

void reshape(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Ints target = call.opset() < 5 ? call.node().ints_attr("shape") : ints_input(call, 1);
  const auto refuse = [&] {
    fail("shape {} cannot be reshaped to {}", list_text(x.dims()), list_text(target));
  };
  const bool zero_copies = !flag(call, "allowzero");
  Ints dims = target;
  int64_t* inferred = nullptr;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 0 && zero_copies) {
      if (axis >= x.dims().size()) refuse();
      dims[axis] = x.dims()[axis];
    } else if (dims[axis] < 0) {
      if (inferred || dims[axis] != -1) refuse();
      inferred = &dims[axis];
      *inferred = 1;
    }
  }
  if (inferred) {
    const int64_t others = element_count(dims);
    if (others == 0) refuse();
    *inferred = x.size() / others;
  }
  if (element_count(dims) != x.size()) refuse();
  call.set_output(0, x.reshaped(std::move(dims)));
}

void flatten(KernelCall& call) {
  const Tensor& x = call.input(0);
  int64_t axis = call.node().int_attr("axis", 1);
  if (axis != x.rank()) axis = checked_axis(axis, x.rank());
  call.set_output(0, x.reshaped({product(x.dims(), 0, axis), product(x.dims(), axis, x.rank())}));
}

void squeeze(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Ints axes = ints_argument(call, "axes", 1);
  Ints dims = x.dims();
  constexpr int64_t kRemoved = -1;
  for (const int64_t axis : axes) {
    const int64_t position = checked_axis(axis, x.rank());
    require(x.dim(position) == 1, "axis {} has size {}, not 1", axis, x.dim(position));
    dims[position] = kRemoved;
  }
  std::erase(dims, axes.empty() ? 1 : kRemoved);
  call.set_output(0, x.reshaped(std::move(dims)));
}

void unsqueeze(KernelCall& call) {
  const Tensor& x = call.input(0);
  Ints axes = ints_argument(call, "axes", 1);
  const int64_t rank = x.rank() + std::ssize(axes);
  axes = ops::axes_in(std::move(axes), rank);
  std::ranges::sort(axes);
  Ints dims = x.dims();
  for (const int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  call.set_output(0, x.reshaped(std::move(dims)));
}

void cast_to(KernelCall& call, DType type) {
  const Rounding rounding{
      .saturate = flag(call, "saturate", true),
      .direction = choice<Rounding::Direction>(call, "round_mode", {"up", "down", "nearest"})};
  call.set_output(0, converted(call, call.input(0), type, rounding));
}

void cast(KernelCall& call) { cast_to(call, static_cast<DType>(required_int(call, "to"))); }

void cast_like(KernelCall& call) { cast_to(call, call.input(1).dtype()); }

void bit_cast(KernelCall& call) {
  const Tensor& x = call.input(0);
  const auto type = static_cast<DType>(required_int(call, "to"));
  require(bit_width(type) > 0 && bit_width(type) == bit_width(x.dtype()),
          "{} and {} differ in width", dtype_name(x.dtype()), dtype_name(type));
  call.set_output(0, Tensor(type, x.dims(), x.storage(), x.bytes().data()));
}

}  // namespace

void add_shape_kernels(KernelTable& table) {
  table.add({.op = "Identity", .raw_inputs = {0}}, identity);
  table.add({.op = "Shape", .raw_inputs = {0}}, shape);
  table.add({.op = "Size", .raw_inputs = {0}}, size);
  table.add({.op = "Reshape", .raw_inputs = {0}}, reshape);
  table.add({.op = "Flatten", .raw_inputs = {0}}, flatten);
  table.add({.op = "Squeeze", .raw_inputs = {0}}, squeeze);
  table.add({.op = "Unsqueeze", .raw_inputs = {0}}, unsqueeze);
  table.add({.op = "Cast", .since = 6, .raw_inputs = {0}}, cast);
  table.add({.op = "CastLike", .since = 15, .raw_inputs = {0, 1}}, cast_like);
  table.add({.op = "BitCast", .since = 26, .raw_inputs = {0}}, bit_cast);
}

}  // namespace onnx_opt::kernels
