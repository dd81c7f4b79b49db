#pragma once

#include "exec/math/vector/packet.hpp"

namespace onnx_opt::kernels::ONNX_OPT_BUILD {

/// positions = step(positions, pixels, the tap's weights), along each run.
template <class T, class Step>
void fold_runs(const TapRun* runs, int64_t run_count, const T* pixels, int64_t pixel_step,
               const T* weights, T* positions, Step step) {
  for (const TapRun* run = runs; run < runs + run_count; ++run) {
    Packet<T> weight[kPanelPackets];
#pragma GCC unroll 4
    for (int p = 0; p < kPanelPackets; ++p) {
      weight[p] = weights ? load(weights + run->tap * kPanel<T> + p * kLanes<T>) : splat<T>(0);
    }
    const T* const from = pixels + run->pixel * kPanel<T>;
    T* const to = positions + run->position * kPanel<T>;
    const int64_t end = run->length * kPanel<T>;
    for (int64_t i = 0; i < end; i += kPanel<T>) {
#pragma GCC unroll 4
      for (int p = 0; p < kPanelPackets; ++p) {
        T* const total = to + i + p * kLanes<T>;
        pstoreu(total, step(load(total), load(from + i * pixel_step + p * kLanes<T>), weight[p]));
      }
    }
  }
}

template <class T>
void reduce_taps(TapReduction reduction, const TapRun* runs, int64_t run_count, const T* pixels,
                 int64_t pixel_step, const T* weights, T* positions) {
  using P = Packet<T>;
  const auto apply = [&](auto step) {
    fold_runs(runs, run_count, pixels, pixel_step, weights, positions, step);
  };
  switch (reduction) {
    case TapReduction::Sum:
      return apply([](P total, P x, P) { return padd(total, x); });
    case TapReduction::Max:
      return apply([](P top, P x, P) { return pselect(pcmp_lt(top, x), x, top); });
    case TapReduction::WeightedSum:
      return apply([](P total, P x, P weight) { return pmadd(x, weight, total); });
  }
}

/// Winograd's F(4, 3) along one axis: evaluate at the points 0, a, -a, b, -b and infinity,
/// multiply, and interpolate. With these a and b it rounds several times less than with the usual 1
/// and 2. Each transform reads its operands with `in(i)` and hands over its results with `out(i,
/// value)`.
template <class T>
struct Winograd {
  using P = Packet<T>;
  static constexpr T kA = 0.625;
  static constexpr T kB = 1.5;
  static constexpr T kAA = kA * kA;
  static constexpr T kBB = kB * kB;

  struct Weights {
    static constexpr int kIn = 3;
    static constexpr int kOut = 6;

    static EIGEN_ALWAYS_INLINE void apply(auto in, auto out) {
      const auto pair = [&](int index, T point, T scale) {
        const P even = pmadd(in(2), splat(point * point * scale), pmul(in(0), splat(scale)));
        out(index, pmadd(in(1), splat(point * scale), even));
        out(index + 1, pnmadd(in(1), splat(point * scale), even));
      };
      out(0, pmul(in(0), splat(1 / (kAA * kBB))));
      pair(1, kA, 1 / (2 * kAA * (kAA - kBB)));
      pair(3, kB, 1 / (2 * kBB * (kBB - kAA)));
      out(5, in(2));
    }
  };

  struct Input {
    static constexpr int kIn = 6;
    static constexpr int kOut = 6;

    static EIGEN_ALWAYS_INLINE void apply(auto in, auto out) {
      const P d[] = {in(0), in(1), in(2), in(3), in(4), in(5)};
      const auto end = [&](int i) {
        return pmadd(d[i], splat(kAA * kBB), pnmadd(d[i + 2], splat(kAA + kBB), d[i + 4]));
      };
      const auto pair = [&](int index, T point, T other_squared) {
        const P even = pnmadd(d[2], splat(other_squared), d[4]);
        const P odd = pnmadd(d[1], splat(other_squared), d[3]);
        out(index, pmadd(odd, splat(point), even));
        out(index + 1, pnmadd(odd, splat(point), even));
      };
      out(0, end(0));
      pair(1, kA, kBB);
      pair(3, kB, kAA);
      out(5, end(1));
    }
  };

