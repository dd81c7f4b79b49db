#include "exec/math/product.hpp"

#include <algorithm>

#include "exec/math/loops.hpp"
#include "exec/math/scratch.hpp"

namespace onnx_opt::kernels {
namespace {

/// A block of `b` stays in the second-level cache while the rows of `a` pass over it.
constexpr int64_t kBlockBytes = int64_t{128} << 10;
constexpr int64_t kBlockDepth = 256;
/// As many rows of `c` as stay in that cache from one block of depth to the next.
constexpr int64_t kBlockRows = 516;

/// With few rows, a product is as fast as `b` can be read, and a row-major `b` is read fastest in
/// long stretches of a few rows at a time.
constexpr int64_t kFewRows = 32;
constexpr int64_t kShallowDepth = 32;
constexpr int64_t kInPlaceDepth = 8;

/// Packed weights are stored as [depth block][panel][depth][column].
int64_t packed_depth(int64_t depth) { return even_share(depth, kBlockDepth); }

/// A product cut into independent parts of `c`, each of which is summed block by block.
template <class T>
class BlockedProduct {
 public:
  BlockedProduct(const Product<T>& product, int64_t threads)
      : product_(product), loops_(loops<T>()), rows_(product.a.rows), columns_(product.b.columns) {
    const bool streamed = !product.packed_b && product.b.column_stride == 1 && rows_ <= kFewRows;
    in_place_ = streamed && rows_ <= kTileRows;
    const int64_t depth = product.b.rows;
    block_depth_ = !streamed ? packed_depth(depth)
                             : even_share(depth, in_place_ ? kInPlaceDepth : kShallowDepth);
    const int64_t fitting = kBlockBytes / sizeof(T) / block_depth_;
    block_columns_ = even_share(columns_, fitting, loops_.panel * (rows_ == 1 ? kStreams : 1));
    block_rows_ = even_share(rows_, kBlockRows, kTileRows);
    if (threads > 1) split_further(streamed || rows_ == 1 ? threads : 4 * threads);
  }

  int64_t parts() const { return divide_up(rows_, block_rows_) * column_parts(); }
  int64_t part_cost() const { return block_rows_ * block_columns_ * product_.b.rows / 16; }

  void compute(int64_t first_part, int64_t end_part) const {
    const Scratch<T> panels(product_.packed_b ? 0 : block_depth_ * block_columns_);
    for (int64_t part = first_part; part < end_part; ++part) {
      const int64_t row = part / column_parts() * block_rows_;
      const int64_t column = part % column_parts() * block_columns_;
      // An empty sum still takes one step, which writes the biases.
      for (int64_t k = 0; k == 0 || k < product_.b.rows; k += block_depth_) {
        add_block(row, column, k, panels.data());
      }
      activate_part(row, column);
    }
  }

 private:
  int64_t column_parts() const { return divide_up(columns_, block_columns_); }

  /// Narrows the parts, and then shortens them, until there are `wanted`.
  void split_further(int64_t wanted) {
    if (parts() >= wanted) return;
    const int64_t across = divide_up(wanted, divide_up(rows_, block_rows_));
    const int64_t narrow = std::max<int64_t>(divide_up(columns_, across), 64);
    block_columns_ = std::min(block_columns_, round_up(narrow, loops_.panel));
    // Parts above one another each read the same `b`, so fewer of those are worth having.
    const int64_t down = divide_up(wanted / 2 + 1, column_parts());
    const int64_t low = std::max<int64_t>(divide_up(rows_, down), 8 * kTileRows);
    block_rows_ = std::min(block_rows_, round_up(low, kTileRows));
  }

  void add_block(int64_t row, int64_t column, int64_t k, T* panels) const {
    const Product<T>& p = product_;
    const bool first = k == 0;
    BlockProduct<T> block{.rows = std::min(block_rows_, rows_ - row),
                          .columns = std::min(block_columns_, columns_ - column),
                          .depth = std::min(block_depth_, p.b.rows - k),
                          .a = p.a.at(row, k),
                          .a_row_stride = p.a.row_stride,
                          .a_depth_stride = p.a.column_stride,
                          .b = panels,
                          .b_depth_stride = loops_.panel,
                          .c = p.c + row * p.c_row_stride + column,
                          .c_row_stride = p.c_row_stride,
                          .alpha = p.alpha,
                          .accumulate = p.accumulate || !first,
                          .column_bias = first && p.column_bias ? p.column_bias + column : nullptr,
                          .row_bias = first && p.row_bias ? p.row_bias + row : nullptr};
    block.b_panel_stride = block.depth * loops_.panel;
    if (p.packed_b) {
      block.b = packed_block(k, column);
      prefetch_after(k, column, block);
    } else if (in_place_ && block.columns % loops_.lanes == 0) {
      block.b = p.b.at(k, column);
      block.b_depth_stride = p.b.row_stride;
      block.b_panel_stride = loops_.panel;
    } else {
      loops_.pack(p.b.at(k, column), p.b.row_stride, p.b.column_stride, block.depth, block.columns,
                  panels);
    }
    loops_.multiply(block);
  }

