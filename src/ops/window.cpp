#include "ops/window.hpp"

#include <algorithm>

#include "ops/traits.hpp"

#include "base/invalid_operand.hpp"

namespace onnx_opt::ops {
namespace {

/// Keeps the arithmetic on sizes far from overflow.
constexpr int64_t kLargestAttribute = int64_t{1} << 30;

Ints per_axis(const Node& node, std::string_view name, size_t count, int64_t least) {
  Ints values = node.ints_attr(name);
  if (values.empty()) values.assign(count, least);
  if (values.size() != count)
    fail<InvalidOperand>("{} has {} values where {} are needed", name, values.size(), count);
  for (const int64_t value : values) {
    if (value < least || value > kLargestAttribute)
      fail<InvalidOperand>("{} holds {}, which is out of range", name, value);
  }
  return values;
}

Dims read_kernel(const Operands& in) {
  const Node& node = in.node();
  const Ints listed = node.is("Col2Im") ? in.ints("block_shape", 2).value_or(Ints())
                                        : node.ints_attr("kernel_shape");
  Dims kernel(listed.begin(), listed.end());
  const auto weights =
      has_trait(node, Trait::Convolves) ? in.shape(weights_input(node)) : std::nullopt;
  if (weights && weights->size() > 2) {
    const Dims own(weights->begin() + 2, weights->end());
    if (kernel.empty()) kernel = own;
    if (kernel.size() != own.size() || (constants_of(own) && kernel != own))
      fail<InvalidOperand>("kernel_shape differs from the weight's");
  }
  if (kernel.empty()) fail<InvalidOperand>("the kernel has no known axes");
  for (const Dim& size : kernel) {
    if (size.is_constant() && (size.offset() < 1 || size.offset() > kLargestAttribute))
      fail<InvalidOperand>("a kernel cannot have size {}", size.offset());
  }
  return kernel;
}

template <class List>
bool all_are(const List& values, int64_t wanted) {
  return std::ranges::all_of(values, [&](const auto& value) { return value == wanted; });
}

}  // namespace

bool Window::is_padded() const {
  if (!pads_to_same()) return !all_are(pads, 0);
  // With a longer stride, ONNX Runtime pads by a negative amount, which shifts the window.
  constexpr int64_t kLongestUnshifted = 2;
  return !all_are(kernel, 1) || std::ranges::max(strides) > kLongestUnshifted;
}

bool Window::is_strided() const { return !all_are(strides, 1); }

bool Window::is_dilated() const { return !all_are(dilations, 1); }

bool Window::is_pointwise() const {
  return all_are(kernel, 1) && !is_strided() && !is_padded() && all_are(output_padding, 0) &&
         output_shape.empty();
}

size_t weights_input(const Node& convolution) { return convolution.is("QLinearConv") ? 3 : 1; }

Window read_window(const Operands& in) {
  const Node& node = in.node();
  Window window{.kernel = read_kernel(in)};
  const size_t rank = window.rank();
  if (const auto image = in.shape(0); image && image->size() != rank + 2 && !node.is("Col2Im"))
    fail<InvalidOperand>("the kernel has {} axes and the image {}", rank, std::ssize(*image) - 2);
  window.strides = per_axis(node, "strides", rank, 1);
  window.dilations = per_axis(node, "dilations", rank, 1);
  window.pads = per_axis(node, "pads", 2 * rank, 0);
  window.auto_pad =
      in.choice<Window::AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (window.auto_pad != Window::AutoPad::Explicit) std::ranges::fill(window.pads, 0);
  window.groups = node.int_attr("group", 1);
  window.ceil_mode = node.int_attr("ceil_mode", 0) != 0;
  window.counts_padding = node.int_attr("count_include_pad", 0) != 0;
  window.output_padding = per_axis(node, "output_padding", rank, 0);

  // Exporters list the batch and the channels too.
  const Ints asked = node.ints_attr("output_shape");
  if (asked.empty()) return window;
  if (asked.size() != rank && asked.size() != rank + 2)
    fail<InvalidOperand>("output_shape has {} values where {} are needed", asked.size(), rank);
  window.output_shape.assign(asked.end() - static_cast<std::ptrdiff_t>(rank), asked.end());
  return window;
}

}  // namespace onnx_opt::ops
