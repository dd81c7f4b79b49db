#include "passes/new_constants.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "exec/evaluate.hpp"
#include "ops/traits.hpp"
#include "rewrite/guards/structure.hpp"

namespace onnx_opt {
namespace {

bool is_narrow(DType type) { return type == DType::Float16 || type == DType::BFloat16; }

double smallest_normal(DType type) {
  return type == DType::Float16 ? 0x1p-14 : std::numeric_limits<float>::min();
}

double largest(DType type) {
  return type == DType::Float16 ? 65504 : std::numeric_limits<float>::max();
}

/// Whether `reader` adds the value to something, so that its tiny elements vanish in the sum.
bool is_added(const Value* value, const Node& reader) {
  if (has_trait(reader, Trait::Adds)) return true;
  const Trait layers = Trait::PlainProduct | Trait::PlainConv | Trait::NormalizesRows |
                       Trait::NormalizesChannels | Trait::Attends;
  return has_trait(reader, layers) && value->rank() == 1 && reader.input(0) != value &&
         reader.input(1) != value;
}

bool is_bias(const Value* value, std::span<const Node* const> nodes) {
  return std::ranges::all_of(nodes, [&](const Node* node) {
    return std::ranges::count(node->inputs(), value) == 0 || is_added(value, *node);
  });
}

/// Digits that an element loses to underflow matter only if a whole slice through it is as small:
/// otherwise they are less than what rounding takes from its neighbours. A bias is one slice.
bool survives(const Tensor& exact, DType type, bool is_bias) {
  const Ints dims = is_bias || exact.rank() == 0 ? Ints{1} : exact.dims();
  std::vector<double> peaks(std::reduce(dims.begin(), dims.end()));
  for (int64_t index = 0; index < exact.size(); ++index) {
    const double size = std::abs(exact.double_at(index));
    if (!std::isfinite(size)) continue;
    int64_t rest = index, first_of_axis = 0;
    for (const int64_t length : dims | std::views::reverse) {
      double& peak = peaks[first_of_axis + rest % length];
      peak = std::max(peak, size);
      rest /= length;
      first_of_axis += length;
    }
  }
  return std::ranges::all_of(peaks, [&](double peak) {
    return peak == 0 || (peak >= smallest_normal(type) && peak <= largest(type));
  });
}

/// A constant of which Patch::numbers() lost something is harmless only as a bias of normal size.
bool is_harmless(const Value* spoiled, std::span<const Node* const> nodes) {
  const std::vector<double> numbers = spoiled->constant.to_doubles();
  const auto is_normal = [&](double x) { return std::abs(x) >= smallest_normal(spoiled->dtype); };
  return is_bias(spoiled, nodes) && std::ranges::any_of(numbers, is_normal) &&
         std::ranges::none_of(numbers, [](double x) { return std::isinf(x); });
}

bool computes(const Node& node) {
  return has_trait(node, Trait::Adds | Trait::Scales | Trait::Variadic | Trait::Casts |
                             Trait::Product | Trait::Convolves | Trait::Reduces);
}

/// float32 has room for the product of any two ordinary numbers, so only an extreme factor makes
/// it worth computing a weight twice.
bool is_at_risk(const Node& node) {
  constexpr double kOrdinary = 0x1p30;
  constexpr int64_t kMaxFactors = 1 << 14;
  const DType type = node.output() ? node.output()->dtype : DType::Undefined;
  if (is_narrow(type)) return computes(node);
  if (type != DType::Float || !has_trait(node, Trait::Scales)) return false;
  return std::ranges::any_of(node.inputs(), [](const Value* input) {
    return input->constant && input->constant.size() <= kMaxFactors &&
           std::ranges::any_of(input->constant.to_doubles(), [](double x) {
             return x != 0 && (std::abs(x) > kOrdinary || std::abs(x) < 1 / kOrdinary);
           });
  });
}

/// Computes in float64 the values that a patch states in terms of constants.
class ExactValues {
 public:
  explicit ExactValues(std::span<const Node* const> nodes) {
    for (const Node* node : nodes) {
      const auto is_known = [&](const Value* v) { return !v || v->constant || is_stated(*v); };
      if (node->subgraphs().empty() && std::ranges::all_of(node->inputs(), is_known))
        results_[node];
    }
  }

  bool is_stated(const Value& value) const { return results_.contains(value.producer()); }

  Tensor of(const Value* value) {
    if (!value) return {};
    if (value->constant) return widened(value->constant);
    const Node& node = *value->producer();
    std::vector<Tensor>& results = results_.at(&node);
    if (results.empty()) {
      std::vector<Tensor> inputs;
      for (const Value* input : node.inputs()) inputs.push_back(of(input));
      const bool only_rounds = has_trait(node, Trait::Casts) && is_float(value->dtype) &&
                               inputs[0].dtype() == DType::Double;
      results = only_rounds ? inputs : evaluate(node, inputs, std::numeric_limits<int64_t>::max());
    }
    return widened(results.at(value->output_index()));
  }

 private:
  static Tensor widened(const Tensor& tensor) {
    if (!is_narrow(tensor.dtype()) && tensor.dtype() != DType::Float) return tensor;
    Tensor wide = Tensor::from_doubles(DType::Double, tensor.dims(), tensor.to_doubles());
    tensor.release_pages();
    return wide;
  }

  /// Empty until they are asked for.
  std::unordered_map<const Node*, std::vector<Tensor>> results_;
};

Outcome not_representable(const Value& value) {
  return decline("not-representable", "a new constant would overflow or underflow {}",
                 dtype_name(value.dtype));
}

}  // namespace

std::optional<Outcome> range_objection(const PatchContent& patch) {
  const std::vector<const Node*> nodes = needed_nodes(patch);
  for (const Value* constant : patch.spoiled_constants) {
    if (!is_harmless(constant, nodes)) return not_representable(*constant);
  }
  ExactValues exact(nodes);
  for (const Node* node : nodes) {
    const Value* value = node->output();
    const bool is_copy =
        std::ranges::count(patch.copies, node, &std::pair<const Node*, const Node*>::first) > 0;
    if (!value || is_copy || !exact.is_stated(*value) || !is_at_risk(*node)) continue;
    if (!survives(exact.of(value), value->dtype, is_bias(value, nodes)))
      return not_representable(*value);
  }
  return std::nullopt;
}

}  // namespace onnx_opt
