#pragma once

#include <unordered_map>

#include "precision/float16/plan.hpp"

namespace onnx_opt {

/// Carries out the plans for one model, and rounds each of its weights only once.
class Float16Scheme final : public Scheme {
 public:
  /// `model` and `store` must outlive this.
  Float16Scheme(const Model& model, Planner planner, const StoreConstant& store)
      : model_(model), planner_(std::move(planner)), store_(store) {}

  Lowering lower(const Nodes& restored) override;

 private:
  class Pass;

  const Model& model_;
  Planner planner_;
  const StoreConstant& store_;
  std::unordered_map<const Value*, Tensor> rounded_;
};

/// A float32 tensor as float16, with its fills clamped. A single number stays nonzero, since it may
/// be there to keep a divisor from 0.
Tensor rounded_to_float16(const Tensor& tensor);

}  // namespace onnx_opt