  /// Runs while the part is still in the cache.
  void activate_part(int64_t first_row, int64_t column) const {
    if (product_.activation.kind == Activation::Kind::Identity) return;
    for (int64_t row = first_row; row < std::min(rows_, first_row + block_rows_); ++row) {
      T* const c = product_.c + row * product_.c_row_stride + column;
      loops_.activate(product_.activation, c, c, std::min(block_columns_, columns_ - column));
    }
  }

  const T* packed_block(int64_t k, int64_t column) const {
    const int64_t depth = std::min(block_depth_, product_.b.rows - k);
    return product_.packed_b + k * round_up(columns_, loops_.panel) + column * depth;
  }

  void prefetch_after(int64_t k, int64_t column, BlockProduct<T>& block) const {
    if (block.rows < 2 * kTileRows) return;
    k += block_depth_;
    if (k >= product_.b.rows) {
      k = 0;
      column += block_columns_;
    }
    if (column >= columns_) return;
    block.upcoming = packed_block(k, column);
    block.upcoming_size =
        std::min(block_depth_, product_.b.rows - k) * std::min(block_columns_, columns_ - column);
  }

  const Product<T>& product_;
  const Loops<T>& loops_;
  int64_t rows_;
  int64_t columns_;
  bool in_place_;
  int64_t block_depth_;
  int64_t block_columns_;
  int64_t block_rows_;
};

/// A single column would leave all lanes but one idle; as a row it uses them all.
template <class T>
Product<T> column_as_row(const Product<T>& product) {
  Product<T> turned = product;
  turned.a = product.b.transposed();
  turned.b = product.a.transposed();
  turned.packed_b = nullptr;
  std::swap(turned.row_bias, turned.column_bias);
  return turned;
}

}  // namespace

template <class T>
void multiply(const Product<T>& product, ThreadPool* threads) {
  if (product.a.rows == 0 || product.b.columns == 0) return;
  if (product.b.columns == 1 && product.a.rows > 1 && product.c_row_stride == 1) {
    return multiply(column_as_row(product), threads);
  }
  const BlockedProduct<T> blocked(product, threads ? threads->threads() : 1);
  if (!threads) return blocked.compute(0, blocked.parts());
  threads->parallel_for(blocked.parts(), blocked.part_cost(),
                        [&](int64_t begin, int64_t end) { blocked.compute(begin, end); });
}

template <class T>
int64_t packed_count(const Matrix<T>& b) {
  return b.rows * round_up(b.columns, loops<T>().panel);
}

template <class T>
void pack(const Matrix<T>& b, T* packed, ThreadPool& threads) {
  const int64_t step = packed_depth(b.rows);
  const int64_t width = round_up(b.columns, loops<T>().panel);
  const int64_t stretch = 16 * loops<T>().panel;
  const int64_t across = divide_up(b.columns, stretch);
  threads.parallel_for(divide_up(b.rows, step) * across, step * stretch,
                       [&](int64_t begin, int64_t end) {
                         for (int64_t block = begin; block < end; ++block) {
                           const int64_t k = block / across * step;
                           const int64_t column = block % across * stretch;
                           const int64_t depth = std::min(step, b.rows - k);
                           loops<T>().pack(b.at(k, column), b.row_stride, b.column_stride, depth,
                                           std::min(stretch, b.columns - column),
                                           packed + k * width + column * depth);
                         }
                       });
}

template void multiply(const Product<float>&, ThreadPool*);
template void multiply(const Product<double>&, ThreadPool*);
template int64_t packed_count(const Matrix<float>&);
template int64_t packed_count(const Matrix<double>&);
template void pack(const Matrix<float>&, float*, ThreadPool&);
template void pack(const Matrix<double>&, double*, ThreadPool&);

}  // namespace onnx_opt::kernels
