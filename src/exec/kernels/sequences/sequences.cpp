// Operators on sequences and optionals.

#include "exec/kernels/support.hpp"
#include "exec/program.hpp"
#include "ops/sequence.hpp"

namespace onnx_opt::kernels {
namespace {

using Sequence = std::vector<Tensor>;

const Sequence& sequence_input(const KernelCall& call) {
  const auto& sequence = call.datum(0).sequence;
  if (!sequence) fail("input 0 must be a sequence");
  return *sequence;
}

void set_sequence(KernelCall& call, Sequence sequence) {
  call.set_datum(0, {.sequence = std::make_shared<Sequence>(std::move(sequence))});
}

void sequence_construct(KernelCall& call) {
  Sequence sequence;
  for (size_t index = 0; index < call.input_count(); ++index) sequence.push_back(call.input(index));
  set_sequence(call, std::move(sequence));
}

void sequence_length(KernelCall& call) {
  call.output(0, DType::Int64, {}).mutable_values<int64_t>()[0] = std::ssize(sequence_input(call));
}

void sequence_at(KernelCall& call) {
  const Sequence& sequence = sequence_input(call);
  call.set_output(0, sequence[checked_index(int_input(call, 1), std::ssize(sequence))]);
}

void sequence_insert(KernelCall& call) {
  Sequence sequence = sequence_input(call);
  const auto size = std::ssize(sequence);
  int64_t position = call.has_input(2) ? int_input(call, 2) : size;
  if (position != size) position = checked_index(position, size);
  sequence.insert(sequence.begin() + position, call.input(1));
  set_sequence(call, std::move(sequence));
}

void sequence_erase(KernelCall& call) {
  Sequence sequence = sequence_input(call);
  const int64_t position = call.has_input(1) ? int_input(call, 1) : -1;
  sequence.erase(sequence.begin() + checked_index(position, std::ssize(sequence)));
  set_sequence(call, std::move(sequence));
}

/// Parts of `part` elements and a shorter last one.
Ints even_sizes(const KernelCall& call, int64_t length, int64_t part) {
  require(part > 0, "the size of a part must be positive, not {}", part);
  // An empty tensor can have an axis of any size, so its parts are charged for their bookkeeping.
  call.runtime().buffers.check_size(DType::UInt8, {length / part, 2 * sizeof(Tensor)});
  Ints sizes(length / part, part);
  if (length % part != 0) sizes.push_back(length % part);
  return sizes;
}

void split_to_sequence(KernelCall& call) {
  const Tensor& x = call.input(0);
  const int64_t axis = checked_axis(call.node().int_attr("axis", 0), x.rank());
  const Tensor& given = call.optional_input(1);
  const Ints sizes = given && given.rank() > 0
                         ? ints_input(call, 1)
                         : even_sizes(call, x.dim(axis), given ? int_input(call, 1) : 1);
  Sequence parts = split(call, x, axis, sizes);
  if (ops::drops_split_axis(call.node(), given && given.rank() == 0 && given.int_at(0) == 1)) {
    for (Tensor& part : parts) part = part.reshaped(without_axis(part.dims(), axis));
  }
  set_sequence(call, std::move(parts));
}

void concat_from_sequence(KernelCall& call) {
  const Sequence& parts = sequence_input(call);
  const int64_t axis = required_int(call, "axis");
  call.set_output(
      0, flag(call, "new_axis") ? stacked(call, parts, axis) : concatenated(call, parts, axis));
}

void optional_has_element(KernelCall& call) {
  call.set_output(0, Tensor::scalar(DType::Bool, call.has_input(0) ? 1 : 0));
}

void optional_get_element(KernelCall& call) {
  require(call.has_input(0), "the optional is empty");
  call.set_datum(0, call.datum(0));
}

}  // namespace

void add_sequence_kernels(KernelTable& table) {
  table.add({.op = "SequenceEmpty", .since = 11}, sequence_construct);
  table.add({.op = "SequenceConstruct", .since = 11}, sequence_construct);
  table.add({.op = "SequenceLength", .since = 11}, sequence_length);
  table.add({.op = "SequenceAt", .since = 11}, sequence_at);
  table.add({.op = "SequenceInsert", .since = 11}, sequence_insert);
  table.add({.op = "SequenceErase", .since = 11}, sequence_erase);
  table.add({.op = "SplitToSequence", .since = 11}, split_to_sequence);
  table.add({.op = "ConcatFromSequence", .since = 11}, concat_from_sequence);
  table.add({.op = "Optional", .since = 15},
            [](KernelCall& call) { call.set_datum(0, call.datum(0)); });
  table.add({.op = "OptionalHasElement", .since = 15}, optional_has_element);
  table.add({.op = "OptionalGetElement", .since = 15}, optional_get_element);
}

}  // namespace onnx_opt::kernels
