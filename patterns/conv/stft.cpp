// A short-time Fourier transform is a strided Conv whose filters are windowed waves. That is more
// arithmetic than an FFT, but runtimes do it faster, and many have no STFT at all.

#include <bit>
#include <cmath>
#include <numbers>

#include "ops/operands.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

/// cos(2 pi i / count) for a count that 4 divides, with exact zeros: a phase turns on their sign.
Numbers one_period(int64_t count) {
  Numbers wave;
  for (int64_t i = 0; i < count; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(count);
    wave.push_back(i % (count / 2) == count / 4 ? 0 : std::cos(angle));
  }
  return wave;
}

/// [2 * bins, 1, length]: the real and then the imaginary filter of each bin. The second is the
/// first a quarter of a period on. If they are too large to store, the runtime computes them on
/// loading.
const Value* emit_waves(Patch& patch, int64_t bins, int64_t length) {
  Ints speeds, phases;
  for (int64_t filter = 0; filter < 2 * bins; ++filter) {
    speeds.push_back(4 * (filter / 2));
    phases.push_back(filter % 2 * length);
  }
  const auto int32 = [&](const Ints& dims, const Ints& numbers) {
    return patch.constant(Tensor::from_ints(DType::Int32, dims, numbers));
  };
  const Ints column = {2 * bins, 1, 1};
  const Value* steps =
      patch.add("Mul", {int32(column, speeds), int32({length}, ops::first_axes(length))});
  steps = patch.add("Add", {steps, int32(column, phases)});
  steps = patch.add("Mod", {steps, int32({}, {4 * length})});
  return patch.add("Gather",
                   {patch.numbers(DType::Float, {4 * length}, one_period(4 * length)), steps});
}

Outcome stft_as_conv(const Node& stft, Patch& patch) {
  const Value* signal = stft.input(0);
  const Value* window = stft.input(2);
  const bool is_real = signal->rank() == 2 || (signal->rank() == 3 && signal->dim(2) == 1);
  if (!is_real || signal->dtype != DType::Float) {
    return decline("not-real", "the signal is not proven to be real and float32");
  }
  const auto hop = single_number(stft.input(1));
  const auto listed = single_number(stft.input(3));
  if (!hop || *hop < 1 || (window ? !window->constant || window->rank() != 1 : !listed)) {
    return decline("not-constant", "its step or its window is computed at run time");
  }
  const int64_t length = window ? window->constant.size() : static_cast<int64_t>(*listed);
  // Measured in ONNX Runtime, whose FFT is ten times slower unless the length is a power of two.
  if (length < 1 || length > (std::has_single_bit(static_cast<uint64_t>(length)) ? 512 : 2048)) {
    return decline("long-frames", "on frames of {} samples it would be no faster", length);
  }
  const int64_t bins = stft.int_attr("onesided", 1) != 0 ? length / 2 + 1 : length;
  const int64_t growth = byte_size(DType::Float, 5 * length + 4 * bins);
  if (!fits(growth, patch)) return too_large(growth);

  const Value* filters = emit_waves(patch, bins, length);
  if (window) filters = patch.add("Mul", {filters, window});
  const Value* channel = signal->rank() == 2 ? emit_unsqueeze(patch, signal, {1})
                                             : emit_transpose(patch, signal, {0, 2, 1});
  const Value* spectra =
      patch.add("Conv", {channel, filters},
                {{"kernel_shape", Ints{length}}, {"strides", Ints{static_cast<int64_t>(*hop)}}});
  const Value* frames = emit_transpose(patch, spectra, {0, 2, 1});
  patch.known_to_pay();
  return patch.replace(stft.output(), patch.add("Reshape", {frames, patch.ints({0, 0, bins, 2})}));
}

}  // namespace

Rules stft_rules() {
  return {{"stft-as-conv", "Does the STFT of a real signal as a Conv", op("STFT"), stft_as_conv,
           kRegroups, kFusion}};
}

}  // namespace onnx_opt
