#pragma once

#include "exec/math/vector/packet.hpp"

namespace onnx_opt::kernels::ONNX_OPT_BUILD {

inline constexpr int64_t kCacheLine = 64;

/// Spreads the fetching of BlockProduct::upcoming evenly over the tiles of a product.
class Prefetcher {
 public:
  Prefetcher(const void* begin, int64_t bytes, int64_t tiles)
      : next_(static_cast<const char*>(begin)),
        lines_left_(bytes / kCacheLine),
        lines_per_tile_(lines_left_ / tiles + 1) {}

  /// The lines that one tile should fetch, starting at `first`.
  int64_t take(int64_t at_most, const char*& first) {
    const int64_t lines = smaller(smaller(lines_per_tile_, lines_left_), at_most);
    first = next_;
    next_ += lines * kCacheLine;
    lines_left_ -= lines;
    return lines;
  }

 private:
  const char* next_;
  int64_t lines_left_;
  int64_t lines_per_tile_;
};

/// Rows by Packets registers of a product, which may span several panels. Every loop over them is
/// unrolled, or they would live in memory.
template <class T, int Rows, int Packets>
class Tile {
 public:
  EIGEN_ALWAYS_INLINE Tile() {
    each([&](int r, int p) { sums_[r][p] = splat<T>(0); });
  }

  EIGEN_ALWAYS_INLINE void add_products(const BlockProduct<T>& product, const T* a, const T* b,
                                        Prefetcher& prefetcher) {
    constexpr int64_t kUnroll = 4;
    const int64_t a_row = product.a_row_stride;
    const int64_t a_step = product.a_depth_stride;
    const int64_t b_step = product.b_depth_stride;
    const int64_t b_panel = product.b_panel_stride;
    const char* line = nullptr;
    const int64_t lines = prefetcher.take(product.depth / kUnroll, line);
    int64_t k = 0;
    for (int64_t fetched = 0; fetched < lines; ++fetched) {
      __builtin_prefetch(line + fetched * kCacheLine, 0, 2);
#pragma GCC unroll 1
      for (const int64_t end = k + kUnroll; k < end; ++k)
        step(a + k * a_step, a_row, b + k * b_step, b_panel);
    }
    for (; k < product.depth; ++k) step(a + k * a_step, a_row, b + k * b_step, b_panel);
  }

  /// Only a tile of one packet may have fewer `columns` than lanes.
  EIGEN_ALWAYS_INLINE void store(const BlockProduct<T>& product, int64_t row, int64_t column,
                                 int64_t columns) {
    const bool partial = Packets == 1 && columns < kLanes<T>;
    const auto fetch = [&](const T* from) {
      return partial ? load_first(from, columns) : load(from);
    };
    const int64_t stride = product.c_row_stride;
    T* const c = product.c + row * stride + column;
    if (product.alpha != 1) {
      each([&](int r, int p) { sums_[r][p] = pmul(sums_[r][p], splat(product.alpha)); });
    }
    if (product.accumulate)
      add([&](int r, int p) { return fetch(c + r * stride + p * kLanes<T>); });
    if (const T* bias = product.column_bias) {
      add([&](int, int p) { return fetch(bias + column + p * kLanes<T>); });
    }
    if (const T* bias = product.row_bias) add([&](int r, int) { return splat(bias[row + r]); });
    each([&](int r, int p) {
      if (partial) return store_first(c + r * stride, sums_[r][p], columns);
      pstoreu(c + r * stride + p * kLanes<T>, sums_[r][p]);
    });
  }

 private:
  template <class Function>
  static EIGEN_ALWAYS_INLINE void each(Function function) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 16
      for (int p = 0; p < Packets; ++p) function(r, p);
    }
  }

  template <class Term>
  EIGEN_ALWAYS_INLINE void add(Term term) {
    each([&](int r, int p) { sums_[r][p] = padd(sums_[r][p], term(r, p)); });
  }

  EIGEN_ALWAYS_INLINE void step(const T* a, int64_t a_row, const T* b, int64_t b_panel) {
    each([&](int r, int p) {
      const T* const from = b + p / kPanelPackets * b_panel + p % kPanelPackets * kLanes<T>;
      sums_[r][p] = pmadd(splat(read(a + r * a_row)), load(from), sums_[r][p]);
    });
  }

  Packet<T> sums_[Rows][Packets];
};

