// Operators that look categories up, and those on maps.

#include <cmath>
#include <unordered_map>

#include "exec/kernels/ml/ml.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

/// Spelled out, so that one table serves every type and NaN finds itself.
std::string key_at(const Tensor& keys, int64_t index) {
  if (keys.dtype() == DType::String) return keys.strings()[index];
  if (!is_float(keys.dtype())) return std::to_string(keys.int_at(index));
  const double key = keys.double_at(index);
  return std::isnan(key) ? "nan" : text("{}", key + 0.0);
}

/// Where each element of `x` is among `keys`; their number if it is not.
Ints positions_among(const Tensor& keys, const Tensor& x) {
  require((keys.dtype() == DType::String) == (x.dtype() == DType::String),
          "{} cannot be looked up among keys of {}", dtype_name(x.dtype()),
          dtype_name(keys.dtype()));
  std::unordered_map<std::string, int64_t> table;
  for (int64_t i = 0; i < keys.size(); ++i) table[key_at(keys, i)] = i;
  Ints positions;
  for (int64_t i = 0; i < x.size(); ++i) {
    const auto found = table.find(key_at(x, i));
    positions.push_back(found == table.end() ? keys.size() : found->second);
  }
  return positions;
}

Tensor looked_up(const KernelCall& call, const Tensor& x, const Tensor& keys, const Tensor& values,
                 const Tensor& fallback) {
  require(keys.size() == values.size() && fallback.size() == 1,
          "there must be one value for each key, and one default");
  const Tensor choices =
      run_operator(call, "Concat", {values.reshaped({values.size()}), fallback.reshaped({1})},
                   {{"axis", int64_t{0}}});
  return picked(call, choices, positions_among(keys, x), x.dims());
}

Tensor zero_of(DType type) {
  return type == DType::String ? Tensor::from_strings({}, {""}) : Tensor::zeros(type, {});
}

Tensor default_for(const KernelCall& call, DType type) {
  const Node& node = call.node();
  if (Tensor given = listed(node, {"default_tensor"})) return given;
  if (type == DType::String) {
    return Tensor::from_strings({}, {node.string_attr("default_string", "_Unused")});
  }
  if (is_float(type)) return Tensor::scalar(type, node.float_attr("default_float", -0.0F));
  return converted(call, Tensor::list({node.int_attr("default_int64", -1)}), type);
}

void encode(KernelCall& call, const Tensor& keys, const Tensor& values) {
  call.set_output(0,
                  looked_up(call, call.input(0), keys, values, default_for(call, values.dtype())));
}

/// Strings become their numbers, and numbers their strings.
void encode_either_way(KernelCall& call, const Tensor& strings, const Tensor& numbers) {
  if (call.input(0).dtype() == DType::String) return encode(call, strings, numbers);
  encode(call, numbers, strings);
}

void label_encoder(KernelCall& call) {
  const Node& node = call.node();
  if (const Tensor classes = listed(node, {"classes_strings"})) {
    return encode_either_way(call, classes, Tensor::list(ops::first_axes(classes.size())));
  }
  encode(
      call, required_list(node, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"}),
      required_list(node, {"values_tensor", "values_strings", "values_int64s", "values_floats"}));
}

void category_mapper(KernelCall& call) {
  encode_either_way(call, required_list(call.node(), {"cats_strings"}),
                    required_list(call.node(), {"cats_int64s"}));
}

void one_hot_encoder(KernelCall& call) {
  const Tensor categories = required_list(call.node(), {"cats_int64s", "cats_strings"});
  Tensor x = call.input(0);
  if (is_float(x.dtype())) x = converted(call, x, DType::Int64);
  Tensor y = call.zeros(DType::Float, with_axis(x.dims(), x.rank(), categories.size()));
  auto* row = writable<float>(y);
  for (const int64_t position : positions_among(categories, x)) {
    const bool is_known = position < categories.size();
    require(is_known || flag(call, "zeros", true), "the input holds an unknown category");
    if (is_known) row[position] = 1;
    row += categories.size();
  }
  call.set_output(0, std::move(y));
}

/// The keys in ascending order, and the values with their last axis in that order.
std::vector<Tensor> sorted_by_key(const KernelCall& call, const Tensor& keys,
                                  const Tensor& values) {
  std::vector<Tensor> sorted = run_operator(call, "Unique", {keys}, {}, 2);
  sorted[1] = run_operator(call, "Gather", {values, sorted[1]}, {{"axis", int64_t{-1}}});
  return sorted;
}

void zip_map(KernelCall& call) {
  const Tensor keys = required_list(call.node(), {"classlabels_int64s", "classlabels_strings"});
  const Samples samples(call);
  require(samples.features == keys.size(), "there are {} labels for {} columns", keys.size(),
          samples.features);
  const Tensor values = call.input(0).reshaped({samples.count, samples.features});
  call.set_datum(
      0, {.sequence = std::make_shared<std::vector<Tensor>>(sorted_by_key(call, keys, values)),
          .is_map = true});
}

const std::vector<Tensor>& map_input(const KernelCall& call) {
  require(call.datum(0).is_map, "input 0 must be a map");
  return *call.datum(0).sequence;
}

void dict_vectorizer(KernelCall& call) {
  const std::vector<Tensor>& map = map_input(call);
  const Tensor words = required_list(call.node(), {"string_vocabulary", "int64_vocabulary"});
  call.set_output(0, looked_up(call, words.reshaped({1, words.size()}), map[0], map[1],
                               zero_of(map[1].dtype())));
}

void cast_map(KernelCall& call) {
  constexpr DType kTypes[] = {DType::Float, DType::String, DType::Int64};
  const DType type = kTypes[choice(call, "cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  const std::vector<Tensor>& map = map_input(call);
  const Tensor values = converted(call, map[1], type);
  const Tensor keys =
      choice(call, "map_form", {"DENSE", "SPARSE"}) == 0
          ? sorted_by_key(call, map[0], values)[0]
          : run_operator(call, "Range",
                         {Tensor::list({0}), Tensor::list({call.node().int_attr("max_map", 1)}),
                          Tensor::list({1})});
  call.set_output(0,
                  looked_up(call, keys.reshaped({1, keys.size()}), map[0], values, zero_of(type)));
}

}  // namespace

void add_category_kernels(KernelTable& table) {
  table.add({.op = "ai.onnx.ml.LabelEncoder"}, label_encoder);
  table.add({.op = "ai.onnx.ml.CategoryMapper"}, category_mapper);
  table.add({.op = "ai.onnx.ml.OneHotEncoder"}, one_hot_encoder);
  table.add({.op = "ai.onnx.ml.ZipMap"}, zip_map);
  table.add({.op = "ai.onnx.ml.DictVectorizer"}, dict_vectorizer);
  table.add({.op = "ai.onnx.ml.CastMap"}, cast_map);
}

}  // namespace onnx_opt::kernels
