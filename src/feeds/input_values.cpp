#include "feeds/input_values.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <random>

namespace onnx_opt {
namespace {

using Kind = InputRole::Kind;

constexpr double kLargestCount = 64;

/// The standard's distributions differ between libraries; its engines do not.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) {
    return high <= low ? low : low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  double uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }
  /// Nearly normal, but bounded: the sum of four uniform numbers.
  double bell() {
    const uint64_t bits = engine_();
    double sum = 0;
    for (int shift = 0; shift < 64; shift += 16)
      sum += static_cast<double>((bits >> shift) & 0xffff);
    return (sum / 65536 - 2) * 1.7320508;
  }

 private:
  std::mt19937_64 engine_;
};

double masking_value(DType type) {
  if (type == DType::Float16) return -65504;
  return type == DType::BFloat16 ? -0x1.fep127 : std::numeric_limits<float>::lowest();
}

class ValueMaker {
 public:
  ValueMaker(const InputRequest& request, const ValueStyle& style, uint64_t seed)
      : request_(request),
        style_(style),
        random_(seed * 1'000'003 + request.position * 101 + style.variant),
        count_(element_count(request.dims)),
        columns_(request.dims.empty() ? 1 : request.dims.back()),
        is_tame_(style.boldness >= Boldness::Tame) {}

  Tensor make() {
    if (request_.dtype == DType::String) return words();
    std::vector<double> values(count_);
    for (int64_t index = 0; index < count_; ++index) values[index] = element(index);
    return Tensor::from_doubles(request_.dtype, request_.dims, values);
  }

 private:
  double element(int64_t index) {
    const int64_t limit = request_.limit.value_or(2);
    switch (request_.role->kind) {
      case Kind::AdditiveMask:
        if (!is_kept(index)) return masking_value(request_.dtype);
        return style_.variant % 2 == 1 ? random_.bell() : 0;
      case Kind::KeepMask:
        if (style_.has_odd_mask && index == columns_ / 2) return is_float(request_.dtype) ? 0.5 : 2;
        return is_kept(index) ? 1 : 0;
      case Kind::Count:
        if (const auto special = special_value(index); special && style_.variant >= 4) {
          return std::min(*special, kLargestCount);
        }
        return is_tame_ ? tame_integer() : std::array{2, 3, 0, 1}[style_.variant % 4];
      case Kind::ShapeTarget:
        return index + 1 == count_ ? -1 : 1;
      case Kind::Length:
        // Models that pack their rows want the longest first.
        return is_tame_ || !style_.has_padding
                   ? limit
                   : std::max<int64_t>(limit - index - (count_ == 1 ? 1 : 0), 1);
      case Kind::Position:
        if (index % columns_ == 0) first_position_ = first_position();
        return first_position_ + index % columns_;
      case Kind::Index:
        return table_index(index, limit);
      case Kind::Exact:
        return limit;
      case Kind::Data:
        break;
    }
    if (request_.dtype == DType::Bool) return truth();
    return is_float(request_.dtype) ? plain_float() : plain_integer(index);
  }

  /// In one trial that every model gets, positions run across the bound that the graph has for
  /// them.
  int64_t first_position() {
    if (is_tame_) return 0;
    const auto bound = static_cast<int64_t>(request_.role->bound);
    return style_.variant == 1 && bound > 0 ? bound - 1 : random_.between(0, 24);
  }

  double tame_integer() const { return style_.boldness == Boldness::Zeros ? 0 : 1; }

  double plain_float() {
    // A lone number or a short list is likely to hold scales, rates or thresholds.
    const bool is_setting = count_ == 1 || (request_.dims.size() == 1 && count_ <= 4);
    if (is_tame_ || (is_setting && style_.variant < 2)) return random_.uniform(0.25, 0.95);
    if (const auto special = special_value(0); special && count_ == 1) return *special;
    return style_.mean + random_.bell() * style_.spread;
  }

  double plain_integer(int64_t index) {
    if (is_tame_) return tame_integer();
    if (const auto special = special_value(index)) return *special;
    const bool has_sign = is_signed(request_.dtype);
    if (bit_width(request_.dtype) == 8) return random_.between(1, 255) - (has_sign ? 128 : 0);
    const int64_t magnitude = random_.between(1, bit_width(request_.dtype) < 8 ? 1 : 9);
    const bool is_negative = has_sign && style_.variant % 2 == 1 && index % 2 == 1;
    return is_negative ? -magnitude : magnitude;
  }

