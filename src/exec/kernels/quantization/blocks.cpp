// Weights that are quantized in blocks.

#include <algorithm>
#include <array>
#include <cmath>

#include "exec/kernels/vectors.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

/// MatMulNBits' weight: each column is quantized in blocks, with a scale and a zero point for each.
class BlockQuantized {
 public:
  explicit BlockQuantized(const KernelCall& call)
      : depth(call.node().int_attr("K", 0)),
        columns(call.node().int_attr("N", 0)),
        bits_(call.node().int_attr("bits", 4)),
        block_(call.node().int_attr("block_size", 0)) {
    if (bits_ != 2 && bits_ != 4 && bits_ != 8)
      fail<Unsupported>("bits={} is not supported", bits_);
    require(depth > 0 && columns > 0 && depth <= INT32_MAX, "K and N must be positive");
    require(block_ >= 16 && block_ <= INT32_MAX && (block_ & (block_ - 1)) == 0,
            "block_size must be a power of two, 16 or more");
    blocks_ = divide_up(depth, block_);
    require_dims(call.input(1), {columns, blocks_, block_ * bits_ / 8}, "B");
    if (call.has_input(4)) fail<Unsupported>("the input g_idx is not supported");
    codes_ = elements<uint8_t>(call.input(1));
    require(call.input(2).size() == columns * blocks_, "scales must hold one value for each block");
    scales_ = elements<float>(call.input(2));
    if (const Tensor& zeros = call.optional_input(3)) {
      const bool packed = zeros.dtype() == DType::UInt8;
      require(zeros.size() == columns * (packed ? divide_up(blocks_ * bits_, 8) : blocks_),
              "zero_points must hold one value for each block");
      if (packed) packed_zeros_ = elements<uint8_t>(zeros);
      if (!packed) float_zeros_ = elements<float>(zeros);
    }
  }

  void dequantize(int64_t column, float* values) const {
    const uint8_t* const codes = codes_ + column * blocks_ * block_ * bits_ / 8;
    for (int64_t block = 0; block < blocks_; ++block) {
      const float scale = scales_[column * blocks_ + block];
      const float zero = zero_point(column, block);
      for (int64_t k = block * block_; k < std::min(depth, (block + 1) * block_); ++k) {
        values[k] = (code(codes, k) - zero) * scale;
      }
    }
  }

  int64_t depth;
  int64_t columns;

 private:
  float code(const uint8_t* codes, uint64_t index) const {
    const uint64_t bit = index * bits_;
    return static_cast<float>((codes[bit / 8] >> (bit % 8)) & ((1 << bits_) - 1));
  }

  float zero_point(int64_t column, int64_t block) const {
    if (float_zeros_) return float_zeros_[column * blocks_ + block];
    if (packed_zeros_) return code(packed_zeros_ + column * divide_up(blocks_ * bits_, 8), block);
    return static_cast<float>(1 << (bits_ - 1));
  }

  int64_t bits_;
  int64_t block_;
  int64_t blocks_ = 0;
  const uint8_t* codes_ = nullptr;
  const float* scales_ = nullptr;
  const uint8_t* packed_zeros_ = nullptr;
  const float* float_zeros_ = nullptr;
};

/// MatMulBnb4's weight: 4-bit floats, column after column, with a scale for each block of them.
class SmallFloatBlocks {
 public:
  explicit SmallFloatBlocks(const KernelCall& call)
      : depth(required_int(call, "K")),
        columns(required_int(call, "N")),
        block_(required_int(call, "block_size")),
        levels_(required_int(call, "quant_type") == 0 ? kFp4 : kNf4),
        codes_(elements<uint8_t>(call.input(1))),
        scales_(elements<float>(call.input(2))) {
    if (!flag(call, "transB", true)) fail<Unsupported>("transB=0 is not supported");
    require(depth > 0 && columns > 0 && block_ > 0, "K, N and block_size must be positive");
    const int64_t last = checked_product(depth, columns) - 1;
    require(call.input(1).size() > last / 2 && call.input(2).size() > last / block_,
            "B or absmax is too small for K and N");
  }

  void dequantize(int64_t column, float* values) const {
    for (int64_t i = column * depth; i < (column + 1) * depth; ++i) {
      *values++ = levels_[(codes_[i / 2] >> (i % 2 == 0 ? 4 : 0)) & 15] * scales_[i / block_];
    }
  }

  int64_t depth;
  int64_t columns;

 private:
  using Levels = std::array<float, 16>;
  // clang-format off
  static constexpr Levels kFp4{
      0,  1 / 192.F,  2 / 3.F,  1,  1 / 3.F,  1 / 2.F,  1 / 6.F,  1 / 4.F,
      0, -1 / 192.F, -2 / 3.F, -1, -1 / 3.F, -1 / 2.F, -1 / 6.F, -1 / 4.F};
  static constexpr Levels kNf4{
      -1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
      0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1};
  // clang-format on

  int64_t block_;
  Levels levels_;
  const uint8_t* codes_;
  const float* scales_;
};

/// Each block of a row in 255 steps, up to its largest magnitude.
Tensor rounded_in_blocks(const KernelCall& call, const Tensor& x) {
  const int64_t block_size = call.node().int_attr("block_size", 0), depth = x.dim(-1);
  Tensor result = call.allocate(DType::Float, x.dims());
  const std::span<float> values = result.mutable_values<float>();
  std::copy_n(elements<float>(x), values.size(), values.begin());
  for (int64_t first = 0; first < x.size();) {
    const auto block = values.subspan(first, std::min(block_size, depth - first % depth));
    const float step =
        std::abs(std::ranges::max(block, {}, [](float v) { return std::abs(v); })) / 127;
    for (float& value : block) value = step > 0 ? std::nearbyint(value / step) * step : value;
    first += std::ssize(block);
  }
  return result;
}

