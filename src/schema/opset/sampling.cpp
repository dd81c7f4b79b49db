
#include <numeric>

#include "ir/operands.hpp"
#include "schema/opset/spelling.hpp"

namespace onnx_opt {
namespace {

bool is_given(const Value* operand) {
  return operand && !(operand->shape && product(*operand->shape) == 0);
}

/// One of the places along an axis that a sample is taken from, and its share of the sample.
struct Tap {
  Value* place;
  Value* weight;
};

/// Finds the taps of a GridSample along one axis, from coordinates between -1 and 1.
class AxisSampler {
 public:
  AxisSampler(Spelling& s, Value* size)
      : s_(s),
        type_(size->dtype),
        padding_(s.node().string_attr("padding_mode", "zeros")),
        last_(s.add("Sub", {size, number(1)})) {
    const bool on_corners = s.node().int_attr("align_corners", 0) != 0;
    origin_ = number(on_corners ? 0 : -0.5);
    span_ = on_corners ? last_ : size;
  }

  std::vector<Tap> taps(Value* coordinate, const std::string& mode) {
    Value* share = s_.add("Div", {s_.add("Add", {coordinate, number(1)}), number(2)});
    Value* place = s_.add("Add", {s_.add("Mul", {share, span_}), origin_});
    if (mode == "nearest") return {tap(s_.add("Round", {folded(place)}), number(1))};
    if (mode.ends_with("cubic")) return cubic_taps(place);
    place = folded(place);
    Value* below = s_.add("Floor", {place});
    Value* fraction = s_.add("Sub", {place, below});
    return {tap(below, s_.add("Sub", {number(1), fraction})),
            tap(s_.add("Add", {below, number(1)}), fraction)};
  }

 private:
  Value* number(double value) { return s_.number(type_, value); }
  Value* clamped(Value* place) { return s_.add("Clip", {place, number(0), last_}); }

  /// Where the padding takes a place outside the image from.
  Value* folded(Value* place) {
    if (padding_ == "zeros") return place;
    if (padding_ == "border") return clamped(place);
    Value* span = s_.add("Max", {span_, number(1)});
    Value* distance = s_.add("Abs", {s_.add("Sub", {place, origin_})});
    Value* phase = s_.add("Mod", {distance, s_.add("Add", {span, span})}, {{"fmod", int64_t{1}}});
    Value* inside = s_.add("Sub", {span, s_.add("Abs", {s_.add("Sub", {phase, span})})});
    return clamped(s_.add("Add", {inside, origin_}));
  }

  Tap tap(Value* place, Value* weight) {
    Value* inside = clamped(place);
    return {s_.cast(inside, DType::Int64),
            s_.add("Mul", {weight, s_.cast(s_.add("Equal", {inside, place}), type_)})};
  }

  /// Keys's kernel with a = -0.75, as polynomials in the distance.
  std::vector<Tap> cubic_taps(Value* place) {
    const std::vector<double> near{1.25, -2.25, 0, 1}, far{-0.75, 3.75, -6, 3};
    Value* below = s_.add("Floor", {place});
    std::vector<Tap> result;
    for (const int offset : {-1, 0, 1, 2}) {
      Value* neighbour = s_.add("Add", {below, number(offset)});
      Value* distance = s_.add("Abs", {s_.add("Sub", {place, neighbour})});
      Value* weight = number(0);
      for (const double term : offset == 0 || offset == 1 ? near : far)
        weight = s_.add("Add", {s_.add("Mul", {weight, distance}), number(term)});
      result.push_back(tap(folded(neighbour), weight));
    }
    return result;
  }

