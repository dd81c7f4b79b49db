#include <map>
#include <string>
#include <utility>

#include "schema/opset/spelling.hpp"

namespace onnx_opt {
namespace {

Value* flat(Spelling& s, Value* x) { return s.add("Reshape", {x, s.ints({-1})}); }

/// For each element of the updates, its place in the flattened data of `count` elements.
Value* flat_places(Spelling& s, Value* count) {
  Value* places = s.add("Reshape", {s.positions(count), s.add("Shape", {s.input(0)})});
  if (s.node().is("ScatterND")) return flat(s, s.add("GatherND", {places, s.input(1)}));
  return flat(
      s, s.add("GatherElements", {places, s.input(1)}, {{"axis", s.node().int_attr("axis", 0)}}));
}

}  // namespace

/// Works in rounds, as many as updates meet at one place. In each, one update for every place is
/// applied, and the others go to a spare element at the end.
Spelling::Values spell_reducing_scatter(Spelling& s) {
  const std::map<std::string, std::pair<std::string_view, int64_t>> reductions{
      {"add", {"Add", 16}}, {"mul", {"Mul", 16}}, {"min", {"Min", 18}}, {"max", {"Max", 18}}};
  const auto found = reductions.find(s.node().string_attr("reduction", "none"));
  if (found == reductions.end() || s.target() >= found->second.second) return {};

  Value* data = flat(s, s.input(0));
  Value* updates = flat(s, s.input(2));
  Value* spare = s.size(data, 0);
  Value* numbers = s.positions(s.size(updates, 0));
  Value* room = s.concat({data, s.cast(s.ints({0}), data->dtype)});
  Value* nobody = s.add("Expand", {s.integer(0), s.add("Shape", {room})});
  const auto round = [&](const Spelling::Values& state) -> Spelling::Values {
    Value* waiting = state[1];
    Value* winners = s.add("ScatterElements", {nobody, waiting, numbers});
    Value* wins = s.add("Equal", {s.add("Gather", {winners, waiting}), numbers});
    Value* places = s.add("Where", {wins, waiting, spare});
    Value* reduced = s.add(found->second.first, {s.add("Gather", {state[0], places}), updates});
    Value* left = s.add("Where", {wins, spare, waiting});
    Value* first = s.add("ReduceMin", {left}, {{"keepdims", int64_t{0}}});
    return {s.add("Less", {first, spare}), s.add("ScatterElements", {state[0], places, reduced}),
            left};
  };
  Value* has_updates = s.add("Greater", {s.size(updates, 0), s.integer(0)});
  Value* result = s.loop(has_updates, {room, flat_places(s, spare)}, round)[0];
  return {s.add("Reshape", {s.add("Slice", {result, s.ints({0}), s.ints({-1})}),
                            s.add("Shape", {s.input(0)})})};
}

}  // namespace onnx_opt
