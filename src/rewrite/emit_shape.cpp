#include "rewrite/emit_shape.hpp"

#include "rewrite/size_plan.hpp"

namespace onnx_opt {

const Value* emit_dims(Patch& patch, const Dims& dims) {
  SizePlanner planner(patch);
  const auto plan = planner.list(dims);
  return plan ? planner.build(*plan) : nullptr;
}

const Value* emit_dim(Patch& patch, const Dim& dim) {
  SizePlanner planner(patch);
  const auto plan = planner.scalar(dim);
  return plan ? planner.build(*plan) : nullptr;
}

const Value* emit_reshape(Patch& patch, const Value* x, const Dims& dims) {
  if (!x || x->shape == dims) return x;
  SizePlanner planner(patch);
  const auto plan = planner.reshape(*x, dims);
  return plan ? planner.build(x, *plan) : nullptr;
}

bool has_constant_target(const Dims& from, const Dims& to) {
  return from == to || constant_target(from, to);
}

}  // namespace onnx_opt
