#pragma once

#include <Eigen/Core>
#include <cstring>

#include "exec/math/loops.hpp"

namespace onnx_opt::kernels::ONNX_OPT_BUILD {

// Eigen's packet operations: padd, pmul, pmadd (a * b + c), pnmadd (c - a * b), ...
using namespace Eigen::internal;

/// One vector register.
template <class T>
using Packet = typename packet_traits<T>::type;
template <class T>
inline constexpr int64_t kLanes = packet_traits<T>::size;

/// A tile of a product takes kTileRows * kPanelPackets registers: three quarters of those there
/// are.
#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
inline constexpr int kPanelPackets = 4;
#else
inline constexpr int kPanelPackets = 2;
#endif
template <class T>
inline constexpr int64_t kPanel = kPanelPackets * kLanes<T>;

inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/// One element, at any alignment.
template <class T>
EIGEN_ALWAYS_INLINE T read(const T* from) {
  T value;
  std::memcpy(&value, static_cast<const void*>(from), sizeof value);
  return value;
}

template <class T>
EIGEN_ALWAYS_INLINE Packet<T> splat(T value) {
  return pset1<Packet<T>>(value);
}

template <class T>
EIGEN_ALWAYS_INLINE Packet<T> load(const T* from) {
  return ploadu<Packet<T>>(from);
}

/// The first `count` lanes from memory, and `rest` in the others.
template <class T>
Packet<T> load_first(const T* from, int64_t count, T rest = 0) {
  T lanes[kLanes<T>];
  for (int64_t i = 0; i < kLanes<T>; ++i) lanes[i] = i < count ? read(from + i) : rest;
  return load(lanes);
}

template <class T>
void store_first(T* to, Packet<T> packet, int64_t count) {
  T lanes[kLanes<T>];
  pstoreu(lanes, packet);
  for (int64_t i = 0; i < kLanes<T>; ++i) {
    if (i < count) to[i] = lanes[i];
  }
}

/// y[i] = function(inputs[i]...). The last few elements go through the same vector code as the
/// others, so a result does not depend on where in a tensor its element lies.
template <class T, class Function, class... Inputs>
[[gnu::flatten]] void map(int64_t count, T* y, Function function, const Inputs*... inputs) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) pstoreu(y + i, function(load(inputs + i)...));
  if (i < count) store_first(y + i, function(load_first(inputs + i, count - i)...), count - i);
}

}  // namespace onnx_opt::kernels::ONNX_OPT_BUILD
