#include "api/constant_text.hpp"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "api/input_axes.hpp"
#include "base/error.hpp"
#include "feeds/inputs.hpp"
#include "io/tensor_files.hpp"
#include "shape/symbols.hpp"

namespace onnx_opt {
namespace {

using nlohmann::json;

/// Integers are kept apart, since a double does not hold every int64.
struct Numbers {
  Ints integers;
  std::vector<double> reals;
};

void flatten(const json& item, std::span<const int64_t> dims, Numbers& numbers) {
  if (!dims.empty()) {
    if (!item.is_array() || std::ssize(item) != dims[0]) fail("its rows differ in length");
    for (const json& inner : item) flatten(inner, dims.subspan(1), numbers);
  } else if (item.is_number_float()) {
    numbers.reals.push_back(item.get<double>());
  } else if (item.is_number() || item.is_boolean()) {
    numbers.integers.push_back(item.is_boolean() ? item.get<bool>() : item.get<int64_t>());
    numbers.reals.push_back(static_cast<double>(numbers.integers.back()));
  } else {
    fail("it holds something other than numbers");
  }
}

Tensor parse_numbers(std::string source) {
  constexpr size_t kMaxRank = 16;
  std::ranges::transform(source, source.begin(), [](unsigned char c) { return std::tolower(c); });
  if (!source.starts_with('[') && source.find(',') != std::string::npos)
    source = text("[{}]", source);
  const json parsed = json::parse(source, nullptr, /*allow_exceptions=*/false);
  if (parsed.is_discarded()) fail("it is no number, list or .npy file");
  Ints dims;
  for (const json* item = &parsed; item->is_array() && dims.size() < kMaxRank;
       item = &item->front()) {
    dims.push_back(std::ssize(*item));
    if (item->empty()) break;
  }
  Numbers numbers;
  flatten(parsed, dims, numbers);
  return numbers.integers.size() == numbers.reals.size()
             ? Tensor::from_ints(DType::Int64, dims, numbers.integers)
             : Tensor::from_doubles(DType::Double, dims, numbers.reals);
}

/// A number fills a fixed shape, and a flat list takes it on.
Tensor in_declared_shape(const Tensor& given, const Port& input) {
  if (!input.axes || given.rank() > 1 || given.rank() == std::ssize(*input.axes)) return given;
  Ints dims;
  for (const DeclaredAxis& axis : *input.axes) {
    if (!fixed_size(axis)) {
      fail(
          "the input is {}. Fix its shape with --input-shape, or give a nested list or a .npy file",
          axes_text(*input.axes));
    }
    dims.push_back(*axis.size);
  }
  const int64_t count = element_count(dims);
  if (given.size() == count) return given.reshaped(dims);
  if (given.rank() > 0) return given;
  return is_float(given.dtype())
             ? Tensor::from_doubles(given.dtype(), dims, std::vector(count, given.double_at(0)))
             : Tensor::from_ints(given.dtype(), dims, Ints(count, given.int_at(0)));
}

}  // namespace

Tensor parse_constant(const std::string& source, const Port& input) {
  try {
    if (input.dtype == DType::Undefined) fail("the input is no tensor");
    const bool is_file = source.ends_with(".npy") || source.ends_with(".pb");
    const Tensor given = is_file ? read_tensors(source).at(0).tensor
                                 : in_declared_shape(parse_numbers(source), input);
    Model alone;
    alone.graph().add_input(input);
    std::vector<std::string> conversions;
    return conform_feeds(alone, {{input.name, given}}, conversions).at(0).tensor;
  } catch (const Error& error) {
    fail("cannot set '{}' to {}: {}", input.name, source, error.what());
  }
}

}  // namespace onnx_opt
