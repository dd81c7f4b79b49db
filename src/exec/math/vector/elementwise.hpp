#pragma once

#include <unsupported/Eigen/SpecialFunctions>

#include "exec/math/vector/packet.hpp"

namespace onnx_opt::kernels::ONNX_OPT_BUILD {

/// Unlike pmin and pmax, keeps NaN on every instruction set.
template <class P>
EIGEN_ALWAYS_INLINE P clamp(P x, P low, P high) {
  const P raised = pselect(pcmp_lt(x, low), low, x);
  return pselect(pcmp_lt(high, raised), high, raised);
}

template <class T>
EIGEN_ALWAYS_INLINE Packet<T> sigmoid(Packet<T> x) {
  return scalar_logistic_op<T>().packetOp(x);
}

template <class T>
void activate(const Activation& activation, const T* input, T* y, int64_t count) {
  using P = Packet<T>;
  using enum Activation::Kind;
  const P alpha = splat<T>(activation.alpha);
  const P beta = splat<T>(activation.beta);
  const P zero = splat<T>(0);
  const P half = splat<T>(0.5);
  const P one = splat<T>(1);
  const auto apply = [&](auto function) { map(count, y, function, input); };
  switch (activation.kind) {
    case Identity:
      if (input != y) apply([](P x) { return x; });
      return;
    case Relu:
      return apply([=](P x) { return pselect(pcmp_lt(x, zero), zero, x); });
    case LeakyRelu:
      return apply([=](P x) { return pselect(pcmp_lt(x, zero), pmul(x, alpha), x); });
    case Clip:
      return apply([=](P x) { return clamp(x, alpha, beta); });
    case Sigmoid:
      return apply([](P x) { return sigmoid<T>(x); });
    case HardSigmoid:
      return apply([=](P x) { return clamp(pmadd(x, alpha, beta), zero, one); });
    case HardSwish:
      return apply(
          [=](P x) { return pmul(x, clamp(pmadd(x, splat<T>(1.0 / 6), half), zero, one)); });
    case Tanh:
      return apply([](P x) { return ptanh(x); });
    case Erf:
      return apply([](P x) { return perf(x); });
    case Gelu:
      return apply([=](P x) {
        constexpr T kSqrtHalf = 0.70710678118654752440;
        return pmul(pmul(x, half), padd(one, perf(pmul(x, splat(kSqrtHalf)))));
      });
    case GeluTanh:
      return apply([=](P x) {
        constexpr T kSqrtTwoOverPi = 0.79788456080286535588;
        const P slope =
            pmadd(pmul(x, x), splat<T>(0.044715 * kSqrtTwoOverPi), splat(kSqrtTwoOverPi));
        return pmul(pmul(x, half), padd(one, ptanh(pmul(x, slope))));
      });
    case Swish:
      return apply([=](P x) { return pmul(x, sigmoid<T>(pmul(x, alpha))); });
    case Elu:
      return apply(
          [=](P x) { return pselect(pcmp_lt(x, zero), pmul(alpha, psub(pexp(x), one)), x); });
    case Softplus:
      return apply([=](P x) { return padd(pmax(x, zero), generic_log1p(pexp(pnegate(pabs(x))))); });
    case SoftCap:
      return apply([=](P x) { return pmul(alpha, ptanh(pdiv(x, alpha))); });
  }
}

template <class T>
void combine(Arithmetic operation, const T* a, int64_t a_step, const T* b, int64_t b_step, T* y,
             int64_t count) {
  using P = Packet<T>;
  const auto apply = [&](auto function) {
    if (a_step == 0) return map(count, y, [=, x = splat(*a)](P z) { return function(x, z); }, b);
    if (b_step == 0) return map(count, y, [=, z = splat(*b)](P x) { return function(x, z); }, a);
    map(count, y, function, a, b);
  };
  switch (operation) {
    case Arithmetic::Add:
      return apply([](P x, P z) { return padd(x, z); });
    case Arithmetic::Sub:
      return apply([](P x, P z) { return psub(x, z); });
    case Arithmetic::Mul:
      return apply([](P x, P z) { return pmul(x, z); });
    case Arithmetic::Div:
      return apply([](P x, P z) { return pdiv(x, z); });
    case Arithmetic::Max:
      // Unlike pmax, keeps a NaN on either side.
      return apply(
          [](P x, P z) { return pselect(pcmp_eq(z, z), pselect(pcmp_lt(x, z), z, x), z); });
  }
}

}  // namespace onnx_opt::kernels::ONNX_OPT_BUILD