  /// Flags are all true, then all false, then mixed.
  double truth() {
    if (count_ != 1) return random_.between(0, 1);
    if (style_.variant > 3) return random_.between(0, 1);
    const size_t turn = style_.variant + (style_.variant < 2 ? 0 : request_.position);
    return turn % 2 == 0 ? 1 : 0;
  }

  double table_index(int64_t index, int64_t limit) {
    if (is_tame_) return std::min<double>(tame_integer(), std::max<int64_t>(limit - 1, 0));
    const auto special = special_value(index);
    if (special && *special >= 0 && *special < limit) return *special;
    if (index == 1) return std::max<int64_t>(limit - 1, 0);
    return random_.between(0, limit - 1);
  }

  /// Every other row ends in one of the numbers that the graph looks for.
  std::optional<double> special_value(int64_t index) const {
    const auto& specials = request_.role->special_values;
    const int64_t turn = index / columns_ + style_.variant;
    if (specials.empty()) return std::nullopt;
    // A lone number selects a mode, so each of them gets its turn.
    if (request_.dims.size() < 2 && count_ == 1) {
      const size_t choice = style_.variant % (specials.size() + 1);
      return choice < specials.size() ? std::optional(specials[choice]) : std::nullopt;
    }
    if (!style_.has_padding || turn % 2 == 1) return std::nullopt;
    if (index % columns_ != columns_ - 1 || (columns_ == 1 && request_.dims.size() > 1)) {
      return std::nullopt;
    }
    return specials[turn / 2 % specials.size()];
  }

  /// A mask with an axis of queries is causal in every other trial, and hides no query from itself.
  bool is_kept(int64_t index) const {
    const Ints& dims = request_.dims;
    const int64_t key = index % columns_;
    const int64_t queries = dims.size() > 2 ? dims[dims.size() - 2] : 1;
    if (queries > 1) {
      const int64_t own_key = index / columns_ % queries + std::max<int64_t>(columns_ - queries, 0);
      if (key == std::min(own_key, columns_ - 1)) return true;
      if (key > own_key && style_.variant % 2 == 0) return false;
    }
    return !is_padding(index / (count_ / dims[0]), key);
  }

  /// Rows take turns: padded on the right, on the left, and in the middle.
  bool is_padding(int64_t row, int64_t key) const {
    if (is_tame_ || !style_.has_padding || columns_ < 2) return false;
    const int64_t width = std::max<int64_t>(columns_ / 4, 1);
    const bool on_right = key >= columns_ - width;
    const bool on_left = key < width;
    if (style_.boldness == Boldness::RightPadded) return on_right && row % 2 == 0;
    if (request_.dims[0] == 1 && style_.variant == 0 && columns_ > 3) return on_left || on_right;
    return std::array{on_right, on_left, key == columns_ / 2}[(row + style_.variant) % 3];
  }

  Tensor words() {
    static constexpr std::array kWords = {"1", "2", "a", "The", "graph", ""};
    std::vector<std::string> values(count_);
    for (std::string& value : values) {
      value = kWords[random_.between(0, is_tame_ ? 1 : kWords.size() - 1)];
    }
    return Tensor::from_strings(request_.dims, std::move(values));
  }

  const InputRequest& request_;
  const ValueStyle& style_;
  Random random_;
  int64_t count_;
  int64_t columns_;
  bool is_tame_;
  int64_t first_position_ = 0;
};

}  // namespace

Tensor generate_values(const InputRequest& request, const ValueStyle& style, uint64_t seed) {
  return ValueMaker(request, style, seed).make();
}

Tensor perturbed(const Tensor& tensor, uint64_t seed) {
  Random random(seed);
  std::vector<double> values = tensor.to_doubles();
  for (double& value : values) {
    value = value == 0 ? random.uniform(0, 0.25) : value * random.uniform(0.75, 1.25);
  }
  return Tensor::from_doubles(tensor.dtype(), tensor.dims(), values);
}

}  // namespace onnx_opt
