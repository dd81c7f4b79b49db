#pragma once

#include <cstdint>
#include <optional>

#include "ir/model.hpp"

namespace onnx_opt {

/// A copy of `actual` whose random operators draw what those of `expected` do, if it needs one.
/// Draws follow the names of results, so some of the copy's have other names.
std::optional<Model> with_same_draws(const Model& expected, const Model& actual);

/// A copy of `model`, if it has random operators, in which each has a `seed` attribute that follows
/// from its result's name. That is how a runtime is made to draw as the executor does.
std::optional<Model> with_seeds(const Model& model, uint64_t seed);

}  // namespace onnx_opt
