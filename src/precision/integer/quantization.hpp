#pragma once

#include <map>
#include <tuple>

#include "precision/integer/codes.hpp"
#include "precision/integer/layers.hpp"
#include "precision/integer/smoothing.hpp"
#include "precision/ranges.hpp"
#include "precision/scheme.hpp"

namespace onnx_opt {

/// int8 and int4. Each time that a layer is restored, it moves one Form up.
class IntegerScheme final : public Scheme {
 public:
  /// `model`, `target` and `store` must outlive this. Products are smoothed by the `ranges`, and in
  /// an int8 model that is_convolutional(), convolutions are calibrated on them.
  IntegerScheme(const Model& model, std::vector<Layer> layers, Precision type, const Ranges& ranges,
                const Target& target, const StoreConstant& store);

  Lowering lower(const Nodes& restored) override;

 private:
  enum class Form {
    /// 4-bit weights.
    Blocks,
    /// 8-bit weights and activations.
    Integers,
    /// 8-bit weights, which the runtime turns into float32 when it loads them.
    Stored,
    Float,
  };
  class Pass;

  Form lowest_form(const Layer& layer) const;
  /// For each filter of an integer Conv, the scale from which its bias fits.
  std::vector<double> least_scales(const Value& weight) const;
  const ChannelCodes& channel_codes(const Value& weight, int64_t axis, bool multiplied);
  const BlockCodes& block_codes(const Value& weight, int64_t axis);

  const Model& model_;
  std::vector<Layer> layers_;
  Precision type_;
  Ranges calibrated_;
  Smoothing smoothing_;
  const Target& target_;
  const StoreConstant& store_;
  std::map<std::tuple<const Value*, int64_t, bool>, ChannelCodes> channel_codes_;
  std::map<std::pair<const Value*, int64_t>, BlockCodes> block_codes_;
};

}  // namespace onnx_opt
