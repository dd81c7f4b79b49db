// Operators that scale, fill in and select numeric features.

#include <algorithm>
#include <cmath>

#include "exec/kernels/ml/ml.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

void scaler(KernelCall& call) {
  const Tensor& x = call.input(0);
  const DType type = x.dtype() == DType::Double ? DType::Double : DType::Float;
  Tensor y = converted(call, x, type);
  for (const auto& [op, attribute] : {std::pair("Sub", "offset"), std::pair("Mul", "scale")}) {
    const Tensor numbers = listed(call.node(), {attribute});
    if (!numbers) continue;
    const Tensor wide = converted(call, numbers, type);
    y = run_operator(call, op, {y, expanded(call, wide, x.dims())});
  }
  call.set_output(0, converted(call, y, DType::Float));
}

void normalizer(KernelCall& call) {
  enum class Norm { Max, L1, L2 };
  const auto norm = choice<Norm>(call, "norm", {"MAX", "L1", "L2"});
  const Samples samples(call);
  auto* y = make_output<float>(call, 0, call.input(0).dims());
  for (int64_t index = 0; index < samples.count && samples.features > 0; ++index) {
    const auto sample = samples[index];
    double sum = 0;
    for (const double x : sample) sum += norm == Norm::L1 ? std::abs(x) : x * x;
    const double size = norm == Norm::Max  ? std::ranges::max(sample)
                        : norm == Norm::L1 ? sum
                                           : std::sqrt(sum);
    for (const double x : sample) *y++ = static_cast<float>(size == 0 ? x : x / size);
  }
}

void binarizer(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor threshold = Tensor::scalar(DType::Double, call.node().float_attr("threshold", 0));
  const Tensor above = run_operator(call, "Less", {threshold, converted(call, x, DType::Double)});
  call.set_output(0, converted(call, above, x.dtype()));
}

void imputer(KernelCall& call) {
  const Node& node = call.node();
  const Tensor& x = call.input(0);
  const Tensor fill = required_list(node, {"imputed_value_floats", "imputed_value_int64s"});
  const Tensor marker =
      is_float(x.dtype()) ? Tensor::scalar(DType::Float, node.float_attr("replaced_value_float", 0))
                          : Tensor::list({node.int_attr("replaced_value_int64", 0)}).reshaped({});
  const Tensor missing = std::isnan(marker.double_at(0))
                             ? run_operator(call, "IsNaN", {x})
                             : run_operator(call, "Equal", {x, converted(call, marker, x.dtype())});
  const Tensor fills = expanded(call, converted(call, fill, x.dtype()), x.dims());
  call.set_output(0, run_operator(call, "Where", {missing, fills, x}));
}

void array_feature_extractor(KernelCall& call) {
  Tensor x = call.input(0);
  if (x.rank() == 1) x = x.reshaped({1, x.size()});
  const Tensor columns = Tensor::list(ints_input(call, 1));
  call.set_output(0, run_operator(call, "Gather", {x, columns}, {{"axis", int64_t{-1}}}));
}

/// Each input is cut or padded with zeros to its stated width.
void feature_vectorizer(KernelCall& call) {
  const Ints widths = call.node().ints_attr("inputdimensions");
  require(widths.size() == call.input_count(), "inputdimensions must have {} entries",
          call.input_count());
  std::vector<Tensor> parts;
  for (size_t index = 0; index < widths.size(); ++index) {
    const Samples samples(call, index);
    const Tensor x = converted(call, call.input(index), DType::Float);
    const Tensor pads = Tensor::list({0, 0, 0, checked_sum(widths[index], -samples.features)});
    parts.push_back(
        run_operator(call, "Pad", {x.reshaped({samples.count, samples.features}), pads}));
  }
  call.set_output(0, concatenated(call, parts, 1));
}

}  // namespace

void add_feature_kernels(KernelTable& table) {
  table.add({.op = "ai.onnx.ml.Scaler"}, scaler);
  table.add({.op = "ai.onnx.ml.Normalizer"}, normalizer);
  table.add({.op = "ai.onnx.ml.Binarizer"}, binarizer);
  table.add({.op = "ai.onnx.ml.Imputer"}, imputer);
  table.add({.op = "ai.onnx.ml.ArrayFeatureExtractor"}, array_feature_extractor);
  table.add({.op = "ai.onnx.ml.FeatureVectorizer"}, feature_vectorizer);
}

}  // namespace onnx_opt::kernels
