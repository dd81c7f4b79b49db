// Fourier transforms, the mel filter bank and the Hamming window.
// The other windows run by their function bodies.

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "exec/kernels/support.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

using Complex = std::complex<double>;

struct Transform {
  int64_t length = 0;
  bool inverse = false;
  /// Forward, only the first half of the spectrum is returned. Inverse, only that half is given,
  /// and the result is real.
  bool onesided = false;

  int64_t result_length() const { return onesided && !inverse ? length / 2 + 1 : length; }
  int64_t result_parts() const { return onesided && inverse ? 1 : 2; }
};

/// Cuts or pads one row of numbers, of 1 or 2 `parts` each, to the transform's length.
void load_signal(std::span<const double> row, int64_t parts, const Transform& transform,
                 std::vector<Complex>& signal) {
  signal.assign(transform.length, 0);
  for (int64_t i = 0; i < std::min(transform.length, std::ssize(row) / parts); ++i) {
    signal[i] = {row[i * parts], parts == 2 ? row[i * parts + 1] : 0};
  }
  if (!transform.onesided || !transform.inverse) return;
  for (int64_t i = transform.length / 2 + 1; i < transform.length; ++i) {
    signal[i] = std::conj(signal[transform.length - i]);
  }
}

/// Transforms along the last axis but one; the last holds the real and perhaps the imaginary part.
Tensor transformed(const KernelCall& call, const Tensor& x, const Transform& transform) {
  const int64_t parts = x.dim(-1);
  require(parts == 1 || parts == 2, "the last axis must have size 1 or 2, not {}", parts);
  require(transform.length > 0, "the length must be positive, not {}", transform.length);
  require(transform.length <= INT32_MAX, "the length {} is too large", transform.length);
  const int64_t axis = x.rank() - 2;
  Tensor y =
      call.allocate(DType::Double, with_size(with_size(x.dims(), axis, transform.result_length()),
                                             axis + 1, transform.result_parts()));
  const int64_t row_size = x.dim(axis) * parts;
  const int64_t result_size = transform.result_length() * transform.result_parts();
  const auto input = x.values<double>();
  double* output = y.mutable_values<double>().data();
  parallel_ranges(
      call, y.size() / result_size, 32 * transform.length, [&](int64_t begin, int64_t end) {
        Eigen::FFT<double> fft;
        std::vector<Complex> signal;
        std::vector<Complex> result(transform.length);
        for (int64_t row = begin; row < end; ++row) {
          load_signal(input.subspan(row * row_size, row_size), parts, transform, signal);
          if (transform.length == 1) {
            result = signal;  // Eigen's transform cannot take a single sample.
          } else if (transform.inverse) {
            fft.inv(result.data(), signal.data(), transform.length);
          } else {
            fft.fwd(result.data(), signal.data(), transform.length);
          }
          double* next = output + row * result_size;
          for (const Complex value : std::span(result).first(transform.result_length())) {
            *next++ = value.real();
            if (transform.result_parts() == 2) *next++ = value.imag();
          }
        }
      });
  return y;
}

void dft(KernelCall& call) {
  const Tensor& x = call.input(0);
  const int64_t given_axis = call.opset() < 20   ? call.node().int_attr("axis", 1)
                             : call.has_input(2) ? int_input(call, 2)
                                                 : -2;
  const int64_t axis = checked_axis(given_axis, x.rank());
  require(axis < x.rank() - 1, "the last axis holds complex parts, so it cannot be transformed");
  Transform transform{
      .length = x.dim(axis), .inverse = flag(call, "inverse"), .onesided = flag(call, "onesided")};
  if (transform.inverse && transform.onesided)
    transform.length = checked_product(2, x.dim(axis) - 1);
  if (call.has_input(1)) transform.length = int_input(call, 1);

  Ints order = ops::first_axes(x.rank());
  std::swap(order[axis], order[x.rank() - 2]);
  call.set_output(0, permuted(call, transformed(call, permuted(call, x, order), transform), order));
}

