// Cutting and joining: Slice, Gather, Split and Concat, each next to the others.

#include <algorithm>
#include <limits>

#include "ops/slice.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_slice.hpp"

namespace onnx_opt {
namespace {

/// Tensors of sizes are left to the shape rules, which see through any cutting and joining.
bool holds_sizes(const Node& node) { return node.output() && node.output()->elements; }

std::optional<int64_t> axis_of(const Node& concat) {
  return normalized_axis(concat.int_attr("axis", 0), concat.output()->rank());
}

/// a + b * c for numbers that are not negative, or the largest int64 if that is smaller.
int64_t saturated(int64_t a, int64_t b, int64_t c) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  return c != 0 && b > (kMax - a) / c ? kMax : a + b * c;
}

/// Counts the bounds of a forward range from the front, if they can be.
std::optional<ops::AxisRange> from_front(ops::AxisRange range, const Dim& size) {
  constexpr int64_t kMaxStep = 1 << 15;
  if (range.step < 1 || range.step > kMaxStep) return std::nullopt;
  for (int64_t* bound : {&range.start, &range.end}) {
    if (*bound >= 0) continue;
    if (!size.is_constant()) return std::nullopt;
    *bound = std::max<int64_t>(*bound + *size.constant(), 0);
  }
  return range;
}

/// Whether a Slice skips positions and only Slices read it, as when an image is dealt into its four
/// phases. Slices without a step are better left to become a Split.
bool is_step_toward_phases(const Node& slice) {
  const auto ranges = ops::ranges_of(slice);
  const auto cuts_further = [&](const Use& use) {
    return use.node->is("Slice") && use.index == 0 && &use.node->graph() == &slice.graph();
  };
  return ranges &&
         std::ranges::any_of(*ranges, [](const ops::AxisRange& range) { return range.step > 1; }) &&
         !slice.output()->is_output() && std::ranges::all_of(slice.output()->uses(), cuts_further);
}

Outcome merge_slices(const Node& outer, Patch& patch) {
  const Node* inner = produced_by(outer.input(0), "Slice");
  if (!inner || holds_sizes(outer)) return no_match();
  if (!private_reader(*inner->output(), "Slice") && !is_step_toward_phases(*inner)) {
    return decline("shared", "'{}' has other readers", inner->output()->name);
  }
  auto ranges = ops::ranges_of(*inner);
  const auto later = ops::ranges_of(outer);
  if (!ranges || !later) return decline("bounds-unknown", "the bounds are computed at run time");

  for (const ops::AxisRange& range : *later) {
    const auto earlier = std::ranges::find(*ranges, range.axis, &ops::AxisRange::axis);
    if (earlier == ranges->end()) {
      ranges->push_back(range);
      continue;
    }
    const auto first = from_front(*earlier, inner->input(0)->dim(range.axis));
    const auto second = from_front(range, outer.input(0)->dim(range.axis));
    if (!first || !second) {
      return decline("counts-from-end", "axis {} is cut from its end, or backwards", range.axis);
    }
    *earlier = {range.axis, saturated(first->start, second->start, first->step),
                std::min(first->end, saturated(first->start, second->end, first->step)),
                first->step * second->step};
  }
  return patch.replace(outer.output(), emit_ranges(patch, inner->input(0), *ranges));
}

/// What `section` holds of a Concat along the same axis, from the Concat's inputs; null unless that
/// is a section of one input or a run of whole ones.
const Value* emit_section_of_parts(Patch& patch, const Node& concat, const Section& section) {
  Inputs run;
  Dim begin = 0;
  for (const Value* part : concat.inputs()) {
    if (part->rank() != section.source->rank()) return nullptr;
    const Dim end = begin + part->dim(section.axis);
    if (provably_le(begin, section.begin) && provably_le(section.begin, section.end) &&
        provably_le(section.end, end)) {
      return emit_section(patch, {part, section.axis, section.begin - begin, section.end - begin,
                                  section.drops_axis});
    }
    if (!run.empty() || begin == section.begin) run.push_back(part);
    if (!run.empty() && end == section.end) {
      // While the Concat has other readers, a second one would be no gain.
      const bool is_gain = !section.drops_axis && section.source->only_reader();
      return is_gain ? emit_concat(patch, run, section.axis) : nullptr;
    }
    begin = end;
  }
  return nullptr;
}

Outcome cut_from_parts(const Node& node, Patch& patch) {
  const Node* concat = produced_by(node.input(0), "Concat");
  if (!concat || holds_sizes(node)) return no_match();
  Outcome outcome;
  for (const Value* result : node.outputs()) {
    if (!result || !result->is_used()) continue;
    const auto section = section_of(*result);
    if (!section) return no_match();
    if (section->axis != axis_of(*concat))
      return decline("other-axis", "it cuts another axis than {} joins", concat->label());
    const Value* direct = emit_section_of_parts(patch, *concat, *section);
    if (!direct) return decline("crosses-parts", "the cut may cross a seam of {}", concat->label());
    // One Split must not become several Slices.
    if (node.is("Split") && !std::ranges::count(concat->inputs(), direct)) return no_match();
    outcome = patch.replace(result, direct);
  }
  return outcome;
}

Outcome squeeze_single_position(const Node& gather, Patch& patch) {
  const auto section = holds_sizes(gather) ? std::nullopt : section_of(gather);
  if (!section || !section->drops_axis) return no_match();
  if (section->source->dim(section->axis) != 1)
    return decline("longer-axis", "the axis may have other positions");
  return patch.replace(gather.output(), emit_squeeze(patch, section->source, {section->axis}));
}

/// Gather(table, Slice(ids)) -> Slice(Gather(table, ids)), as for a table of position embeddings.
Outcome look_up_before_slicing(const Node& gather, Patch& patch) {
  const Value* table = gather.input(0);
  const Node* slice = private_producer(gather.input(1), "Slice", gather);
  if (!slice || !table->constant || !slice->input(0)->constant || holds_sizes(gather) ||
      normalized_axis(gather.int_attr("axis", 0), table->rank()) != 0) {
    return no_match();
  }
  const auto axes = ints_operand(*slice, "axes", 3);
  if (!axes || std::ranges::any_of(*axes, [](int64_t axis) { return axis < 0; })) return no_match();

  const Tensor& ids = slice->input(0)->constant;
  const int64_t rows = table->constant.dim(0);
  if (ids.size() > rows || !table->only_reader()) {
    return decline("table-grows", "looking up every id would add to the weights");
  }
  const auto is_in_range = [&](int64_t id) { return normalized_axis(id, rows).has_value(); };
  if (!std::ranges::all_of(ids.to_ints(), is_in_range)) {
    return decline("out-of-range", "{} holds ids that are not in the table", slice->input(0)->name);
  }
  Inputs inputs = inputs_of(*slice);
  inputs[0] = patch.copy_of(gather, {table, slice->input(0)}).output();
  return patch.replace(gather.output(), patch.copy_of(*slice, inputs).output());
}

Outcome slice_instead_of_split(const Node& split, Patch& patch) {
  const auto is_used = [](const Value* part) { return part && part->is_used(); };
  const auto parts_read = std::ranges::count_if(split.outputs(), is_used);
  if (parts_read != 1) return decline("several-parts", "{} parts are read", parts_read);
  const Value* part = *std::ranges::find_if(split.outputs(), is_used);
  const auto section = section_of(*part);
  const Value* slice = section ? emit_section(patch, *section) : nullptr;
  return slice ? patch.replace(part, slice) : no_match();
}

/// The result has no shape where an empty part, which ONNX Runtime ignores, has other sizes.
int64_t rank_of(const Node& concat) {
  const int64_t first = concat.input(0) ? concat.input(0)->rank() : -1;
  const auto is_alike = [&](const Value* part) { return part && part->rank() == first; };
  return std::ranges::all_of(concat.inputs(), is_alike) ? first : concat.output()->rank();
}

/// Takes in nested Concats along the same axis, and drops empty inputs.
Outcome flatten_concat(const Node& concat, Patch& patch) {
  const int64_t rank = rank_of(concat);
  const auto axis = normalized_axis(concat.int_attr("axis", 0), rank);
  if (!axis || holds_sizes(concat)) return no_match();
  // The outermost takes in all the others at once, which keeps a long chain linear.
  const Node* reader = private_reader(*concat.output(), "Concat");
  if (reader && axis_of(*reader) == axis) return no_match();

  Inputs parts;
  Inputs pending(concat.inputs().rbegin(), concat.inputs().rend());
  while (!pending.empty()) {
    const Value* part = pending.back();
    pending.pop_back();
    const Node* inner = produced_by(part, "Concat");
    if (inner && private_reader(*part, "Concat") && axis_of(*inner) == axis) {
      pending.insert(pending.end(), inner->inputs().rbegin(), inner->inputs().rend());
    } else if (part->rank() != rank || part->dim(*axis) != 0) {
      parts.push_back(part);
    }
  }
  if (parts.empty()) return no_match();
  if (parts == inputs_of(concat)) {
    const auto is_concat = [](const Value* part) { return produced_by(part, "Concat") != nullptr; };
    if (std::ranges::none_of(parts, is_concat)) return no_match();
    return decline("kept-apart", "the inner Concat joins another axis, or has other readers");
  }
  return patch.replace(concat.output(), emit_concat(patch, parts, *axis));
}

/// Consecutive inputs of a Concat that lie side by side in one tensor.
struct Run {
  Section section;
  size_t length;
};

std::optional<Run> adjacent_run(std::span<Value* const> parts, int64_t axis) {
  std::optional<Run> run;
  for (const Value* part : parts) {
    const auto section = section_of(*part);
    if (!section || section->axis != axis || section->drops_axis ||
        !provably_le(section->begin, section->end)) {
      break;
    }
    if (!run) {
      run = Run{*section, 1};
      continue;
    }
    if (section->source != run->section.source || section->begin != run->section.end) break;
    run->section.end = section->end;
    ++run->length;
  }
  return run;
}

Outcome rejoin_sections(const Node& concat, Patch& patch) {
  const auto axis = axis_of(concat);
  if (!axis || holds_sizes(concat)) return no_match();
  Inputs parts;
  for (auto rest = concat.inputs(); !rest.empty();) {
    const auto run = adjacent_run(rest, *axis);
    const auto members = rest.first(run ? run->length : 1);
    rest = rest.subspan(members.size());

    const Value* joined = members.size() > 1 ? emit_section(patch, run->section) : nullptr;
    const auto goes_away = [&](const Value* part) {
      return private_producer(part, "Slice|Gather", concat) != nullptr;
    };
    if (joined && (joined == run->section.source || members.size() == concat.inputs().size() ||
                   std::ranges::any_of(members, goes_away))) {
      parts.push_back(joined);
    } else {
      parts.insert(parts.end(), members.begin(), members.end());
    }
  }
  if (parts.size() == concat.inputs().size()) {
    const auto is_cut = [](const Value* part) { return produced_by(part, Trait::Cuts) != nullptr; };
    if (std::ranges::count_if(parts, is_cut) < 2) return no_match();
    return decline("not-adjacent", "the parts do not provably lie side by side in one tensor");
  }
  return patch.replace(concat.output(), emit_concat(patch, parts, *axis));
}

}  // namespace

Rules slice_rules() {
  return {
      {"merge-slices", "Merges a Slice of a Slice into one", op("Slice"), merge_slices, kExact},
      {"slice-of-concat", "Takes a Slice, Gather or Split of a Concat from the Concat's inputs",
       op("Slice|Gather|Split"), cut_from_parts, kExact},
      {"gather-as-squeeze", "Turns a Gather from an axis of size 1 into a Squeeze", op("Gather"),
       squeeze_single_position, kExact},
      {"gather-of-slice",
       "Looks up constant ids ahead of time when only a Slice of them is dynamic", op("Gather"),
       look_up_before_slicing, kExact},
      {"split-as-slice", "Turns a Split of which one part is read into a Slice", op("Split"),
       slice_instead_of_split, kExact},
      {"merge-concats", "Merges nested Concats along one axis, and drops their empty inputs",
       op("Concat"), flatten_concat, kExact},
      {"concat-of-slices",
       "Rejoins neighbouring Slices, or parts of a Split, that a Concat puts side by side again",
       op("Concat"), rejoin_sections, kExact},
  };
}

}  // namespace onnx_opt
