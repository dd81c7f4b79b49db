#include "feeds/plans.hpp"

#include <algorithm>

namespace onnx_opt {

FeedPlan adjusted(FeedPlan plan, const Fallback& fallback) {
  SizeWish& sizes = plan.sizes;
  plan.values.boldness = fallback.boldness;
  if (fallback.single_batch) sizes.batch = 1;
  if (fallback.keeps_cache) sizes.cache = std::max<int64_t>(sizes.cache, 2);
  if (fallback.unit > 0) {
    const bool doubles = fallback.unit > 1 && fallback.unit < 64 && plan.values.variant % 2 == 0;
    sizes.length = sizes.spatial = fallback.unit * (doubles ? 2 : 1);
    sizes.step = fallback.unit;
  }
  if (fallback.equal_lengths) {
    sizes.step = 0;
    sizes.spatial = sizes.length;
    sizes.mask_covers_cache = fallback.unit > 0;
  }
  if (fallback.lengths_are_batches) {
    sizes.length = sizes.batch;
    sizes.step = 0;
  }
  return plan;
}

}  // namespace onnx_opt
