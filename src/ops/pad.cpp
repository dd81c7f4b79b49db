#include "ops/pad.hpp"

#include "base/invalid_operand.hpp"

namespace onnx_opt::ops {

Pad read_pad(const Operands& in) {
  const int64_t rank = in.rank(0);
  const auto axes = in.has(3) ? in.ints("axes", 3) : first_axes(rank);
  if (!axes) fail<InvalidOperand>("the axes are computed at run time");
  Pad pad{.mode = in.choice<Pad::Mode>("mode", {"constant", "reflect", "edge", "wrap"}),
          .axes = axes_in(*axes, rank)};
  if (const auto fill = in.numbers("value", 2); fill && fill->size() <= 1)
    pad.fill = fill->empty() ? 0 : fill->front();

  const auto listed = in.sizes(in.node().opset() < 2 ? "paddings" : "pads", 1);
  if (!listed) return pad;
  const size_t count = pad.axes.size();
  if (listed->size() != 2 * count)
    fail<InvalidOperand>("{} pads do not fit {} axes", listed->size(), count);
  Dims& amounts = pad.amounts.emplace(2 * rank);
  for (size_t i = 0; i < count; ++i) {
    amounts[pad.axes[i]] = (*listed)[i];
    amounts[pad.axes[i] + rank] = (*listed)[i + count];
  }
  return pad;
}

std::optional<Ints> Pad::spatial_amounts() const {
  const std::optional<Ints> all = amounts ? constants_of(*amounts) : std::nullopt;
  const size_t rank = all ? all->size() / 2 : 0;
  if (rank < 3) return std::nullopt;
  Ints spatial;
  for (size_t i = 0; i < 2 * rank; ++i) {
    const bool is_spatial = i % rank >= 2;
    if ((*all)[i] < 0 || (!is_spatial && (*all)[i] != 0)) return std::nullopt;
    if (is_spatial) spatial.push_back((*all)[i]);
  }
  return spatial;
}

}  // namespace onnx_opt::ops
