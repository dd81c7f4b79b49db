#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace onnx_opt {

/// An integer tensor whose element at (i0, i1, ...) is `offset + steps[0] * i0 + steps[1] * i1...`,
/// as Range and arithmetic on it make them. An axis of size 1 has the step 0.
struct Positions {
  Dim offset;
  Dims steps;
  Dims dims;
};

std::optional<Positions> positions_of(const Value& value);
/// Entry `index` along the last axis of `tuples`, as GatherND and ScatterND read their indices.
std::optional<Positions> coordinate_of(const Value& tuples, int64_t index);
/// The first operand of a binary node minus the second, in the shape of its result.
std::optional<Positions> operand_difference(const Node& node);

/// The elements of a small integer tensor, constant or symbolic. `value` may be null.
std::optional<Dims> symbolic_ints(const Value* value);
/// Where the result of a Slice begins on each axis of its input, if all its steps are 1.
std::optional<Dims> slice_origin(const Node& slice);

}  // namespace onnx_opt
