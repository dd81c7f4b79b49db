#pragma once

#include <cstdint>
#include <vector>

#include "ir/tensor.hpp"

namespace onnx_opt {

/// How large the numbers are in each slice of a tensor, a slice being all elements with one index
/// along one axis. A detector's scores and its pixel boxes are slices of the same output.
class SliceScales {
 public:
  explicit SliceScales(const Tensor& tensor);

  /// The smallest scale of a slice that holds this element; infinite if all hold only zeros.
  double around(int64_t index) const;

 private:
  struct Axis {
    int64_t stride = 1;
    std::vector<double> scales;
  };
  std::vector<Axis> axes_;
};

}  // namespace onnx_opt
