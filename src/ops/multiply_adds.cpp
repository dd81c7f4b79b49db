#include "ops/multiply_adds.hpp"

#include <cmath>
#include <limits>
#include <map>

#include "ops/product.hpp"
#include "ops/traits.hpp"
#include "ops/window.hpp"

namespace onnx_opt::ops {
namespace {

/// It spreads through every product and sum.
constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

double number(const Dim& size) {
  return size.is_constant() ? static_cast<double>(size.offset()) : kUnknown;
}

double size_of(const Value* value, int64_t axis) {
  const bool has_axis = value && value->rank() > (axis < 0 ? -axis - 1 : axis);
  return has_axis ? number(value->dim(axis)) : kUnknown;
}

double elements_of(const Value* value) {
  if (!value || !value->shape) return kUnknown;
  double count = 1;
  for (const Dim& size : *value->shape) count *= number(size);
  return count;
}

/// One for each combination of the labels' positions.
double of_einsum(const Node& node) {
  if (node.inputs().size() < 2) return 0;
  const std::string equation = node.string_attr("equation", "");
  if (equation.find('.') != std::string::npos) return kUnknown;
  std::map<char, double> sizes;
  size_t input = 0;
  int64_t axis = 0;
  for (const char label : equation.substr(0, equation.find('-'))) {
    if (label == ',') {
      ++input;
      axis = 0;
    } else if (label != ' ') {
      const double size = size_of(node.input(input), axis++);
      if (size != 1) sizes[label] = size;
    }
  }
  double count = 1;
  for (const auto& [label, size] : sizes) count *= size;
  return count;
}

double of_product(const Node& node) {
  if (node.is("Einsum")) return of_einsum(node);
  const double results = elements_of(node.output());
  if (node.is("com.microsoft.MatMulNBits")) return results * size_of(node.input(0), -1);
  const Product product = read_product(node);
  if (product.a->rank() < 2) return results * size_of(product.a, 0);
  return results * number(product.seen_a(*product.a->shape).back());
}

double of_convolution(const Node& node) {
  const Value* weights = node.input(weights_input(node));
  const Value* image = node.is("ConvTranspose") ? node.input(0) : node.output();
  return elements_of(image) * elements_of(weights) / size_of(weights, 0);
}

/// Of keys or values that are [batch, length, features] or [batch, heads, length, size].
double length_of(const Value* keys) { return size_of(keys, keys && keys->rank() == 4 ? 2 : 1); }

double of_attention(const Node& node) {
  const double results = elements_of(node.output());
  const Value* query = node.input(0);
  const auto past = [&](size_t input) {
    return node.input(input) ? size_of(node.input(input), -2) : 0;
  };
  if (node.is("com.microsoft.Attention")) {
    const double projections = elements_of(query) * size_of(node.input(1), 1);
    return projections + 2 * results * (size_of(query, 1) + past(4));
  }
  // Without keys, the first input holds queries, keys and values.
  const double per_key = results + (node.input(1) ? elements_of(query) : results);
  const double keys = node.input(1) ? length_of(node.input(1)) : size_of(query, 1);
  if (node.is("Attention")) return per_key * (keys + past(4));
  return per_key * (keys + past(node.is("com.microsoft.GroupQueryAttention") ? 3 : 6));
}

double of_recurrent(const Node& node) {
  const double steps = size_of(node.input(0), 0) * size_of(node.input(0), 1);
  return steps * (elements_of(node.input(1)) + elements_of(node.input(2)));
}

double count(const Node& node) {
  if (has_trait(node, Trait::Product)) return of_product(node);
  if (has_trait(node, Trait::Convolves)) return of_convolution(node);
  if (has_trait(node, Trait::Attends)) return of_attention(node);
  return has_trait(node, Trait::Recurrent) ? of_recurrent(node) : 0;
}

}  // namespace

std::optional<double> multiply_adds(const Node& node) {
  const double result = count(node);
  return std::isnan(result) ? std::nullopt : std::optional(result);
}

}  // namespace onnx_opt::ops
