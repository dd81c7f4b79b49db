#include "patterns/rotary/rotation.hpp"

#include <algorithm>
#include <array>

#include "patterns/analysis/nodes.hpp"
#include "shape/section.hpp"

namespace onnx_opt::rotary {
namespace {

const Value* before_reshapes(const Value* value) {
  while (const Node* reshape = produced_by(value, Trait::Reshapes)) value = reshape->input(0);
  return value;
}

/// Whether `value` has a last axis of size 1, as each part of a stack does.
bool is_stacked(const Value& value) { return value.rank() >= 3 && value.dim(-1) == 1; }

/// Reads two views as the first and the second features of each pair.
std::optional<Rotation> pairs_in(const View& a, const View& b, bool stacked) {
  if (a.source != b.source || a.layout.axes() != b.layout.axes() || a.layout.offset() != 0)
    return std::nullopt;
  std::vector<Layout::Axis> axes = a.layout.axes();
  if (stacked) axes.pop_back();
  if (axes.size() < 2 || axes.back().size() != 1) return std::nullopt;
  const Factor pairs = axes.back().front();
  const bool interleaved = pairs.stride == 2 && b.layout.offset() == 1;
  const bool halves = pairs.stride == 1 && b.layout.offset() == pairs.size;
  if (!pairs.size.is_constant() || (!interleaved && !halves)) return std::nullopt;

  // The rows must follow each other as they do in the source, but may be longer than the pairs.
  Dims dims = Layout(axes).dims();
  const int64_t width = 2 * pairs.size.offset();
  for (const Dim& row : {Dim(width), a.source->dim(-1)}) {
    dims.back() = row;
    const Layout whole = Layout::dense(dims).with_axis(-1, {pairs});
    if (whole.axes() == axes && product(dims) == product(*a.source->shape) && row.is_constant())
      return Rotation{.source = a.source, .dims = dims, .width = width, .interleaved = interleaved};
  }
  return std::nullopt;
}

std::optional<Rotation> pairs_of(const Value* first, const Value* second) {
  constexpr size_t kMaxNodes = 4;
  if (first->rank() < 2 || !same_shape(*first, *second)) return std::nullopt;
  for (size_t nodes = 1; nodes <= kMaxNodes; ++nodes) {
    const Through through{.cuts = 2, .max_nodes = nodes};
    const View a = trace_view(*first, through), b = trace_view(*second, through);
    if (a.source == b.source) return pairs_in(a, b, is_stacked(*first));
  }
  return std::nullopt;
}

struct Signed {
  const Value* value;
  bool negated = false;
};

/// Looks through Reshapes to a Neg or a Mul by -1, if there is one.
Signed without_sign(const Value* value) {
  const Node* node = before_reshapes(value)->producer();
  if (node && node->is("Neg")) return {node->input(0), true};
  const std::optional<Scaling> scaling = node ? scaling_of(*node) : std::nullopt;
  return scaling && scaling->factor == -1 ? Signed{scaling->x, true} : Signed{value};
}

/// Whether the Concat puts its first two inputs where the features of each pair came from.
bool joins_pairs(const Node& concat, const Rotation& rotation) {
  const Value& part = *concat.input(0);
  return part.rank() >= 2 && same_shape(part, *concat.input(1)) &&
         is_stacked(part) == rotation.interleaved &&
         part.dim(rotation.interleaved ? -2 : -1) * 2 == rotation.width &&
         normalized_axis(concat.int_attr("axis", 0), part.rank()) == part.rank() - 1;
}

/// The pairs (a, b) that `turned` holds as (-b, a), or with a negated sine as (b, -a).
std::optional<Rotation> turned_pairs(const Value* turned) {
  const Node* concat = produced_by(before_reshapes(turned), "Concat");
  if (!concat || concat->inputs().size() != 2) return std::nullopt;
  const Signed b = without_sign(concat->input(0)), a = without_sign(concat->input(1));
  if (a.negated == b.negated) return std::nullopt;
  std::optional<Rotation> rotation = pairs_of(a.value, b.value);
  if (!rotation) rotation = pairs_of(before_reshapes(a.value), before_reshapes(b.value));
  if (!rotation || !joins_pairs(*concat, *rotation)) return std::nullopt;
  rotation->sin_negated = a.negated;
  return rotation;
}

/// One way to read a term of a sum as `features * table`.
struct Term {
  const Value* features;
  const Value* table;
  bool negated;
};

/// All the ways to read `sum` as two terms, in either order.
std::vector<std::array<Term, 2>> readings_of(const Node* sum) {
  if (!sum || !has_trait(*sum, Trait::Adds) || !sum->output()->shape) return {};
  const Node *left = produced_by(sum->input(0), "Mul"), *right = produced_by(sum->input(1), "Mul");
  if (!left || !right) return {};
  std::vector<std::array<Term, 2>> readings;
  for (const size_t i : {0, 1}) {
    for (const size_t j : {0, 1}) {
      const Term first{left->input(i), left->input(1 - i), false};
      const Term second{right->input(j), right->input(1 - j), sum->is("Sub")};
      if (!same_shape(*first.features, *sum->output()) ||
          !same_shape(*second.features, *sum->output()))
        continue;
      readings.insert(readings.end(), {{first, second}, {second, first}});
    }
  }
  return readings;
}

/// Whether `rest` holds the features of `source` from `start` on.
bool is_rest_of(const Value& rest, const Value& source, int64_t start) {
  const std::optional<Section> section = section_of(rest);
  return section && section->source == &source && section->axis == source.rank() - 1 &&
         !section->drops_axis && section->begin == start && section->end == source.dim(-1);
}

/// Where only the first features are rotated, takes in the Concat that appends the others.
Rotation with_rest(Rotation rotation) {
  const Value* rotated = rotation.result;
  if (const Node* flatten = private_reader(*rotated, Trait::Reshapes)) rotated = flatten->output();
  const Node* concat = private_reader(*rotated, "Concat");
  if (!concat || concat->inputs().size() != 2 || concat->input(0) != rotated) return rotation;
  const Value* source = rotation.source;
  if (const auto section = section_of(*before_reshapes(source));
      section && rotation.dims.back() == rotation.width) {
    if (section->begin != 0 || section->end != rotation.width) return rotation;
    if (section->axis != section->source->rank() - 1) return rotation;
    source = section->source;
  }
  if (!is_rest_of(*concat->input(1), *source, rotation.width) ||
      !same_shape(*concat->output(), *source) || rotated->dim(-1) != rotation.width ||
      !source->dim(-1).is_constant())
    return rotation;
  rotation.source = source;
  rotation.dims.back() = source->dim(-1);
  rotation.result = concat->output();
  rotation.keeps_rest = true;
  return rotation;
}

std::optional<Rotation> rotation_of_parts(const Node& concat, const std::array<Term, 2>& first,
                                          const std::array<Term, 2>& second) {
  const auto& [a_cos, b_sin] = first;
  const auto& [b_cos, a_sin] = second;
  if (a_cos.features != a_sin.features || b_cos.features != b_sin.features ||
      a_cos.table != b_cos.table || a_sin.table != b_sin.table || a_cos.negated || b_cos.negated ||
      a_sin.negated == b_sin.negated)
    return std::nullopt;
  std::optional<Rotation> rotation = pairs_of(a_cos.features, b_cos.features);
  if (!rotation || !joins_pairs(concat, *rotation)) return std::nullopt;
  rotation->cos = a_cos.table;
  rotation->sin = a_sin.table;
  rotation->tables_stacked = is_stacked(*a_cos.features);
  rotation->sin_negated = a_sin.negated;
  rotation->result = concat.output();
  if (concat.inputs().size() == 2) return with_rest(*rotation);
  rotation->keeps_rest = true;
  const bool has_rest = is_rest_of(*concat.input(2), *rotation->source, rotation->width);
  return has_rest && !rotation->interleaved ? rotation : std::nullopt;
}

/// Whether the elements of `table`, taken four at a time, are (c, -s, s, c).
bool holds_rotations(const Value* table) {
  table = before_reshapes(table);
  if (const Tensor& numbers = table->constant) {
    bool holds = numbers.size() % 4 == 0;
    for (int64_t at = 0; holds && at < numbers.size(); at += 4)
      holds = numbers.double_at(at) == numbers.double_at(at + 3) &&
              numbers.double_at(at + 1) == -numbers.double_at(at + 2);
    return holds;
  }
  const Node* node = table->producer();
  if (node && node->is("Cast")) return is_float(table->dtype) && holds_rotations(node->input(0));
  const auto axis = node && node->is("Concat")
                        ? normalized_axis(node->int_attr("axis", 0), table->rank())
                        : std::nullopt;
  if (!axis) return false;
  const auto parts = node->inputs();
  const auto run = [&](const Value* part) {
    return part->shape ? product(std::span(*part->shape).subspan(*axis)) : Dim(-1);
  };
  if (parts.size() == 4 &&
      std::ranges::all_of(parts, [&](const Value* part) { return run(part) == 1; })) {
    const Signed second = without_sign(parts[1]);
    return before_reshapes(parts[0]) == before_reshapes(parts[3]) && second.negated &&
           before_reshapes(second.value) == before_reshapes(parts[2]);
  }
  return std::ranges::all_of(
      parts, [&](const Value* part) { return exact_div(run(part), 4) && holds_rotations(part); });
}

/// The table of 2 by 2 matrices whose column `index` is `column`, or null.
const Value* matrices_of(const Value& column, int64_t index) {
  const std::optional<Section> section = section_of(column);
  if (!section || !section->drops_axis || section->begin != index) return nullptr;
  const Value* table = section->source;
  const bool fits = table->rank() >= 3 && section->axis == table->rank() - 1 &&
                    table->dim(-1) == 2 && table->dim(-2) == 2;
  return fits ? table : nullptr;
}

}  // namespace

std::optional<Rotation> rotation_by_matrix(const Node& sum) {
  const Node *left = produced_by(sum.input(0), "Mul"), *right = produced_by(sum.input(1), "Mul");
  if (!sum.is("Add") || !left || !right || !sum.output()->shape) return std::nullopt;
  for (const auto& [first, second] : {std::pair(left, right), std::pair(right, left)}) {
    for (const size_t i : {0, 1}) {
      for (const size_t j : {0, 1}) {
        const Value* table = matrices_of(*first->input(i), 0);
        if (!table || table != matrices_of(*second->input(j), 1)) continue;
        const Value* a = first->input(1 - i);
        std::optional<Rotation> rotation = pairs_of(a, second->input(1 - j));
        if (!rotation || !rotation->interleaved || !is_stacked(*a) ||
            product(*sum.output()->shape) != product(*a->shape) * 2 || !holds_rotations(table))
          continue;
        rotation->cos = rotation->sin = first->input(i);
        rotation->tables_stacked = rotation->tables_joined = true;
        rotation->result = sum.output();
        return rotation;
      }
    }
  }
  return std::nullopt;
}

std::optional<Rotation> rotation_by_sum(const Node& sum) {
  for (const auto& [straight, turned] : readings_of(&sum)) {
    std::optional<Rotation> rotation = turned_pairs(turned.features);
    if (!rotation || straight.negated) continue;
    const Value& x = *straight.features;
    const std::optional<Section> section = section_of(x);
    const bool is_source = before_reshapes(&x) == before_reshapes(rotation->source);
    const bool is_start_of_source = section && section->source == rotation->source &&
                                    section->axis == x.rank() - 1 && section->begin == 0;
    Dims rotated = rotation->dims;
    rotated.back() = rotation->width;
    if (x.shape != rotated || (!is_source && !is_start_of_source)) continue;
    rotation->cos = straight.table;
    rotation->sin = turned.table;
    rotation->tables_doubled = true;
    rotation->sin_negated = rotation->sin_negated != turned.negated;
    rotation->result = sum.output();
    return with_rest(*rotation);
  }
  return std::nullopt;
}

bool resembles_rotation(const Node& sum) {
  return std::ranges::any_of(readings_of(&sum), [](const std::array<Term, 2>& terms) {
    const Node* concat = produced_by(before_reshapes(terms[1].features), "Concat");
    return concat && concat->inputs().size() == 2 &&
           without_sign(concat->input(0)).negated != without_sign(concat->input(1)).negated;
  });
}

std::optional<Rotation> rotation_by_parts(const Node& concat) {
  if (concat.inputs().size() < 2 || concat.inputs().size() > 3 || !concat.output()->shape)
    return std::nullopt;
  for (const auto& first : readings_of(before_reshapes(concat.input(0))->producer())) {
    for (const auto& second : readings_of(before_reshapes(concat.input(1))->producer())) {
      if (auto rotation = rotation_of_parts(concat, first, second)) return rotation;
    }
  }
  return std::nullopt;
}

}  // namespace onnx_opt::rotary
