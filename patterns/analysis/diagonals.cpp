#include "patterns/analysis/diagonals.hpp"

#include <algorithm>
#include <cstring>

#include "ir/operands.hpp"
#include "ops/traits.hpp"
#include "patterns/analysis/interval.hpp"
#include "patterns/analysis/positions.hpp"

namespace onnx_opt {
namespace {

constexpr int kMaxVisits = 64;
constexpr size_t kMaxEdges = 3;

using Result = std::optional<Diagonals>;

Diagonals uniform(double value) { return {{}, {value}}; }

void append(Diagonals& diagonals, const Dim& edge, double value) {
  if (value == diagonals.values.back()) return;
  diagonals.edges.push_back(edge);
  diagonals.values.push_back(value);
}

/// The last two sizes; a missing axis has the size 1.
std::pair<Dim, Dim> matrix_size(const Value& value) {
  return {value.rank() >= 2 ? value.dim(-2) : 1, value.rank() >= 1 ? value.dim(-1) : 1};
}

/// Drops the edges that lie outside a matrix of this size.
Result clipped(Result diagonals, const Value& value) {
  const auto [rows, columns] = matrix_size(value);
  while (diagonals && !diagonals->edges.empty() &&
         provably_le(columns - 1, diagonals->edges.back())) {
    diagonals->edges.pop_back();
    diagonals->values.pop_back();
  }
  while (diagonals && !diagonals->edges.empty() && provably_le(diagonals->edges[0], 0 - rows)) {
    diagonals->edges.erase(diagonals->edges.begin());
    diagonals->values.erase(diagonals->values.begin());
  }
  return diagonals;
}

Result scanned(const Tensor& tensor) {
  if (!is_plain_number(tensor.dtype()) || tensor.size() == 0) return std::nullopt;
  if (tensor.is_uniform()) return uniform(tensor.double_at(0));
  if (tensor.rank() < 2) return std::nullopt;
  const int64_t rows = tensor.dim(-2), columns = tensor.dim(-1);
  const size_t width = bit_width(tensor.dtype()) / 8, row = columns * width, matrix = rows * row;
  const std::span<const std::byte> bytes = tensor.bytes();
  for (size_t at = row; at < matrix; at += row) {
    if (std::memcmp(&bytes[at] + width, &bytes[at - row], row - width) != 0) return std::nullopt;
  }
  if (std::memcmp(bytes.data(), bytes.data() + matrix, bytes.size() - matrix) != 0) return {};

  Diagonals result = uniform(tensor.double_at((rows - 1) * columns));
  for (int64_t diagonal = 2 - rows; diagonal < columns; ++diagonal) {
    append(result, diagonal - 1, tensor.double_at(diagonal < 0 ? -diagonal * columns : diagonal));
    if (result.edges.size() > kMaxEdges) return std::nullopt;
  }
  return result;
}

/// Whether a difference of positions is at least 0 everywhere (1), nowhere (0), or neither is
/// known.
std::optional<double> constant_sign(const Positions& difference) {
  Dim low = difference.offset, high = difference.offset;
  for (size_t axis = 0; axis < difference.steps.size(); ++axis) {
    const std::optional<int64_t> step = difference.steps[axis].constant();
    if (!step) return std::nullopt;
    Dim& end = *step < 0 ? low : high;
    end = end + (difference.dims[axis] - 1) * *step;
  }
  if (provably_le(0, low)) return 1;
  return provably_le(high, -1) ? std::optional(0.0) : std::nullopt;
}

Result of_comparison(const Node& node) {
  std::optional<Positions> difference = operand_difference(node);
  if (!difference) return std::nullopt;
  // Every comparison becomes "difference >= 0".
  const int64_t sign = node.is("Less|LessOrEqual") ? -1 : 1;
  difference->offset = difference->offset * sign - (node.is("Less|Greater") ? 1 : 0);
  for (Dim& step : difference->steps) step = step * sign;
  if (const std::optional<double> always = constant_sign(*difference)) return uniform(*always);

  const Dims& steps = difference->steps;
  if (steps.size() < 2 || std::count(steps.begin(), steps.end() - 2, Dim(0)) != steps.size() - 2)
    return std::nullopt;
  const Dim& per_column = steps.back();
  const bool follows_diagonals =
      difference->dims.end()[-2] == 1 || steps.end()[-2] == 0 - per_column;
  if (follows_diagonals && per_column == 1) return Diagonals{{-1 - difference->offset}, {0, 1}};
  if (follows_diagonals && per_column == -1) return Diagonals{{difference->offset}, {1, 0}};
  return std::nullopt;
}

double element_of(const Node& node, std::span<const double> x) {
  if (node.is("Where")) return x[0] != 0 ? x[1] : x[2];
  if (node.is("Trilu")) return x[1] != 0 ? x[0] : 0;
  if (node.is("Not")) return x[0] == 0;
  if (node.is("Neg")) return -x[0];
  if (node.is("Cast")) return x[0];
  if (node.is("And|Mul")) return x[0] * x[1];
  if (node.is("Or|Add")) return x[0] + x[1];
  if (node.is("Sub")) return x[0] - x[1];
  if (node.is("Equal|Xor")) return (x[0] == x[1]) == node.is("Equal");
  return node.is("Min") ? std::ranges::min(x) : std::ranges::max(x);
}

Result combined(const Node& node, const std::vector<Diagonals>& operands) {
  Dims edges;
  for (const Diagonals& operand : operands) {
    if (!merge_edges(edges, operand.edges)) return std::nullopt;
  }
  const DType type = node.output()->dtype;
  if (!is_plain_number(type)) return std::nullopt;
  std::vector<size_t> bands(operands.size());
  const auto current = [&] {
    std::vector<double> x;
    for (size_t i = 0; i < operands.size(); ++i) x.push_back(operands[i].values[bands[i]]);
    return rounded_to(type, element_of(node, x));
  };
  Diagonals result = uniform(current());
  for (const Dim& edge : edges) {
    for (size_t i = 0; i < operands.size(); ++i)
      bands[i] += bands[i] < operands[i].edges.size() && operands[i].edges[bands[i]] == edge;
    append(result, edge, current());
  }
  return result;
}

class Prover {
 public:
  Result of(const Value* value) {
    if (!value || !value->shape || ++visits_ > kMaxVisits) return std::nullopt;
    if (value->constant) return scanned(value->constant);
    return value->producer() ? clipped(of_result(*value->producer()), *value) : std::nullopt;
  }

