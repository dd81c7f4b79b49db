#include "feeds/thresholds.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/text.hpp"
#include "ir/operands.hpp"
#include "ops/slice.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

/// Smaller numbers are passed by any feeds, and larger ones stand for "no limit".
constexpr double kSmallest = 2;
constexpr double kLargest = 1 << 20;

std::optional<double> number_in(const Value* value) {
  if (const auto number = single_number(value)) return number;
  const auto ints = known_ints(value);
  return ints && ints->size() == 1 ? std::optional<double>(ints->front()) : std::nullopt;
}

/// The size that `value` holds, if it holds one and that is dynamic.
std::optional<Dim> size_in(const Value* value) {
  if (!value || !value->elements || value->elements->size() != 1) return std::nullopt;
  const Dim& size = value->elements->front();
  return size.is_constant() ? std::nullopt : std::optional(size);
}

/// How far back the last row of a square table of masks keeps its last element.
int64_t band_width(const Tensor& table) {
  if (table.rank() < 2 || table.dim(-1) != table.dim(-2) || !is_plain_number(table.dtype()))
    return 0;
  const int64_t last = table.size() - 1;
  for (int64_t width = 1; width < table.dim(-1) && width <= last; ++width) {
    if (table.double_at(last - width) != table.double_at(last)) return width;
  }
  return 0;
}

/// Follows sizes, and the positions that count up to them, to the constants that they meet.
class ThresholdFinder {
 public:
  std::vector<SizeThreshold> find(const Model& model) && {
    for (const Node* node : all_nodes(model.graph())) {
      if (!node->output() || !node->input(0)) continue;
      visit(*node);
      if (const auto extent = extent_made_by(*node)) extents_.emplace(node->output(), *extent);
    }
    std::ranges::stable_sort(found_, std::greater(), &SizeThreshold::limit);
    return std::move(found_);
  }

 private:
  /// The size up to which the elements of `value` count.
  std::optional<Dim> extent_of(const Value* value) const {
    if (auto size = size_in(value)) return size;
    const auto found = extents_.find(value);
    return found == extents_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Dim> extent_made_by(const Node& node) const {
    const Value& result = *node.output();
    if (result.elements) return std::nullopt;
    if (node.is("Range")) return extent_of(node.input(1));
    if (node.is("CumSum") && result.rank() > 0 && !is_float(result.dtype)) return result.dim(-1);
    if (has_trait(node, Trait::MovesData | Trait::Casts)) return extent_of(node.input(0));
    if (!has_trait(node, Trait::WholeArithmetic) && !node.is("Abs")) return std::nullopt;
    if (result.dtype == DType::Bool) return std::nullopt;
    std::optional<Dim> largest;
    for (const Value* input : node.inputs()) {
      const auto extent = extent_of(input);
      // A position that has met data or frequencies no longer counts anything.
      if (!extent && input && is_float(input->dtype) && !number_in(input)) return std::nullopt;
      if (extent && (!largest || provably_le(*largest, *extent))) largest = extent;
    }
    return largest;
  }

  void visit(const Node& node) {
    const Value& data = *node.input(0);
    if (has_trait(node, Trait::Compares | Trait::Clamps | Trait::Adds) || node.is("Mod|Div")) {
      visit_arithmetic(node);
    } else if (node.is("Trilu") && data.rank() >= 2) {
      add(node, data.dim(-1), number_in(node.input(1)).value_or(0));
    } else if (node.is("Slice")) {
      visit_slice(node);
    } else if (has_trait(node, Trait::Attends) && data.rank() >= 3) {
      for (const char* window : {"local_window_size", "left_window_size", "right_window_size"}) {
        add(node, data.dim(-2), static_cast<double>(node.int_attr(window, 0)));
      }
    }
  }

  void visit_arithmetic(const Node& node) {
    for (const Value* counter : node.inputs()) {
      const auto extent = extent_of(counter);
      if (!extent) continue;
      // Sizes are added to and divided for many a Reshape, which is no change of behaviour.
      const bool only_computes = has_trait(node, Trait::Adds) || node.is("Div");
      if (only_computes && (size_in(counter) || is_float(counter->dtype))) continue;
      for (const Value* other : node.inputs()) {
        const auto number = number_in(other);
        if (!number) continue;
        // max(length - 5, 0) holds a 5.
        const int64_t offset = size_in(counter) && !node.is("Mod") ? extent->offset() : 0;
        const double limit = *number - static_cast<double>(offset);
        if (!size_in(counter) || limit > 0) {
          add(node, *extent - offset, limit, has_trait(node, Trait::Compares) && size_in(counter));
        }
      }
    }
  }

  void visit_slice(const Node& node) {
    const Value& data = *node.input(0);
    const bool may_be_mask = data.constant && !is_float(data.dtype);
    for (const ops::SlicedAxis& sliced : ops::slice_of(node).value_or(ops::Slice{})) {
      for (const std::optional<Dim>& bound : {sliced.start, sliced.end}) {
        if (!bound) continue;
        if (const auto number = bound->constant()) {
          add(node, data.dim(sliced.axis), static_cast<double>(*number));
        } else if (may_be_mask && bound == sliced.end) {
          add(node, *bound, static_cast<double>(band_width(data.constant)));
        }
      }
    }
  }

  void add(const Node& node, const Dim& size, double number, bool is_tested = false) {
    const double magnitude = std::abs(number);
    if (size.is_constant() || !(magnitude >= kSmallest && magnitude <= kLargest)) return;
    const bool is_exact = is_tested && node.is("Equal");
    SizeThreshold threshold{size, std::llround(magnitude), is_exact, is_tested};
    const auto is_same = [&](const SizeThreshold& other) {
      return other.limit == threshold.limit && other.is_exact == is_exact && other.size == size;
    };
    if (const auto same = std::ranges::find_if(found_, is_same); same != found_.end()) {
      same->is_tested |= is_tested;
      return;
    }
    threshold.node = text("{} '{}'", node.op, node.label());
    found_.push_back(std::move(threshold));
  }

  std::unordered_map<const Value*, Dim> extents_;
  std::vector<SizeThreshold> found_;
};

}  // namespace

bool tests_large_size(const Value& condition) {
  constexpr double kLargeSize = 16;
  constexpr size_t kMaxFollowed = 16;
  std::vector<const Value*> reached = {&condition};
  for (size_t next = 0; next < std::min(reached.size(), kMaxFollowed); ++next) {
    const Node* node = produced_by(
        reached[next], Trait::Orders | Trait::Logical | Trait::Casts | Trait::MovesData);
    if (!node) continue;
    if (!has_trait(*node, Trait::Orders)) {
      reached.insert(reached.end(), node->inputs().begin(), node->inputs().end());
    } else if (std::ranges::any_of(node->inputs(), [](const Value* operand) {
                 return operand && is_integer(operand->dtype) &&
                        single_number(operand).value_or(0) >= kLargeSize;
               })) {
      return true;
    }
  }
  return false;
}

std::vector<SizeThreshold> find_thresholds(const Model& model) {
  return ThresholdFinder().find(model);
}

}  // namespace onnx_opt
