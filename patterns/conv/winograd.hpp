#pragma once

// Winograd's minimal filtering: m outputs of a filter of r taps take m + r - 1 products, not m * r.
//
//   outputs = of_products * ((of_taps * taps) . (of_samples * samples))

#include <cstdint>
#include <vector>

namespace onnx_opt {

/// A list of rows.
using Matrix = std::vector<std::vector<double>>;

struct WinogradTransforms {
  Matrix of_samples;
  Matrix of_taps;
  Matrix of_products;
};

WinogradTransforms winograd_transforms(int64_t outputs, int64_t taps);
/// For two axes at once, of which `inner` varies faster.
WinogradTransforms nested(const WinogradTransforms& outer, const WinogradTransforms& inner);

}  // namespace onnx_opt