  struct Output {
    static constexpr int kIn = 6;
    static constexpr int kOut = 4;

    static EIGEN_ALWAYS_INLINE void apply(auto in, auto out) {
      const P even_a = padd(in(1), in(2));
      const P odd_a = psub(in(1), in(2));
      const P even_b = padd(in(3), in(4));
      const P odd_b = psub(in(3), in(4));
      out(0, padd(padd(in(0), even_a), even_b));
      out(1, pmadd(odd_a, splat(kA), pmul(odd_b, splat(kB))));
      out(2, pmadd(even_a, splat(kAA), pmul(even_b, splat(kBB))));
      out(3, pmadd(odd_a, splat(kAA * kA), pmadd(odd_b, splat(kBB * kB), in(5))));
    }
  };
};

/// Applies a transform along both axes of a square, for each packet of a panel. The callbacks take
/// (row, column, lane).
template <class T, class Transform>
EIGEN_ALWAYS_INLINE void transform_square(auto in, auto out) {
  Packet<T> half_done[Transform::kOut][Transform::kIn][kPanelPackets];
  for (int column = 0; column < Transform::kIn; ++column) {
    for (int p = 0; p < kPanelPackets; ++p) {
      Transform::apply([&](int row) { return in(row, column, p * kLanes<T>); },
                       [&](int row, Packet<T> value) { half_done[row][column][p] = value; });
    }
  }
  for (int row = 0; row < Transform::kOut; ++row) {
    for (int p = 0; p < kPanelPackets; ++p) {
      Transform::apply(
          [&](int column) { return half_done[row][column][p]; },
          [&](int column, Packet<T> value) { out(row, column, p * kLanes<T>, value); });
    }
  }
}

template <class T>
[[gnu::flatten]] void winograd_weights(const T* taps, int64_t channels, T* points,
                                       int64_t point_stride) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    const T* const from = taps + channel * 9 * kPanel<T>;
    T* const to = points + channel * kPanel<T>;
    transform_square<T, typename Winograd<T>::Weights>(
        [&](int row, int column, int64_t lane) {
          return load(from + (row * 3 + column) * kPanel<T> + lane);
        },
        [&](int row, int column, int64_t lane, Packet<T> value) {
          pstoreu(to + (row * kWinogradInput + column) * point_stride + lane, value);
        });
  }
}

template <class T>
[[gnu::flatten]] void winograd_input(const T* pixels, int64_t row_stride, int64_t tiles, T* points,
                                     int64_t point_stride, int64_t tile_stride) {
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const T* const from = pixels + tile * kWinogradOutput * kPanel<T>;
    T* const to = points + tile * tile_stride;
    transform_square<T, typename Winograd<T>::Input>(
        [&](int row, int column, int64_t lane) {
          return load(from + row * row_stride + column * kPanel<T> + lane);
        },
        [&](int row, int column, int64_t lane, Packet<T> value) {
          pstoreu(to + (row * kWinogradInput + column) * point_stride + lane, value);
        });
  }
}

template <class T>
[[gnu::flatten]] void winograd_output(const T* points, int64_t point_stride, int64_t tile_stride,
                                      int64_t tiles, const T* bias, T* pixels, int64_t row_stride) {
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const T* const from = points + tile * tile_stride;
    T* const to = pixels + tile * kWinogradOutput * kPanel<T>;
    transform_square<T, typename Winograd<T>::Output>(
        [&](int row, int column, int64_t lane) {
          return load(from + (row * kWinogradInput + column) * point_stride + lane);
        },
        [&](int row, int column, int64_t lane, Packet<T> value) {
          pstoreu(to + row * row_stride + column * kPanel<T> + lane,
                  padd(value, load(bias + lane)));
        });
  }
}

}  // namespace onnx_opt::kernels::ONNX_OPT_BUILD