 private:
  /// An operand that is broadcast over rows or columns no longer follows the diagonals.
  Result of_operand(const Node& node, size_t index) {
    Result operand = of(node.input(index));
    if (!operand || operand->edges.empty()) return operand;
    return matrix_size(*node.input(index)) == matrix_size(*node.output()) ? operand : std::nullopt;
  }

  Result of_result(const Node& node) {
    if (has_trait(node, Trait::Reshapes) || node.is("Expand")) return of_operand(node, 0);
    if (has_trait(node, Trait::Orders)) return of_comparison(node);
    if (has_trait(node, Trait::WholeArithmetic)) return of_elementwise(node);
    if (node.is("Trilu")) return of_triangle(node);
    if (node.is("Slice")) return of_slice(node);
    if (node.is("Concat")) return of_concat(node);
    if (!node.is("ConstantOfShape")) return std::nullopt;
    const auto* fill = node.attribute<Tensor>("value");
    return fill ? scanned(*fill) : uniform(0);
  }

  Result of_elementwise(const Node& node) {
    const size_t needed = node.is("Where")                                       ? 3
                          : has_trait(node, Trait::KeepsShape | Trait::Variadic) ? 1
                                                                                 : 2;
    std::vector<Diagonals> operands;
    for (size_t index = 0; index < std::max(needed, node.inputs().size()); ++index) {
      const Result operand = of_operand(node, index);
      if (!operand) return std::nullopt;
      operands.push_back(*operand);
    }
    return combined(node, operands);
  }

  Result of_triangle(const Node& node) {
    const Result data = of_operand(node, 0);
    const std::optional<Dims> k = node.input(1) ? symbolic_ints(node.input(1)) : Dims{0};
    if (!data || !k || k->size() != 1) return std::nullopt;
    const bool upper = node.int_attr("upper", 1) != 0;
    const Diagonals kept = upper ? Diagonals{{k->front() - 1}, {0, 1}} : Diagonals{*k, {1, 0}};
    return combined(node, {*data, kept});
  }

  Result of_slice(const Node& node) {
    Result data = of(node.input(0));
    if (!data || data->edges.empty()) return data;
    const std::optional<Dims> origin = slice_origin(node);
    if (!origin || origin->size() < 2) return std::nullopt;
    for (Dim& edge : data->edges) edge = edge - origin->back() + origin->end()[-2];
    return data;
  }

  /// Columns for a cache, put in front of a square mask.
  Result of_concat(const Node& node) {
    const int64_t rank = node.output()->rank();
    if (node.inputs().size() != 2 || normalized_axis(node.int_attr("axis", 0), rank) != rank - 1)
      return std::nullopt;
    const Result left = of(node.input(0));
    Result right = left ? of(node.input(1)) : std::nullopt;
    if (!right || left->only_value() != right->values.front()) return std::nullopt;
    if (!right->edges.empty() && !provably_le(-1, right->edges.front())) return std::nullopt;
    for (Dim& edge : right->edges) edge = edge + node.input(0)->dim(-1);
    return right;
  }

  int visits_ = 0;
};

}  // namespace

Result diagonals_of(const Value& value) { return Prover().of(&value); }

bool merge_edges(Dims& edges, const Dims& more) {
  for (const Dim& edge : more) {
    const auto next =
        std::ranges::find_if(edges, [&](const Dim& e) { return provably_le(edge, e); });
    if (next != edges.begin() && !provably_le(next[-1], edge)) return false;
    if (next == edges.end() || *next != edge) edges.insert(next, edge);
  }
  return true;
}

}  // namespace onnx_opt
