// Weights that are quantized in blocks.

#include "exec/kernels/vectors.hpp"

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
    if (call.has_input(4)) fail<Unsupported>("the input g_idx is not supported");
    require(depth > 0 && columns > 0 && depth <= INT32_MAX, "K and N must be positive");
    require(block_ >= 16 && block_ <= INT32_MAX && (block_ & (block_ - 1)) == 0,
            "block_size must be a power of two, 16 or more");
    blocks_ = divide_up(depth, block_);
    require_dims(call.input(1), {columns, blocks_, block_ * bits_ / 8}, "B");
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

/// Dequantizes a few columns at a time, so the weight never exists in float32 as a whole.
void matmul_nbits(KernelCall& call) {
  constexpr int64_t kStrip = 64;
  const BlockQuantized weight(call);
  const Tensor& x = call.input(0);
  require(x.rank() >= 1 && x.dim(-1) == weight.depth, "the last axis of A must have size K");
  const float* const bias = optional_vector<float>(call, 5, weight.columns, "bias");
  Ints dims = x.dims();
  dims.at(x.rank() - 1) = weight.columns;
  float* const y = make_output<float>(call, 0, dims);
  if (x.size() == 0) return;
  const auto a = Matrix<float>::dense(elements<float>(x), x.size() / weight.depth, weight.depth);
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

}  // namespace

void add_block_quantized_kernels(KernelTable& table) {
  table.add({.op = "com.microsoft.MatMulNBits", .types = kFloat32}, matmul_nbits);
}

}  // namespace onnx_opt::kernels
