// Casts that change nothing, and chains of Casts.

#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

/// The binary digits that a type holds exactly, without the sign.
int digits(DType type) {
  switch (type) {
    case DType::BFloat16:
      return 8;
    case DType::Float16:
      return 11;
    case DType::Float:
      return 24;
    case DType::Double:
      return 53;
    default:
      return bit_width(type) - (is_signed(type) ? 1 : 0);
  }
}

bool is_plain_integer(DType type) { return is_integer(type) && bit_width(type) >= 8; }

/// The types between which every runtime converts in the same way.
bool is_plain(DType type) {
  return type == DType::Bool || is_plain_integer(type) || is_plain_float(type);
}

bool holds_every_value(DType wide, DType narrow) {
  if (narrow == DType::Bool) return true;
  if (wide == DType::Bool) return false;
  if (is_float(narrow)) return is_float(wide) && bit_width(wide) > bit_width(narrow);
  const bool keeps_sign = is_float(wide) || is_signed(wide) || !is_signed(narrow);
  return keeps_sign && digits(wide) >= digits(narrow);
}

Outcome remove_cast(const Node& node, Patch& patch) {
  const DType from = node.input(0)->dtype;
  if (from == DType::Undefined || from != node.output()->dtype)
    return decline("converts", "it may change the type");
  return patch.replace(node.output(), node.input(0));
}

Outcome resolve_cast_like(const Node& node, Patch& patch) {
  const DType to = node.input(1)->dtype;
  if (to == DType::Undefined) {
    return decline("type-unknown", "the type of {} is not known", node.input(1)->name);
  }
  const Attributes attributes = with_attribute(node.attributes, {"to", static_cast<int64_t>(to)});
  return patch.replace(node.output(), patch.add("Cast", {node.input(0)}, attributes));
}

Outcome merge_casts(const Node& outer, Patch& patch) {
  const Node* inner = produced_by(outer.input(0), "Cast");
  if (!inner) return no_match();
  const Value* x = inner->input(0);
  const DType via = inner->output()->dtype;
  const DType to = outer.output()->dtype;
  if (!is_plain(x->dtype) || !is_plain(via) || !is_plain(to)) return no_match();

  const bool only_zero_matters = to == DType::Bool && is_integer(x->dtype) && is_float(via);
  if (!only_zero_matters && !holds_every_value(via, x->dtype)) {
    return decline("lossy", "{} does not hold every {}", dtype_name(via), dtype_name(x->dtype));
  }
  return patch.replace(outer.output(), to == x->dtype ? x : patch.copy_of(outer, {x}).output());
}

}  // namespace

Rules cast_rules() {
  return {
      {"no-op-cast", "Removes a Cast to the type that its input has", op("Cast|CastLike"),
       remove_cast, kExact},
      {"cast-like", "Turns a CastLike whose type is known into a Cast", op("CastLike"),
       resolve_cast_like, kExact},
      {"merge-casts", "Skips a Cast that loses nothing before another Cast", op("Cast"),
       merge_casts, kExact},
  };
}

}  // namespace onnx_opt
