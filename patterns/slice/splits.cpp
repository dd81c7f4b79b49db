#include <algorithm>
#include <tuple>

#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "shape/section.hpp"

namespace onnx_opt {
namespace {

/// A constant section of a tensor, and the value that holds it.
struct Piece {
  const Value* value;
  int64_t begin;
  int64_t end;
  bool drops_axis;
};

std::optional<Piece> piece_of(const Node& reader, const Value* source, int64_t axis) {
  const auto section = reader.input(0) == source ? section_of(reader) : std::nullopt;
  if (!section || section->axis != axis) return std::nullopt;
  const auto begin = section->begin.constant();
  const auto end = section->end.constant();
  if (!begin || !end || *begin >= *end) return std::nullopt;
  // The Squeeze that restores a dropped axis is free only if it merges with a Reshape.
  if (section->drops_axis && !private_reader(*reader.output(), Trait::Reshapes))
    return std::nullopt;
  return Piece{reader.output(), *begin, *end, section->drops_axis};
}

Outcome split_once(const Node& first, Patch& patch) {
  const auto section = section_of(first);
  if (!section || section->begin != 0 || section->source->elements) return no_match();
  const Value* source = section->source;
  const int64_t axis = section->axis;
  const auto own = piece_of(first, source, axis);
  if (!source->dim(axis).is_constant() || source->constant) return no_match();
  if (!own) return decline("needs-squeeze", "the part would need a Squeeze of its own");

  std::vector<Piece> others;
  for (const Use& use : source->uses()) {
    if (&use.node->graph() != &first.graph()) continue;
    if (const auto piece = piece_of(*use.node, source, axis)) others.push_back(*piece);
  }
  std::ranges::sort(others, {}, [](const Piece& piece) {
    return std::tuple(piece.begin, piece.end, piece.value->producer()->order());
  });
  std::vector<Piece> pieces = {*own};
  for (const Piece& piece : others) {
    if (piece.begin == pieces.back().end) pieces.push_back(piece);
  }
  if (pieces.size() < 2 || source->dim(axis) != pieces.back().end) {
    return decline("not-covered", "the parts do not cover the axis end to end");
  }

  Ints sizes;
  for (const Piece& piece : pieces) sizes.push_back(piece.end - piece.begin);
  const Node& split = emit_split(patch, source, axis, sizes);
  Outcome outcome;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Value* part = split.output(i);
    if (pieces[i].drops_axis) part = emit_squeeze(patch, part, {axis});
    outcome = patch.replace(pieces[i].value, part);
  }
  return outcome;
}

}  // namespace

Rules split_rules() {
  return {{"slices-as-split", "Turns Slices or Gathers that together cover an axis into one Split",
           op("Slice|Gather"), split_once, kExact}};
}

}  // namespace onnx_opt
