#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/operands.hpp"
#include "schema/opset/spelling.hpp"

namespace onnx_opt {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

enum Operand : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidKeys };

/// Input `index` as [batch, heads, length, features].
Value* by_heads(Spelling& s, Operand index) {
  Value* x = s.input(index);
  if (s.rank() == 4) return x;
  const int64_t heads = s.node().int_attr(index == kQuery ? "q_num_heads" : "kv_num_heads", 1);
  Value* features = s.add("Div", {s.unsqueeze(s.size(x, 2), {0}), s.integer(heads)});
  return s.transpose(s.add("Reshape", {x, s.concat({s.ints({0, 0, heads}), features})}),
                     {0, 2, 1, 3});
}

Value* after_past(Spelling& s, Operand index, Operand past) {
  Value* x = by_heads(s, index);
  return s.input(past) ? s.concat({s.input(past), x}, 2) : x;
}

bool has_grouped_heads(const Spelling& s) {
  if (s.rank() == 3)
    return s.node().int_attr("q_num_heads", 1) != s.node().int_attr("kv_num_heads", 1);
  return s.rank(kKey) != 4 || s.input(kQuery)->dim(1) != s.input(kKey)->dim(1);
}

/// Keys or values with one head for each of the queries'.
Value* repeat_heads(Spelling& s, Value* x, Value* query) {
  if (!has_grouped_heads(s)) return x;
  Value* heads = s.unsqueeze(s.size(query, 1), {0});
  Value* repeats = s.add("Div", {heads, s.size(x, 1)});
  Value* repeated = s.add("Expand", {s.unsqueeze(x, {2}), s.concat({repeats, s.ints({1, 1})})});
  Value* matrix = s.add("Shape", {x}, {{"start", int64_t{2}}});
  return s.add("Reshape", {repeated, s.concat({s.ints({0}), heads, matrix})});
}

Value* raw_scores(Spelling& s, Value* query, Value* keys) {
  const DType type = s.input(kQuery)->dtype;
  const auto* given = s.node().attribute<float>("scale");
  Value* scale =
      given ? s.number(DType::Float, *given)
            : s.add("Reciprocal", {s.add("Sqrt", {s.cast(s.size(query, 3), DType::Float)})});
  // Scaling first keeps float16 products in range.
  Value* scaled = s.add("Mul", {query, s.cast(scale, type)});
  return s.add("MatMul", {scaled, s.transpose(keys, {0, 1, 3, 2})});
}

Value* capped(Spelling& s, Value* scores) {
  const float limit = s.node().float_attr("softcap", 0);
  if (limit <= 0) return scores;
  Value* cap = s.number(s.input(kQuery)->dtype, limit);
  return s.add("Mul", {s.add("Tanh", {s.add("Div", {scores, cap})}), cap});
}

Value* hide_unless(Spelling& s, Value* visible) {
  const DType type = s.input(kQuery)->dtype;
  return s.add("Where", {visible, s.number(type, 0), s.number(type, kHidden)});
}

/// Whether the mask provably has a column for each key.
bool mask_covers_keys(const Spelling& s) {
  const Value* past = s.input(kPastKey);
  if (s.input(kMask)->rank() < 1 || !s.input(kKey)->shape || (past && !past->shape)) return false;
  return s.input(kMask)->dim(-1) == s.input(kKey)->dim(-2) + (past ? past->dim(2) : Dim(0));
}

/// From opset 24 on, the keys past the end of the mask are hidden.
bool may_pad_mask(const Spelling& s) {
  return s.input(kMask) && s.node().opset() >= 24 && !mask_covers_keys(s);
}

Value* given_bias(Spelling& s, Value* key_count) {
  const DType type = s.input(kQuery)->dtype;
  Value* mask = s.input(kMask);
  Value* bias = mask->dtype == DType::Bool ? hide_unless(s, mask) : s.cast(mask, type);
  if (!may_pad_mask(s)) return bias;
  Value* missing = s.add("Sub", {key_count, s.size(mask, s.rank(kMask) - 1)});
  Value* pads = s.concat({s.ints(Ints(2 * s.rank(kMask) - 1, 0)), s.unsqueeze(missing, {0})});
  return s.add("Pad", {bias, pads, s.number(type, kHidden)});
}

/// The sum of all that is added to the scores; null if nothing is.
Value* whole_bias(Spelling& s, Value* query, Value* keys) {
  Value* key_count = s.size(keys, 2);
  Value* columns = s.positions(key_count);
  Value* valid = s.input(kValidKeys) ? s.unsqueeze(s.input(kValidKeys), {1, 2, 3}) : nullptr;
  Value* bias = s.input(kMask) ? given_bias(s, key_count) : nullptr;
  const auto include = [&](Value* term) { bias = bias ? s.add("Add", {bias, term}) : term; };
  if (valid) include(hide_unless(s, s.add("Less", {columns, valid})));
  if (s.node().int_attr("is_causal", 0) != 0) {
    Value* rows = s.unsqueeze(s.positions(s.size(query, 2)), {1});
    if (s.input(kPastKey)) {
      rows = s.add("Add", {rows, s.size(s.input(kPastKey), 2)});
    } else if (valid) {
      rows = s.add("Add", {rows, s.add("Sub", {valid, s.size(query, 2)})});
    }
    include(hide_unless(s, s.add("LessOrEqual", {columns, rows})));
  }
  return bias;
}

