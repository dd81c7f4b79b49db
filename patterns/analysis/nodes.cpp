#include "patterns/analysis/nodes.hpp"

#include <algorithm>

#include "ops/reduction.hpp"

namespace onnx_opt {
namespace {

const Node* private_reader(const Value& value) {
  const Node* reader = value.only_reader();
  return reader && &reader->graph() == &value.graph() ? reader : nullptr;
}

}  // namespace

bool is_plain_float(DType type) { return is_float(type) && bit_width(type) >= 16; }

bool same_shape(const Value& a, const Value& b) { return a.shape && a.shape == b.shape; }

bool broadcasts_to(const Value& operand, const Value& x) {
  if (!operand.shape || operand.rank() > std::max<int64_t>(x.rank(), 0)) return false;
  for (int64_t axis = -operand.rank(); axis < 0; ++axis) {
    if (operand.dim(axis) != 1 && operand.dim(axis) != x.dim(axis)) return false;
  }
  return true;
}

bool normalizes_rows(const Node& softmax) {
  const int64_t rank = softmax.input(0)->rank();
  return ops::normalized_axes_of(softmax) == ops::AxisSpan{rank - 1, rank};
}

bool normalizes_columns(const Node& softmax) {
  const int64_t rank = softmax.input(0)->rank();
  return ops::normalized_axes_of(softmax) == ops::AxisSpan{rank - 2, rank - 1};
}

bool has_one_element(const Value& value) {
  return value.shape && std::ranges::all_of(*value.shape, [](const Dim& dim) { return dim == 1; });
}

const Node* private_producer(const Value* value, std::string_view full_ops, const Node& reader) {
  const Node* producer = produced_by(value, full_ops);
  return producer && private_reader(*value) == &reader ? producer : nullptr;
}

const Node* private_reader(const Value& value, std::string_view full_ops) {
  const Node* reader = private_reader(value);
  return reader && reader->is(full_ops) ? reader : nullptr;
}

const Node* private_producer(const Value* value, Trait traits, const Node& reader) {
  const Node* producer = produced_by(value, traits);
  return producer && private_reader(*value) == &reader ? producer : nullptr;
}

const Node* private_reader(const Value& value, Trait traits) {
  const Node* reader = private_reader(value);
  return reader && has_trait(*reader, traits) ? reader : nullptr;
}

const Node& first_reader_of(const Value& constant) {
  return *enclosing_node(*constant.uses().front().node, constant.graph());
}

const Value* other_operand(const Node& node, const Value* operand) {
  return node.input(node.input(0) == operand ? 1 : 0);
}

LayoutPath private_layout_before(const Value* value, const Node& reader) {
  constexpr size_t kMaxSteps = 4;
  LayoutPath path{value, &reader, {}};
  while (path.steps.size() < kMaxSteps) {
    const Node* step = private_producer(path.source, Trait::Rearranges, *path.first_reader);
    if (!step) break;
    path.steps.insert(path.steps.begin(), step);
    path.source = step->input(0);
    path.first_reader = step;
  }
  return path;
}

}  // namespace onnx_opt