  Spelling& s_;
  DType type_;
  std::string padding_;
  Value* last_;
  Value* origin_;
  Value* span_;
};

/// The taps of all spatial axes together, with places in the flattened image.
std::vector<Tap> image_taps(Spelling& s, Value* points, int64_t axes) {
  std::vector<Tap> taps;
  for (int64_t axis = 0; axis < axes; ++axis) {
    Value* size = s.size(s.input(0), 2 + axis);
    // A point lists its coordinates from the last axis to the first.
    Value* coordinate =
        s.add("Gather", {points, s.integer(axes - 1 - axis)}, {{"axis", int64_t{3}}});
    const std::vector<Tap> along = AxisSampler(s, s.cast(size, points->dtype))
                                       .taps(coordinate, s.node().string_attr("mode", "linear"));
    std::vector<Tap> combined;
    for (const Tap& outer : taps) {
      Value* start = s.add("Mul", {outer.place, size});
      for (const Tap& inner : along)
        combined.push_back(
            {s.add("Add", {start, inner.place}), s.add("Mul", {outer.weight, inner.weight})});
    }
    taps = axis == 0 ? along : combined;
  }
  return taps;
}

}  // namespace

Spelling::Values spell_resize_axes(Spelling& s) {
  Ints axes = s.node().ints_attr("axes");
  if (axes.empty()) return {};
  const int64_t rank = s.rank();
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  const auto over_all_axes = [&](size_t index, Value* untouched, const Ints& places) -> Value* {
    if (!is_given(s.input(index))) return nullptr;
    untouched = s.cast(untouched, s.input(index)->dtype);
    return s.add("ScatterElements", {untouched, s.ints(places), s.input(index)});
  };
  Ints both_ends = axes, whole(rank, 0);
  for (const int64_t axis : axes) both_ends.push_back(rank + axis);
  whole.resize(2 * rank, 1);
  return s.add_same({s.input(0), over_all_axes(1, s.ints(whole), both_ends),
                     over_all_axes(2, s.ints(Ints(rank, 1)), axes),
                     over_all_axes(3, s.add("Shape", {s.input(0)}), axes)},
                    s.attributes_without({"axes"}));
}

Spelling::Values spell_grid_sample(Spelling& s) {
  const int64_t axes = s.rank(s.input(0)->shape ? 0 : 1) - 2;
  if (s.target() >= 16 && axes == 2) return {};
  Value* x = s.input(0);
  Value* grid = s.input(1);
  const DType type = x->dtype == DType::Double ? DType::Double : DType::Float;
  Value* image = s.add("Reshape", {s.cast(x, type), s.ints({0, 0, -1})});
  Value* points =
      s.add("Reshape", {s.unsqueeze(s.cast(grid, type), {1}), s.ints({0, 1, -1, axes})});
  Value* leading = s.add("Shape", {x}, {{"end", int64_t{2}}});
  Value* each_channel = s.concat({leading, s.ints({1})});
  Value* sum = nullptr;
  for (const Tap& tap : image_taps(s, points, axes)) {
    Value* places = s.add("Expand", {tap.place, each_channel});
    Value* taken = s.add("GatherElements", {image, places}, {{"axis", int64_t{2}}});
    Value* term = s.add("Mul", {taken, tap.weight});
    sum = sum ? s.add("Add", {sum, term}) : term;
  }
  Value* extent = s.add("Shape", {grid}, {{"start", int64_t{1}}, {"end", axes + 1}});
  return {s.cast(s.add("Reshape", {sum, s.concat({leading, extent})}), x->dtype)};
}

Spelling::Values spell_affine_grid(Spelling& s) {
  Value* theta = s.input(0);
  const auto axes = s.rank() == 3 ? theta->dim(1).constant() : std::nullopt;
  if (!axes) s.refuse("the number of its spatial axes is unknown");
  const auto number = [&](double value) { return s.number(DType::Float, value); };
  const auto column = [&](int64_t index) {
    Value* weights = s.add("Gather", {theta, s.integer(index)}, {{"axis", int64_t{2}}});
    Ints spatial(*axes);
    std::iota(spatial.begin(), spatial.end(), 1);
    return s.unsqueeze(weights, spatial);
  };
  Value* grid = column(*axes);
  // Coordinates are listed from the last axis to the first.
  for (int64_t index = 0; index < *axes; ++index) {
    Value* count = s.add("Gather", {s.input(1), s.integer(*axes + 1 - index)});
    Value* last = s.add("Sub", {s.cast(count, DType::Float), number(1)});
    Value* span = s.node().int_attr("align_corners", 0) != 0 ? s.add("Max", {last, number(1)})
                                                             : s.cast(count, DType::Float);
    Value* doubled = s.add("Mul", {s.cast(s.positions(count), DType::Float), number(2)});
    Value* coordinates = s.cast(s.add("Div", {s.add("Sub", {doubled, last}), span}), theta->dtype);
    Ints later(index + 1);
    std::iota(later.begin(), later.end(), 1);
    grid = s.add("Add", {grid, s.add("Mul", {s.unsqueeze(coordinates, later), column(index)})});
  }
  return {grid};
}

/// A ConvTranspose whose weight puts each channel at its own place in the block.
Spelling::Values spell_col2im(Spelling& s) {
  const std::optional<Ints> block = known_ints(s.input(2));
  if (!block) s.refuse("its block shape would have to be a constant");
  const size_t axes = block->size();
  const Ints strides = s.node().ints_attr("strides", Ints(axes, 1));
  const Ints dilations = s.node().ints_attr("dilations", Ints(axes, 1));
  const Ints pads = s.node().ints_attr("pads", Ints(2 * axes, 0));
  Ints spare(axes), begins(2, 0), ends(axes);
  for (size_t axis = 0; axis < axes; ++axis) {
    ends[axis] = pads.at(axes + axis);
    begins.push_back(-pads[axis]);
    spare[axis] = pads[axis] + ends[axis] - dilations.at(axis) * ((*block)[axis] - 1) - 1;
  }
  Value* x = s.input(0);
  Value* image = s.input(1);
  const int64_t taps = element_count(*block);
  Value* travel = s.add("Add", {image, s.ints(spare)});
  Value* steps = s.add("Add", {s.add("Div", {travel, s.ints(strides)}), s.integer(1)});
  Value* blocks = s.add("Reshape", {x, s.concat({s.ints({-1, taps}), steps})});
  Value* order = s.positions(s.integer(taps));
  Value* identity = s.cast(s.add("Equal", {s.unsqueeze(order, {1}), order}), x->dtype);
  Value* weight = s.add("Reshape", {identity, s.concat({s.ints({taps, 1}), s.ints(*block)})});
  Value* padded =
      s.add("ConvTranspose", {blocks, weight}, {{"strides", strides}, {"dilations", dilations}});
  Value* unreached = s.add("Sub", {s.add("Mod", {travel, s.ints(strides)}), s.ints(ends)});
  Value* cut = s.add("Pad", {padded, s.concat({s.ints(begins), s.ints({0, 0}), unreached})});
  Value* batch = s.add("Shape", {x}, {{"end", int64_t{1}}});
  return {s.add("Reshape", {cut, s.concat({batch, s.ints({-1}), image})})};
}

}  // namespace onnx_opt
