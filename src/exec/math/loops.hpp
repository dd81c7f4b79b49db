#pragma once

// Every instruction set's build includes this header, so it holds data only: a function defined
// here would be one symbol with several encodings.

#include <cstdint>

namespace onnx_opt::kernels {

/// The rows of a product that are computed together, in registers.
inline constexpr int64_t kTileRows = 6;
/// The panels that a product of one row reads side by side.
inline constexpr int64_t kStreams = 4;
/// Winograd's F(4x4, 3x3) turns 6x6 inputs into 4x4 outputs with 36 multiplications.
inline constexpr int64_t kWinogradOutput = 4;
inline constexpr int64_t kWinogradInput = 6;
inline constexpr int64_t kWinogradPoints = kWinogradInput * kWinogradInput;

/// c = alpha * a b (+ c) (+ biases), on blocks small enough for the cache. `b` is read in panels of
/// Loops::panel adjacent columns, and each of its rows up to the next multiple of Loops::lanes.
/// `a` and `b` may have any alignment.
template <class T>
struct BlockProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const T* a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  const T* b;
  int64_t b_depth_stride;
  int64_t b_panel_stride;
  T* c;
  int64_t c_row_stride;
  T alpha = 1;
  bool accumulate = false;
  const T* column_bias = nullptr;
  const T* row_bias = nullptr;
  /// Memory that the next product will read, which is fetched while this one computes.
  const T* upcoming = nullptr;
  int64_t upcoming_size = 0;
};

/// An elementwise function of one tensor.
struct Activation {
  enum class Kind {
    Identity,
    Relu,
    LeakyRelu,
    /// To [alpha, beta].
    Clip,
    Sigmoid,
    HardSigmoid,
    HardSwish,
    Tanh,
    Erf,
    Gelu,
    GeluTanh,
    /// x * sigmoid(alpha * x)
    Swish,
    Elu,
    Softplus,
    /// alpha * tanh(x / alpha)
    SoftCap,
  };
  Kind kind = Kind::Identity;
  float alpha = 0;
  float beta = 0;
};

enum class Arithmetic { Add, Sub, Mul, Div, Max };

/// A stretch of consecutive window positions at which one tap of the kernel lies inside the input.
struct TapRun {
  int64_t tap;
  /// The first position, counted from the start of the block that the run belongs to.
  int64_t position;
  /// The pixel that the tap covers there. It advances by the window's last stride.
  int64_t pixel;
  int64_t length;
};

enum class TapReduction { Sum, Max, WeightedSum };

/// The inner loops of the kernels, built for one instruction set. An output may be one of the
/// inputs, except in products, transpositions and transforms.
template <class T>
struct Loops {
  const char* name;
  /// Elements in a vector register.
  int64_t lanes;
  /// Columns in a panel: a multiple of `lanes`.
  int64_t panel;

  void (*multiply)(const BlockProduct<T>& product);
  /// Copies a matrix at any alignment, one of whose strides is 1, to [panels][depth][panel], padded
  /// with zeros.
  void (*pack)(const T* b, int64_t depth_stride, int64_t column_stride, int64_t depth,
               int64_t columns, T* panels);
  /// Moves bits unchanged, from any alignment. `rows` and `columns` are those of `from`.
  void (*transpose)(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
                    int64_t columns);

  void (*activate)(const Activation& activation, const T* x, T* y, int64_t count);
  /// A step is 1, or 0 for an operand that repeats its first element; not both are 0.
  void (*combine)(Arithmetic operation, const T* a, int64_t a_step, const T* b, int64_t b_step,
                  T* y, int64_t count);
  /// Ignores NaN, and is never below the lowest finite number.
  T (*maximum)(const T* x, int64_t count);
  /// y = exp(x - top), where no x exceeds `top`. Returns the sum of y.
  T (*exponentiate)(const T* x, T top, T* y, int64_t count);
  double (*sum)(const T* x, int64_t count);
  /// The sum of (x - center)^2.
  double (*sum_squares)(const T* x, T center, int64_t count);
  /// y = (x - center) * scale + shift
  void (*affine)(const T* x, T center, T scale, T shift, T* y, int64_t count);
  /// y = (x - center) * scale * gamma + beta, where `beta` may be null.
  void (*normalize)(const T* x, T center, T scale, const T* gamma, const T* beta, T* y,
                    int64_t count);
  /// Turns each pair (x[i], x[half + i]) by the angle with cos[i] and sin[i]. Not in place.
  void (*rotate)(const T* x, const T* cos, const T* sin, T* y, int64_t half);

  // The rest works on channels-last data, in which each pixel is one panel of channels.

  /// Folds the pixels of each run into its positions. `weights` is [taps][panel].
  void (*reduce_taps)(TapReduction reduction, const TapRun* runs, int64_t run_count,
                      const T* pixels, int64_t pixel_step, const T* weights, T* positions);
  /// From [channels][9][panel] to [36][channels][panel].
  void (*winograd_weights)(const T* taps, int64_t channels, T* points, int64_t point_stride);
  /// From six rows of pixels to [36][tiles][panel].
  void (*winograd_input)(const T* pixels, int64_t row_stride, int64_t tiles, T* points,
                         int64_t point_stride, int64_t tile_stride);
  /// From [36][tiles][panel] to four rows of pixels, adding a panel of `bias`.
  void (*winograd_output)(const T* points, int64_t point_stride, int64_t tile_stride, int64_t tiles,
                          const T* bias, T* pixels, int64_t row_stride);
};

/// The fastest build that this processor runs. Only the baseline is built for double.
template <class T>
const Loops<T>& loops();
template <>
const Loops<float>& loops<float>();
template <>
const Loops<double>& loops<double>();

}  // namespace onnx_opt::kernels