/// A row whose keys are all hidden has no weights, where Softmax would give NaN.
Value* zero_hidden_rows(Spelling& s, Value* x, Value* bias) {
  if (!s.input(kMask) && !s.input(kValidKeys)) return x;
  Value* highest = s.add("ReduceMax", {s.cast(bias, DType::Float), s.ints({-1})});
  Value* hidden = s.add("Equal", {highest, s.number(DType::Float, kHidden)});
  return s.add("Where", {hidden, s.number(x->dtype, 0), x});
}

}  // namespace

Spelling::Values spell_attention(Spelling& s) {
  if (s.target() >= 23 && !s.input(kValidKeys) && !may_pad_mask(s)) return {};
  const DType type = s.input(kQuery)->dtype;
  Value* query = by_heads(s, kQuery);
  Value* keys = after_past(s, kKey, kPastKey);
  Value* values = after_past(s, kValue, kPastValue);

  Value* raw = raw_scores(s, query, repeat_heads(s, keys, query));
  Value* scores = capped(s, raw);
  Value* bias = whole_bias(s, query, keys);
  Value* masked = bias ? s.add("Add", {scores, bias}) : scores;
  const auto precision =
      static_cast<DType>(s.node().int_attr("softmax_precision", static_cast<int64_t>(type)));
  Value* weights = s.cast(s.add("Softmax", {s.cast(masked, precision)}), type);

  Value* context =
      s.add("MatMul", {s.cast(weights, s.input(kValue)->dtype), repeat_heads(s, values, query)});
  context = s.cast(zero_hidden_rows(s, context, bias), type);
  if (s.rank() == 3) {
    Value* width = s.add("Mul", {s.unsqueeze(s.size(query, 1), {0}), s.size(values, 3)});
    context =
        s.add("Reshape", {s.transpose(context, {0, 2, 1, 3}), s.concat({s.ints({0, 0}), width})});
  }
  const Spelling::Values stages{raw, scores, masked, zero_hidden_rows(s, weights, bias)};
  const int64_t stage = std::clamp<int64_t>(s.node().int_attr("qk_matmul_output_mode", 0), 0, 3);
  return {context, keys, values, stages[stage]};
}

Spelling::Values spell_rotary(Spelling& s) {
  const Node& node = s.node();
  Value* x = s.input(0);
  if (s.rank() == 3) x = s.add("Reshape", {x, s.ints({0, 0, node.int_attr("num_heads", 1), -1})});
  const auto angles = [&](size_t index) {
    Value* rows = s.input(3) ? s.add("Gather", {s.input(index), s.input(3)}) : s.input(index);
    return s.unsqueeze(rows, {s.rank() == 3 ? 2 : 1});
  };
  const auto features = [&](Value* first, Value* end, int64_t step) {
    return s.add("Slice", {x, first, end, s.ints({3}), s.ints({step})});
  };
  const int64_t rotated = node.int_attr("rotary_embedding_dim", 0);
  Value* all = s.unsqueeze(s.size(x, 3), {0});
  Value* end = rotated > 0 ? s.ints({rotated}) : all;
  Value* half = s.add("Div", {end, s.integer(2)});
  const bool is_interleaved = node.int_attr("interleaved", 0) != 0;
  Value* a = is_interleaved ? features(s.ints({0}), end, 2) : features(s.ints({0}), half, 1);
  Value* b = is_interleaved ? features(s.ints({1}), end, 2) : features(half, end, 1);
  Value* cos = angles(1);
  Value* sin = angles(2);
  Value* real = s.add("Sub", {s.add("Mul", {a, cos}), s.add("Mul", {b, sin})});
  Value* imaginary = s.add("Add", {s.add("Mul", {a, sin}), s.add("Mul", {b, cos})});

  Spelling::Values parts{real, imaginary};
  if (is_interleaved) {
    Value* pairs = s.concat({s.unsqueeze(real, {4}), s.unsqueeze(imaginary, {4})}, 4);
    parts = {s.add("Reshape", {pairs, s.concat({s.ints({0, 0, 0}), end})})};
  }
  if (rotated > 0) parts.push_back(features(end, all, 1));
  return {s.add("Reshape", {s.concat(parts, 3), s.add("Shape", {s.input(0)})})};
}

Spelling::Values spell_tensor_scatter(Spelling& s) {
  Value* cache = s.input(0);
  Value* update = s.input(1);
  const auto axis = normalized_axis(s.node().int_attr("axis", -2), s.rank());
  if (!axis) s.refuse("its axis is out of range");
  const auto along = [&](Value* list, int64_t kept) {
    Ints others(s.rank());
    std::iota(others.begin(), others.end(), 0);
    std::erase(others, kept);
    return s.unsqueeze(list, others);
  };
  Value* places = along(s.positions(s.size(update, *axis)), *axis);
  if (s.input(2)) places = s.add("Add", {places, along(s.input(2), 0)});
  if (s.node().string_attr("mode", "linear") == "circular")
    places = s.add("Mod", {places, s.size(cache, *axis)});
  places = s.add("Expand", {places, s.add("Shape", {update})});
  return {s.add("ScatterElements", {cache, places, update}, {{"axis", *axis}})};
}

}  // namespace onnx_opt
