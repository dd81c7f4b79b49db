#pragma once

#include <unordered_set>

#include "ir/model.hpp"
#include "precision/ranges.hpp"

namespace onnx_opt {

/// Tells a mask's fill, for which any huge number will do, from data such as a timestamp, by where
/// the number would end up.
class FillUses {
 public:
  FillUses(const Model& model, const Ranges& ranges);

  /// Whether the size of a huge number in `value` would reach an output or a layer.
  bool needs_size(const Value& value) const { return data_.contains(&value); }
  /// The same, by way of one reader.
  bool needs_size(const Use& use) const;

 private:
  bool is_final(const Use& use) const;

  std::unordered_set<const Value*> with_fill_;
  std::unordered_set<const Value*> data_;
};

}  // namespace onnx_opt
