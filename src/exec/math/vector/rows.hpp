#pragma once

#include <limits>
#include <type_traits>

#include "exec/math/vector/packet.hpp"

namespace onnx_opt::kernels::ONNX_OPT_BUILD {

/// Folds `x` into one packet with `step(total, packet)`, in four independent chains to hide the
/// latency of a step. `filler` must be an element that changes no total.
template <class T, class Step, class Merge>
EIGEN_ALWAYS_INLINE Packet<T> fold(const T* x, int64_t count, T start, T filler, Step step,
                                   Merge merge) {
  Packet<T> totals[] = {splat(start), splat(start), splat(start), splat(start)};
  int64_t i = 0;
  for (; i + 4 * kLanes<T> <= count; i += 4 * kLanes<T>) {
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) totals[j] = step(totals[j], load(x + i + j * kLanes<T>));
  }
  Packet<T> total = merge(merge(totals[0], totals[1]), merge(totals[2], totals[3]));
  for (; i + kLanes<T> <= count; i += kLanes<T>) total = step(total, load(x + i));
  return i < count ? step(total, load_first(x + i, count - i, filler)) : total;
}

template <class T>
T maximum(const T* x, int64_t count) {
  constexpr T kLowest = std::numeric_limits<T>::lowest();
  const auto larger = [](Packet<T> top, Packet<T> next) {
#ifdef EIGEN_VECTORIZE_SSE2
    return pmax(top, next);  // On x86 this returns its first operand if either is NaN.
#else
    return pselect(pcmp_lt(top, next), next, top);
#endif
  };
  return predux_max(fold(x, count, kLowest, kLowest, larger, larger));
}

/// Sums short stretches in T and those in double, so that the error does not grow with `count`.
template <class T, class Step>
double long_sum(const T* x, int64_t count, T filler, Step step) {
  constexpr int64_t kStretch = 2048;
  const auto add = [](Packet<T> a, Packet<T> b) { return padd(a, b); };
  double total = 0;
  for (int64_t i = 0; i < count; i += kStretch) {
    total += predux(fold(x + i, smaller(kStretch, count - i), T{0}, filler, step, add));
  }
  return total;
}

template <class T>
double sum(const T* x, int64_t count) {
  return long_sum(x, count, T{0},
                  [](Packet<T> total, Packet<T> next) { return padd(total, next); });
}

template <class T>
double sum_squares(const T* x, T center, int64_t count) {
  return long_sum(x, count, center, [mean = splat(center)](Packet<T> total, Packet<T> next) {
    const Packet<T> deviation = psub(next, mean);
    return pmadd(deviation, deviation, total);
  });
}

/// exp(x) for x <= 0. It takes half the operations of pexp, and gives zero where that would give a
/// subnormal number, which would slow the product after a softmax a hundredfold on some processors.
template <class T>
EIGEN_ALWAYS_INLINE Packet<T> exp_nonpositive(Packet<T> x) {
  if constexpr (std::is_same_v<T, float> && kLanes<T> > 1) {
    using P = Packet<T>;
    using Bits = typename unpacket_traits<P>::integer_packet;
    // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves n + 127 in the low bits.
    const P rounder = splat(12582912.0F + 127);
    const P biased = pmadd(x, splat(1.44269504F), rounder);
    const P n = psub(biased, rounder);
    const P r = pmadd(n, splat(2.12194440e-4F), pmadd(n, splat(-0.693359375F), x));
    const P power = preinterpret<P>(plogical_shift_left<23>(preinterpret<Bits>(biased)));
    // A polynomial fitted to exp on [-ln 2 / 2, ln 2 / 2], with a relative error below 2e-7.
    P series = splat(0.00829022941F);
    series = pmadd(series, r, splat(0.041898391F));
    series = pmadd(series, r, splat(0.166676401F));
    series = pmadd(series, r, splat(0.499991461F));
    series = pmadd(series, r, splat(0.999999705F));
    series = pmadd(series, r, splat(1.0F));
    return pandnot(pmul(series, power), pcmp_lt(x, splat(-86.0F)));
  } else {
    return pexp(x);
  }
}

template <class T>
[[gnu::flatten]] T exponentiate(const T* x, T top, T* y, int64_t count) {
  constexpr T kNothing = -std::numeric_limits<T>::infinity();
  const Packet<T> shift = splat(top);
  Packet<T> total = splat<T>(0);
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    const Packet<T> term = exp_nonpositive<T>(psub(load(x + i), shift));
    total = padd(total, term);
    pstoreu(y + i, term);
  }
  if (i < count) {
    const Packet<T> term = exp_nonpositive<T>(psub(load_first(x + i, count - i, kNothing), shift));
    total = padd(total, term);
    store_first(y + i, term, count - i);
  }
  return predux(total);
}

template <class T>
void affine(const T* x, T center, T scale, T shift, T* y, int64_t count) {
  const auto line = [=](Packet<T> value) {
    return pmadd(psub(value, splat(center)), splat(scale), splat(shift));
  };
  map(count, y, line, x);
}

template <class T>
void normalize(const T* x, T center, T scale, const T* gamma, const T* beta, T* y, int64_t count) {
  using P = Packet<T>;
  const auto standard = [=](P value) { return pmul(psub(value, splat(center)), splat(scale)); };
  if (beta) {
    map(count, y, [=](P value, P g, P b) { return pmadd(standard(value), g, b); }, x, gamma, beta);
  } else {
    map(count, y, [=](P value, P g) { return pmul(standard(value), g); }, x, gamma);
  }
}

template <class T>
void rotate(const T* x, const T* cos, const T* sin, T* y, int64_t half) {
  using P = Packet<T>;
  const auto real = [](P a, P b, P c, P s) { return psub(pmul(a, c), pmul(b, s)); };
  const auto imaginary = [](P a, P b, P c, P s) { return padd(pmul(b, c), pmul(a, s)); };
  map(half, y, real, x, x + half, cos, sin);
  map(half, y + half, imaginary, x, x + half, cos, sin);
}

}  // namespace onnx_opt::kernels::ONNX_OPT_BUILD
