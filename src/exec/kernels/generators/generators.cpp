// Operators that make tensors from a description: fills, ranges and random draws.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "exec/kernels/support.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

void constant_of_shape(KernelCall& call) {
  const auto* value = call.node().attribute<Tensor>("value");
  const Tensor fill = value ? *value : Tensor::scalar(DType::Float, 0);
  call.set_output(0, filled(call, fill, ints_input(call, 0)));
}

template <class T>
int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "the step is 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    const uint64_t distance =
        static_cast<uint64_t>(std::max(start, limit)) - std::min(start, limit);
    const uint64_t step = delta > 0 ? delta : -static_cast<uint64_t>(delta);
    return static_cast<int64_t>((distance - 1) / step + 1);
  } else {
    return checked_size(std::ceil(static_cast<double>(limit - start) / delta));
  }
}

template <class T>
void range(KernelCall& call) {
  const auto operand = [&](size_t index) {
    call.input(index, kDTypeOf<T>);
    return single_input(call, index).values<T>()[0];
  };
  const T start = operand(0);
  const T delta = operand(2);
  const auto y = call.output(0, kDTypeOf<T>, {range_length(start, operand(1), delta)})
                     .template mutable_values<T>();
  for (size_t i = 0; i < y.size(); ++i) y[i] = start + static_cast<Wrapping<T>>(i) * delta;
}

void eye_like(KernelCall& call) {
  const Tensor& x = call.input(0);
  require_rank(x, 2, "the input");
  const int64_t shift = call.node().int_attr("k", 0);
  Tensor eye = call.zeros(DType::UInt8, x.dims());
  for (int64_t row = 0; row < x.dim(0) && x.size() > 0; ++row) {
    if (shift >= -row && shift < x.dim(1) - row) {
      eye.mutable_values<uint8_t>()[row * x.dim(1) + row + shift] = 1;
    }
  }
  call.set_output(0, converted(call, eye, type_attribute(call, "dtype", x.dtype())));
}

void one_hot(KernelCall& call) {
  const Tensor indices = converted(call, call.input(0), DType::Int64);
  const int64_t depth = int_input(call, 1);
  const Tensor& values = call.input(2);
  require(depth > 0, "the depth must be positive, not {}", depth);
  require(values.size() == 2, "there must be 2 values, not {}", values.size());
  const int64_t axis = checked_axis(call.node().int_attr("axis", -1), indices.rank() + 1);
  const Ints dims = with_axis(indices.dims(), axis, depth);

  Tensor hot = call.zeros(DType::Int64, dims);
  const Lanes lanes(dims, axis);
  const auto chosen = hot.mutable_values<int64_t>();
  for (int64_t lane = 0; lane < lanes.count; ++lane) {
    int64_t index = indices.values<int64_t>()[lane];
    if (index < 0) index += depth;
    if (index >= 0 && index < depth) chosen[lanes.first(lane) + index * lanes.stride] = 1;
  }
  call.set_output(0, take(call, values.reshaped({2}), 0, chosen).reshaped(dims));
}

/// The standard distributions differ between libraries, so these are derived from the raw bits.
class Draws {
 public:
  explicit Draws(const KernelCall& call) : engine_(seed_of(call)) {}