/// Dequantizes a few columns at a time, so the weight never exists in float32 as a whole.
template <class Weight>
void multiply_by(KernelCall& call) {
  constexpr int64_t kStrip = 64;
  const Weight weight(call);
  const Tensor& x = call.input(0);
  require(x.rank() >= 1 && x.dim(-1) == weight.depth, "the last axis of A must have size K");
  const float* const bias = optional_vector<float>(call, 5, weight.columns, "bias");
  Ints dims = x.dims();
  dims.at(x.rank() - 1) = weight.columns;
  float* const y = make_output<float>(call, 0, dims);
  if (x.size() == 0) return;
  const auto& rounds = call.runtime().options.rounds_activations;
  const Tensor rows = rounds && rounds(call.node()) ? rounded_in_blocks(call, x) : x;
  const auto a = Matrix<float>::dense(elements<float>(rows), x.size() / weight.depth, weight.depth);
  for_each_index(
      call, divide_up(weight.columns, kStrip), kStrip * weight.depth, [&](int64_t strip) {
        const int64_t first = strip * kStrip;
        const int64_t count = std::min(kStrip, weight.columns - first);
        const Scratch<float> values(count * weight.depth);
        for (int64_t j = 0; j < count; ++j)
          weight.dequantize(first + j, values.data() + j * weight.depth);
        multiply<float>({.a = a,
                         .b = Matrix<float>::dense(values.data(), count, weight.depth).transposed(),
                         .c = y + first,
                         .c_row_stride = weight.columns,
                         .column_bias = bias ? bias + first : nullptr});
      });
}

/// A tensor of codes. In uint8, several may share a byte along the last axis.
struct Codes {
  Codes(const Tensor& stored, int64_t bits_in_uint8)
      : bytes(stored.bytes()),
        bits(stored.dtype() == DType::UInt8 ? bits_in_uint8 : bit_width(stored.dtype())),
        sign(is_signed(stored.dtype()) ? 1 << (bits - 1) : 0),
        dims(stored.dims()) {
    require(stored.rank() > 0, "the codes cannot be a scalar");
    dims.back() *= bit_width(stored.dtype()) / bits;
  }

  float operator[](int64_t index) const {
    const int64_t bit = index * bits;
    const int code = (std::to_integer<int>(bytes[bit / 8]) >> (bit % 8)) & ((1 << bits) - 1);
    return static_cast<float>((code ^ sign) - sign);
  }

  std::span<const std::byte> bytes;
  int64_t bits;
  int sign;
  Ints dims;
};

void gather_block_quantized(KernelCall& call) {
  const Node& node = call.node();
  const DType type = call.input(0).dtype();
  const int64_t bits = node.int_attr("bits", 4);
  const int64_t block = node.int_attr("block_size", 128);
  if (type != DType::UInt8 && type != DType::UInt4 && type != DType::Int4) {
    fail<Unsupported>("{} codes are not supported", dtype_name(type));
  }
  require(bits == 2 || bits == 4 || bits == 8, "bits cannot be {}", bits);
  require(block > 0 && block <= INT32_MAX, "block_size cannot be {}", block);
  const Codes codes(call.input(0), bits);
  const auto rank = std::ssize(codes.dims);
  const int64_t axis = checked_axis(node.int_attr("gather_axis", 0), rank);
  const int64_t blocked = checked_axis(node.int_attr("quantize_axis", 1), rank);
  const Ints scale_dims = with_size(codes.dims, blocked, divide_up(codes.dims[blocked], block));
  require_dims(call.input(2), scale_dims, "scales");
  std::optional<Codes> zeros;
  if (call.has_input(3)) {
    zeros.emplace(call.input(3, type), bits);
    require(zeros->dims.size() == scale_dims.size() &&
                std::ranges::equal(zeros->dims, scale_dims, std::greater_equal()),
            "zero_points must hold one value for each block");
  }
  const float usual_zero = type == DType::UInt8 ? 1 << (bits - 1) : 0;

  Ints rows = ints_input(call, 1);
  for (int64_t& row : rows) row = checked_index(row, codes.dims[axis]);
  const Ints taken = with_size(codes.dims, axis, std::ssize(rows));
  Tensor y = call.allocate(DType::Float, taken);
  const float* const scales = elements<float>(call.input(2));
  Ints index(rank);
  for (float& value : y.mutable_values<float>()) {
    int64_t code = 0;
    int64_t scale = 0;
    int64_t zero = 0;
    for (int64_t i = 0; i < rank; ++i) {
      const int64_t position = i == axis ? rows[index[i]] : index[i];
      const int64_t coarse = i == blocked ? position / block : position;
      code = code * codes.dims[i] + position;
      scale = scale * scale_dims[i] + coarse;
      if (zeros) zero = zero * zeros->dims[i] + coarse;
    }
    value = (codes[code] - (zeros ? (*zeros)[zero] : usual_zero)) * scales[scale];
    next_index(index, taken);
  }
  Ints dims = without_axis(taken, axis);
  dims.insert(dims.begin() + axis, call.input(1).dims().begin(), call.input(1).dims().end());
  call.set_output(0, y.reshaped(dims));
}

}  // namespace

void add_block_quantized_kernels(KernelTable& table) {
  table.add({.op = "com.microsoft.MatMulNBits", .types = kFloat32}, multiply_by<BlockQuantized>);
  table.add({.op = "com.microsoft.MatMulBnb4", .types = kFloat32}, multiply_by<SmallFloatBlocks>);
  table.add({.op = "com.microsoft.GatherBlockQuantized", .types = kFloat32, .typed_input = 2},
            gather_block_quantized);
}

}  // namespace onnx_opt::kernels
