// Sequences whose length is known become plain tensors, which more runtimes support.

#include <algorithm>

#include "ops/sequence.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

/// A longer sequence is cheaper as it is than as one output or input for each item.
constexpr int64_t kMaxItems = 4096;

/// The item that a SequenceAt reads from a sequence of `length`, if that is known and in range.
std::optional<int64_t> position_read(const Node& node, int64_t length) {
  const auto position = node.is("SequenceAt") ? known_ints(node.input(1)) : std::nullopt;
  if (!position || position->size() != 1) return std::nullopt;
  return normalized_axis(position->front(), length);
}

/// The sizes of the items of a SplitToSequence.
std::optional<Ints> item_sizes(const Node& split, int64_t axis) {
  const Value* lengths = split.input(1);
  auto given = lengths ? known_ints(lengths) : Ints{1};
  if (!given || (lengths && lengths->rank() == 1)) return given;

  const auto total = split.input(0)->dim(axis).constant();
  if (!total || given->size() != 1) return std::nullopt;
  const int64_t chunk = given->front();
  if (chunk < 1 || *total / chunk > kMaxItems) return std::nullopt;
  Ints sizes(*total / chunk, chunk);
  if (*total % chunk != 0) sizes.push_back(*total % chunk);
  return sizes;
}

bool drops_axis(const Node& split) {
  const Value* length = split.input(1);
  return ops::drops_split_axis(split,
                               length && length->rank() == 0 && known_ints(length) == Ints{1});
}

Outcome split_without_sequence(const Node& node, Patch& patch) {
  const Value* sequence = node.output();
  const auto axis = normalized_axis(node.int_attr("axis", 0), node.input(0)->rank());
  const auto sizes = axis ? item_sizes(node, *axis) : std::nullopt;
  if (!sizes || sizes->empty())
    return decline("length-unknown", "the number of parts is not known");
  const auto is_known_read = [&](const Use& use) {
    return position_read(*use.node, std::ssize(*sizes)).has_value();
  };
  if (sequence->is_output() || !std::ranges::all_of(sequence->uses(), is_known_read)) {
    return decline("sequence-used", "{} is not only read at constant positions", sequence->name);
  }

  const Node& split = emit_split(patch, node.input(0), *axis, *sizes);
  Outcome outcome;
  for (const Use& use : sequence->uses()) {
    const Value* item = split.output(*position_read(*use.node, std::ssize(*sizes)));
    if (drops_axis(node)) item = emit_squeeze(patch, item, {*axis});
    outcome = patch.replace(use.node->output(), item);
  }
  return outcome;
}

/// SequenceAt(SplitToSequence(x), i) is position i of x, however many there are.
Outcome gather_item(const Node& node, Patch& patch) {
  const Node& split = *node.input(0)->producer();
  const Value* lengths = split.input(1);
  if (lengths && (lengths->rank() != 0 || single_number(lengths) != 1))
    return decline("longer-items", "an item may have more than one position");
  const Value* position = node.input(1);
  if (position->rank() != 0) return decline("no-scalar", "'{}' may have an axis", position->name);
  if (!drops_axis(split)) position = emit_unsqueeze(patch, position, {0});
  return patch.replace(node.output(), patch.add("Gather", {split.input(0), position},
                                                {{"axis", split.int_attr("axis", 0)}}));
}

/// The items of a sequence that was built by SequenceConstruct and by appending.
std::optional<Inputs> items_of(const Value* sequence) {
  Inputs appended;
  while (const Node* insert = produced_by(sequence, "SequenceInsert")) {
    if (insert->input(2))
      throw Declined(decline("inserted", "an item is inserted at a given position"));
    if (std::ssize(appended) == kMaxItems) return std::nullopt;
    appended.push_back(insert->input(1));
    sequence = insert->input(0);
  }
  const Node* start = produced_by(sequence, "SequenceConstruct|SequenceEmpty");
  if (!start) return std::nullopt;
  Inputs items = inputs_of(*start);
  items.insert(items.end(), appended.rbegin(), appended.rend());
  return items;
}

Outcome read_known_items(const Node& node, Patch& patch) {
  auto items = items_of(node.input(0));
  if (!items || items->empty()) return no_match();
  if (node.is("SequenceLength")) {
    const auto length = static_cast<double>(items->size());
    return patch.replace(node.output(), patch.scalar(DType::Int64, length));
  }
  if (node.is("SequenceAt")) {
    const auto position = position_read(node, std::ssize(*items));
    return position ? patch.replace(node.output(), (*items)[*position]) : no_match();
  }
  const int64_t axis = node.int_attr("axis", 0);
  if (node.int_attr("new_axis", 0) != 0) {
    for (const Value*& item : *items) item = emit_unsqueeze(patch, item, {axis});
  }
  return patch.replace(node.output(), emit_concat(patch, *items, axis));
}

}  // namespace

Rules sequence_rules() {
  return {
      {"split-to-sequence",
       "Turns a SplitToSequence that is read at constant positions into a Split",
       op("SplitToSequence"), split_without_sequence, kExact},
      {"unbind-as-gather", "Reads an item of a SplitToSequence into single positions with a Gather",
       op("SequenceAt", {op("SplitToSequence"), any()}), gather_item, kExact},
      {"known-sequence", "Reads or joins the items of a sequence without building it",
       op("SequenceAt|SequenceLength|ConcatFromSequence"), read_known_items, kExact},
  };
}

}  // namespace onnx_opt