template <class T, int Rows>
[[gnu::flatten, gnu::noinline]] void multiply_rows(const BlockProduct<T>& product, int64_t row,
                                                   Prefetcher& prefetcher) {
  const T* const a = product.a + row * product.a_row_stride;
  const int64_t panels = product.columns / kPanel<T>;
  int64_t panel = 0;
  if constexpr (Rows == 1) {
    // One row is as fast as `b` arrives from memory, which delivers several streams faster than
    // one.
    for (; panel + kStreams <= panels; panel += kStreams) {
      Tile<T, 1, kStreams * kPanelPackets> tile;
      tile.add_products(product, a, product.b + panel * product.b_panel_stride, prefetcher);
      tile.store(product, row, panel * kPanel<T>, kStreams * kPanel<T>);
    }
  }
  for (; panel < panels; ++panel) {
    Tile<T, Rows, kPanelPackets> tile;
    tile.add_products(product, a, product.b + panel * product.b_panel_stride, prefetcher);
    tile.store(product, row, panel * kPanel<T>, kPanel<T>);
  }
  int64_t column = panels * kPanel<T>;
  const T* const last_panel = product.b + panels * product.b_panel_stride;
  if constexpr (kPanelPackets > 2) {
    // Heads of 32 features fill half a panel, and single packets would wait for their loads.
    if (product.columns - column >= kPanel<T> / 2) {
      Tile<T, Rows, kPanelPackets / 2> tile;
      tile.add_products(product, a, last_panel, prefetcher);
      tile.store(product, row, column, kPanel<T> / 2);
      column += kPanel<T> / 2;
    }
  }
  for (; column < product.columns; column += kLanes<T>) {
    Tile<T, Rows, 1> tile;
    tile.add_products(product, a, last_panel + column % kPanel<T>, prefetcher);
    tile.store(product, row, column, product.columns - column);
  }
}

template <class T>
void multiply(const BlockProduct<T>& product) {
  static_assert(kTileRows == 6);
  const int64_t tiles = (product.rows / kTileRows) * (product.columns / kPanel<T>);
  Prefetcher prefetcher(product.upcoming, product.upcoming_size * sizeof(T), tiles > 0 ? tiles : 1);
  int64_t row = 0;
  while (row < product.rows) {
    const int64_t left = product.rows - row;
    // Fewer than four rows cannot keep the multipliers busy, so eight are split evenly.
    const int64_t rows = left == 8 || left == 7 ? 4 : smaller(left, kTileRows);
    constexpr decltype(&multiply_rows<T, 1>) kByRows[] = {multiply_rows<T, 1>, multiply_rows<T, 2>,
                                                          multiply_rows<T, 3>, multiply_rows<T, 4>,
                                                          multiply_rows<T, 5>, multiply_rows<T, 6>};
    kByRows[rows - 1](product, row, prefetcher);
    row += rows;
  }
}

template <class T>
EIGEN_ALWAYS_INLINE void transpose_square(const T* from, int64_t from_stride, T* to,
                                          int64_t to_stride) {
  PacketBlock<Packet<T>, kLanes<T>> square;
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T>; ++i) square.packet[i] = load(from + i * from_stride);
  ptranspose(square);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<T>; ++i) pstoreu(to + i * to_stride, square.packet[i]);
}

template <class T>
[[gnu::flatten]] void transpose(const T* from, int64_t from_stride, T* to, int64_t to_stride,
                                int64_t rows, int64_t columns) {
  constexpr int64_t kSide = kLanes<T>;
  if (rows < kSide || columns < kSide) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c)
        to[c * to_stride + r] = read(from + r * from_stride + c);
    }
    return;
  }
  // A band of rows fills whole cache lines of the result. The last square overlaps its neighbour.
  constexpr int64_t kBand = kCacheLine / sizeof(T);
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t column = 0; column < columns; column += kSide) {
      const int64_t c = smaller(column, columns - kSide);
      for (int64_t row = band; row < smaller(band + kBand, rows); row += kSide) {
        const int64_t r = smaller(row, rows - kSide);
        transpose_square(from + r * from_stride + c, from_stride, to + c * to_stride + r,
                         to_stride);
      }
    }
  }
}

template <class T>
void pack(const T* b, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns,
          T* panels) {
  const int64_t whole = columns - columns % kPanel<T>;
  if (whole < columns) std::memset(panels + whole * depth, 0, depth * kPanel<T> * sizeof(T));
  if (column_stride != 1) {
    for (int64_t c = 0; c < columns; c += kPanel<T>) {
      transpose(b + c * column_stride, column_stride, panels + c * depth, kPanel<T>,
                smaller(kPanel<T>, columns - c), depth);
    }
    return;
  }
  for (int64_t k = 0; k < depth; ++k) {
    const T* const from = b + k * depth_stride;
    T* const to = panels + k * kPanel<T>;
    for (int64_t c = 0; c < whole; c += kPanel<T>) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kPanel<T>; i += kLanes<T>)
        pstoreu(to + c * depth + i, load(from + c + i));
    }
    for (int64_t c = whole; c < columns; ++c) to[whole * depth + c - whole] = read(from + c);
  }
}

}  // namespace onnx_opt::kernels::ONNX_OPT_BUILD
