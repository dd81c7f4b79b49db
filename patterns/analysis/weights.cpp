#include "patterns/analysis/weights.hpp"

#include <algorithm>
#include <cmath>

#include "ops/product.hpp"
#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

bool is_bias_of(const Value& bias, const Linear& linear) {
  return bias.constant && bias.rank() >= 1 && bias.constant.size() == linear.outputs() &&
         bias.constant.dim(-1) == linear.outputs() && bias.rank() <= linear.x->rank();
}

std::optional<Linear> product_with_weight(const Node& node) {
  if (!node.is("MatMul|Gemm")) return std::nullopt;
  const ops::Product product = ops::read_product(node);
  const Value* weight = product.b;
  if (!weight->constant || weight->rank() != 2 || !is_plain_float(weight->dtype) ||
      product.transpose_a || product.scale != 1 || product.addend_scale != 1) {
    return std::nullopt;
  }
  const Linear linear{&node, product.a, weight, product.addend, product.transpose_b};
  if (linear.bias && !is_bias_of(*linear.bias, linear)) return std::nullopt;
  return linear;
}

}  // namespace

std::optional<Linear> linear_behind(const Value& value) {
  const Node* node = value.producer();
  if (!node) return std::nullopt;
  if (!node->is("Add")) return product_with_weight(*node);

  const auto sum = constant_operation(*node);
  const Node* product = sum ? private_producer(sum->x, "MatMul", *node) : nullptr;
  auto linear = product ? product_with_weight(*product) : std::nullopt;
  if (!linear || !is_bias_of(*sum->constant, *linear)) return std::nullopt;
  linear->bias = sum->constant;
  return linear;
}

const Value* emit_weight(Patch& patch, const Linear& linear) {
  return linear.is_transposed ? emit_transpose(patch, linear.weight, {1, 0}) : linear.weight;
}

const Value* emit_linear(Patch& patch, const Value* x, const Value* weight, const Value* bias) {
  const Value* product = patch.add("MatMul", {x, weight});
  return bias ? patch.add("Add", {product, bias}) : product;
}

std::optional<Numbers> per_channel(const Value& constant, const Value& x, int64_t axis) {
  if (!constant.constant || !normalized_axis(axis, x.rank()) || !broadcasts_to(constant, x)) {
    return std::nullopt;
  }
  const auto channels = x.dim(axis).constant();
  if (!channels || *channels < 1) return std::nullopt;
  const Tensor& tensor = constant.constant;
  if (tensor.size() == 1) return Numbers(*channels, tensor.double_at(0));
  const int64_t from_end = axis < 0 ? axis : axis - x.rank();
  if (-from_end > tensor.rank() || tensor.dim(from_end) != tensor.size() || tensor.size() == 0) {
    return std::nullopt;
  }
  return tensor.to_doubles();
}

bool is_inference_only(const Node& norm) {
  const auto extra_outputs = norm.outputs().subspan(1);
  return norm.int_attr("training_mode", 0) == 0 && norm.int_attr("spatial", 1) == 1 &&
         std::ranges::all_of(extra_outputs, [](const Value* output) { return !output; });
}

std::optional<Affine> batch_norm_affine(const Node& norm) {
  std::vector<Numbers> parameters;
  for (const Value* input : norm.inputs().subspan(1)) {
    if (!input->constant || input->rank() != 1 || !same_shape(*input, *norm.input(1))) {
      return std::nullopt;
    }
    parameters.push_back(input->constant.to_doubles());
  }
  if (parameters.size() != 4 || !is_inference_only(norm)) return std::nullopt;
  Affine affine{parameters[0], parameters[1]};
  const Numbers& mean = parameters[2];
  const Numbers& variance = parameters[3];
  for (size_t c = 0; c < mean.size(); ++c) {
    affine.scale[c] /= std::sqrt(variance[c] + norm.float_attr("epsilon", 1e-5F));
    affine.shift[c] -= mean[c] * affine.scale[c];
  }
  return affine;
}

void Affine::then(const Affine& next) {
  for (size_t c = 0; c < scale.size(); ++c) {
    scale[c] *= next.scale[c];
    shift[c] = shift[c] * next.scale[c] + next.shift[c];
  }
}

std::optional<Affine> affine_of(const Node& node, int64_t axis) {
  const auto operation = constant_operation(node);
  auto numbers = operation ? per_channel(*operation->constant, *operation->x, axis) : std::nullopt;
  if (!numbers) return std::nullopt;
  for (double& number : *numbers) {
    if (node.is("Sub")) number = -number;
    if (node.is("Div")) number = 1 / number;
  }
  if (has_trait(node, Trait::Adds)) return Affine{Numbers(numbers->size(), 1), *numbers};
  return Affine{*numbers, Numbers(numbers->size(), 0)};
}

bool scales_exactly(double factor) {
  int exponent = 0;
  return std::abs(std::frexp(factor, &exponent)) == 0.5;
}

const Value* emit_numbers(Patch& patch, DType type, Ints dims, const Numbers& numbers) {
  if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); }))
    return nullptr;
  return patch.numbers(type, std::move(dims), numbers);
}

const Value* emit_reshaped(Patch& patch, const Value* constant, Ints dims) {
  if (constant->constant.dims() == dims) return constant;
  return patch.constant(constant->constant.reshaped(std::move(dims)));
}

int64_t cost_of_copy(const Value& constant) {
  return constant.only_reader() ? 0 : std::ssize(constant.constant.bytes());
}

int64_t growth_by_merging(const Value& first, const Value& second, int64_t elements) {
  const auto freed = [](const Value& old) {
    return std::ssize(old.constant.bytes()) - cost_of_copy(old);
  };
  return byte_size(first.dtype, elements) - freed(first) - freed(second);
}

int64_t byte_size(DType type, int64_t elements) {
  return static_cast<int64_t>(packed_size(type, elements));
}

bool fits(int64_t bytes, const Patch& patch) { return bytes <= 0 || bytes <= patch.spare_bytes(); }

Outcome too_large(int64_t bytes) {
  return decline("too-large", "the new weights would add {} bytes to the model", bytes)
      .advise("raise --max-growth");
}

}  // namespace onnx_opt