void stft(KernelCall& call) {
  Tensor signal = call.input(0);
  if (signal.rank() == 2) signal = signal.reshaped(with_axis(signal.dims(), 2, 1));
  require_rank(signal, 3, "the signal");
  const int64_t samples = signal.dim(1);
  const int64_t parts = signal.dim(2);
  const int64_t step = int_input(call, 1);
  const Tensor& window = call.optional_input(2);
  const int64_t length = call.has_input(3) ? int_input(call, 3) : window ? window.size() : samples;
  require(step > 0, "the step must be positive, not {}", step);
  require(length > 0 && length <= samples, "a frame of {} does not fit a signal of {}", length,
          samples);

  const Ints strides = strides_of(signal.dims());
  Tensor frames =
      copy_view(call, signal, {signal.dim(0), (samples - length) / step + 1, length, parts},
                {strides[0], checked_product(std::min(step, samples), parts), parts, 1});
  if (window) {
    require_dims(window, {length}, "the window");
    frames = run_operator(call, "Mul", {frames, window.reshaped({length, 1})});
  }
  call.set_output(
      0, transformed(call, frames, {.length = length, .onesided = flag(call, "onesided", true)}));
}

void mel_weight_matrix(KernelCall& call) {
  const int64_t bands = int_input(call, 0);
  const int64_t length = int_input(call, 1);
  const double rate = double_input(call, 2);
  require(length > 0 && rate > 0, "the length and the sample rate must be positive");
  const int64_t bins = length / 2 + 1;
  Tensor y = call.zeros(DType::Double, {bins, bands});
  const auto weights = y.mutable_values<double>();

  // The corners of the triangles are evenly spaced in mel, that is in log(1 + hertz / 700).
  const double low = std::log1p(double_input(call, 3) / 700);
  const double high = std::log1p(double_input(call, 4) / 700);
  const auto corner = [&](int64_t index) {
    const double hertz = 700 * std::expm1(low + (high - low) * static_cast<double>(index) /
                                                    static_cast<double>(bands + 2));
    const int64_t bin = checked_size((static_cast<double>(length) + 1) * hertz / rate);
    require(bin < bins, "{} Hz is above half the sample rate", hertz);
    return bin;
  };
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t left = corner(band);
    const int64_t peak = corner(band + 1);
    const int64_t right = corner(band + 2);
    weights[peak * bands + band] = 1;
    for (int64_t bin = left + 1; bin < right; ++bin) {
      const int64_t foot = bin < peak ? left : right;
      weights[bin * bands + band] =
          static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
    }
  }
  call.set_output(0, converted(call, y, type_attribute(call, "output_datatype", DType::Float)));
}

void hamming_window(KernelCall& call) {
  const int64_t size = int_input(call, 0);
  const double alpha = call.node().float_attr("alpha", call.opset() < 29 ? 25.0F / 46 : 0.54F);
  const double beta = call.node().float_attr("beta", call.opset() < 29 ? 21.0F / 46 : 0.46F);
  Tensor y = call.allocate(DType::Double, {size});
  const double step = 2 * std::numbers::pi / (flag(call, "periodic", true) ? size : size - 1);
  for (int64_t i = 0; i < size; ++i) writable<double>(y)[i] = alpha - beta * std::cos(step * i);
  call.set_output(0, converted(call, y, type_attribute(call, "output_datatype", DType::Float)));
}

}  // namespace

void add_signal_kernels(KernelTable& table) {
  table.add({.op = "DFT", .since = 17, .types = {DType::Double}}, dft);
  table.add({.op = "STFT", .since = 17, .types = {DType::Double}}, stft);
  table.add({.op = "HammingWindow", .since = 17}, hamming_window);
  table.add({.op = "MelWeightMatrix", .since = 17}, mel_weight_matrix);
}

}  // namespace onnx_opt::kernels