  /// In [0, 1), even once rounded to float32.
  double uniform() { return static_cast<double>(engine_() >> 40) * 0x1p-24; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static uint64_t seed_of(const KernelCall& call) {
    const Value* result = call.node().output();
    const Tensor name = Tensor::from_strings({}, {result ? result->name : ""});
    return call.runtime().options.seed ^ name.hash();
  }

  std::mt19937_64 engine_;
};

/// Serves both the operator with a `shape` attribute and its "Like" form.
void set_random_output(KernelCall& call, const std::function<double()>& draw) {
  const Tensor& like = call.optional_input(0);
  Tensor drawn = call.allocate(DType::Double, like ? like.dims() : call.node().ints_attr("shape"));
  std::ranges::generate(drawn.mutable_values<double>(), draw);
  const DType type = type_attribute(call, "dtype", like ? like.dtype() : DType::Float);
  call.set_output(0, converted(call, drawn, type));
}

void random_uniform(KernelCall& call) {
  const double low = call.node().float_attr("low", 0);
  const double high = call.node().float_attr("high", 1);
  Draws draws(call);
  set_random_output(call, [&] { return low + (high - low) * draws.uniform(); });
}

void random_normal(KernelCall& call) {
  const double mean = call.node().float_attr("mean", 0);
  const double scale = call.node().float_attr("scale", 1);
  Draws draws(call);
  set_random_output(call, [&] { return mean + scale * draws.normal(); });
}

void bernoulli(KernelCall& call) {
  const Tensor& chances = call.input(0);
  Draws draws(call);
  int64_t index = 0;
  set_random_output(call, [&] { return draws.uniform() < chances.double_at(index++) ? 1.0 : 0.0; });
}

void multinomial(KernelCall& call) {
  const Tensor logits = converted(call, call.input(0), DType::Double);
  require_rank(logits, 2, "the input");
  const int64_t classes = logits.dim(1);
  const int64_t samples = call.node().int_attr("sample_size", 1);
  require(classes > 0, "there are no classes to draw from");
  Tensor drawn = call.allocate(DType::Int64, {logits.dim(0), samples});
  Draws draws(call);
  std::vector<double> cumulative;
  for (int64_t row = 0; row < logits.dim(0); ++row) {
    const auto scores = logits.values<double>().subspan(row * classes, classes);
    const double top = std::ranges::max(scores);
    double total = 0;
    cumulative.clear();
    for (const double score : scores) cumulative.push_back(total += std::exp(score - top));
    for (int64_t& sample : drawn.mutable_values<int64_t>().subspan(row * samples, samples)) {
      sample = std::upper_bound(cumulative.begin(), cumulative.end() - 1, draws.uniform() * total) -
               cumulative.begin();
    }
  }
  call.set_output(0, converted(call, drawn, type_attribute(call, "dtype", DType::Int32)));
}

void dropout(KernelCall& call) {
  const Tensor& x = call.input(0);
  const double ratio = call.has_input(1) ? double_input(call, 1) : 0.5;
  if (!call.has_input(2) || int_input(call, 2) == 0 || ratio == 0) {
    call.set_output(0, x);
    // Before opset 10 the mask has the type of the data.
    const DType mask_type = call.opset() < 10 ? x.dtype() : DType::Bool;
    if (call.wants_output(1))
      call.set_output(1, filled(call, Tensor::scalar(mask_type, 1), x.dims()));
    return;
  }
  require(ratio > 0 && ratio < 1, "the ratio must be in [0, 1), not {}", ratio);
  const Tensor wide = converted(call, x, DType::Double);
  Tensor y = call.allocate(DType::Double, x.dims());
  const auto mask = call.output(1, DType::Bool, x.dims()).mutable_values<uint8_t>();
  const auto input = wide.values<double>();
  const auto output = y.mutable_values<double>();
  Draws draws(call);
  for (size_t i = 0; i < mask.size(); ++i) {
    mask[i] = draws.uniform() >= ratio;
    output[i] = mask[i] * input[i] / (1 - ratio);
  }
  call.set_output(0, converted(call, y, x.dtype()));
}

}  // namespace

void add_generator_kernels(KernelTable& table) {
  table.add({.op = "ConstantOfShape", .since = 9}, constant_of_shape);
  table.add({.op = "Range", .since = 11, .types = {DType::Int64}}, range<int64_t>);
  table.add({.op = "Range", .since = 11, .types = kFloat32}, range<float>);
  table.add({.op = "Range", .since = 11, .types = {DType::Double}}, range<double>);
  table.add({.op = "EyeLike", .since = 9}, eye_like);
  table.add(
      {.op = "OneHot", .since = 9, .types = kPlainTypes, .typed_input = 2, .strings_as_ids = true},
      one_hot);
  table.add({.op = "RandomUniform"}, random_uniform);
  table.add({.op = "RandomUniformLike"}, random_uniform);
  table.add({.op = "RandomNormal"}, random_normal);
  table.add({.op = "RandomNormalLike"}, random_normal);
  table.add({.op = "Bernoulli", .since = 15}, bernoulli);
  table.add({.op = "Multinomial", .since = 7}, multinomial);
  table.add({.op = "Dropout", .since = 7}, dropout);
}

}  // namespace onnx_opt::kernels
