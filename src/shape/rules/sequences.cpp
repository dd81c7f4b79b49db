// Sequences have no shape of their own, so their readers look at the node that made them.

#include "ir/operands.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kMaxItems = 1024;

/// The lengths into which SplitToSequence cuts an axis of `size`, if their number is fixed.
std::optional<Dims> part_lengths(const Node& split, const Dim& size) {
  const Value* given = split.input(1);
  if (given && !given->elements) return std::nullopt;
  if (given && given->rank() == 1) return given->elements;
  const Dim length = given ? given->elements->at(0) : 1;
  if (!provably_le(1, length)) return std::nullopt;
  const auto count = ceil_div(size, length).constant();
  if (!count || *count > kMaxItems) return std::nullopt;
  Dims lengths(*count, length);
  if (*count > 0) lengths.back() = size - length * (*count - 1);
  return lengths;
}

std::optional<std::vector<Inferred>> split_items(const Node& split) {
  if (!split.input(0) || !split.input(0)->shape) return std::nullopt;
  const bool drops_axis = split.int_attr("keepdims", 1) == 0;
  // ONNX's inference and ONNX Runtime disagree on the rank then; see ops::drops_split_axis().
  if (drops_axis && split.input(1) && split.input(1)->rank() != 1) return std::nullopt;
  const Value& data = *split.input(0);
  const int64_t axis = axis_in(split.int_attr("axis", 0), data.rank());
  const auto lengths = part_lengths(split, data.dim(axis));
  if (!lengths) return std::nullopt;
  std::vector<Inferred> items;
  for (const Dim& length : *lengths) {
    Dims shape = *data.shape;
    shape[axis] = length;
    if (drops_axis && !split.input(1)) shape.erase(shape.begin() + axis);
    items.push_back({data.dtype, std::move(shape)});
  }
  return items;
}

/// The tensors in a sequence, if their number is known.
std::optional<std::vector<Inferred>> items_of(const Value* sequence) {
  if (const Node* split = produced_by(sequence, "SplitToSequence")) return split_items(*split);
  const Node* construct = produced_by(sequence, "SequenceConstruct");
  if (!construct) return std::nullopt;
  std::vector<Inferred> items;
  for (const Value* item : construct->inputs()) {
    items.push_back(item ? Inferred{item->dtype, item->shape, item->elements} : Inferred());
  }
  return items;
}

void item_type(Inference& in) {
  const Node* maker = produced_by(in.node().input(0), Trait::MakesSequence);
  const Value* item = maker ? maker->input(maker->is("SequenceInsert") ? 1 : 0) : nullptr;
  in.out().dtype = item ? item->dtype : DType::Undefined;
}

void sequence_at(Inference& in) {
  const auto items = items_of(in.node().input(0));
  const auto position = known_ints(in.node().input(1));
  if (items && position) in.out() = (*items)[axis_in(position->at(0), std::ssize(*items))];
}

void sequence_length(Inference& in) {
  in.out().shape = Dims();
  if (const auto items = items_of(in.node().input(0))) in.out().elements = Dims{std::ssize(*items)};
}

void concat_from_sequence(Inference& in) {
  const auto items = items_of(in.node().input(0));
  if (!items || items->empty() || !items->front().shape) return;
  Dims shape = *items->front().shape;
  const bool stacks = in.node().int_attr("new_axis", 0) != 0;
  const int64_t axis = axis_in(in.node().int_attr("axis", 0), std::ssize(shape) + stacks);
  Dim total;
  for (const Inferred& item : *items) total = total + (stacks ? 1 : item.shape.value().at(axis));
  if (stacks) shape.insert(shape.begin() + axis, 1);
  shape[axis] = total;
  in.out().shape = std::move(shape);
}

void no_tensor(Inference& in) {
  for (size_t index = 0; index < in.node().outputs().size(); ++index) in.out(index) = {};
}

void has_element(Inference& in) { in.out() = {DType::Bool, Dims()}; }

constexpr ShapeRule kRules[] = {
    {Trait::MakesSequence, no_tensor, 0},
    {"Optional", no_tensor, 0},
    {"OptionalGetElement", no_tensor, 0},
    {"OptionalHasElement", has_element, 0},
    {"SequenceAt", sequence_at, 0, item_type},
    {"SequenceLength", sequence_length, 0, has_type<DType::Int64>},
    {"ConcatFromSequence", concat_from_sequence, 0, item_type},
};

}  // namespace

std::span<const ShapeRule> sequence_shape_rules() { return kRules; }

}  // namespace onnx_opt
