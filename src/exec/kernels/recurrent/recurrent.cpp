// RNN, GRU, LSTM and its quantized form: one driver over time, and a cell for each.

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "exec/kernels/quantization/quantization.hpp"
#include "exec/kernels/support.hpp"
#include "exec/math/product.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

struct Activation {
  std::string_view name;
  float (*function)(float x, float alpha, float beta);
  /// How many of alpha and beta it takes.
  int parameters = 0;
  float alpha = 0;
  float beta = 0;

  float operator()(float x) const { return function(x, alpha, beta); }
};

constexpr std::array<Activation, 11> kActivations{{
    {"sigmoid", [](float x, float, float) { return 1 / (1 + std::exp(-x)); }},
    {"tanh", [](float x, float, float) { return std::tanh(x); }},
    {"relu", [](float x, float, float) { return std::max(x, 0.0F); }},
    {"softsign", [](float x, float, float) { return x / (1 + std::abs(x)); }},
    {"softplus",
     [](float x, float, float) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }},
    {"leakyrelu", [](float x, float a, float) { return x < 0 ? a * x : x; }, 1, 0.01F},
    {"thresholdedrelu", [](float x, float a, float) { return x > a ? x : 0; }, 1, 1},
    {"elu", [](float x, float a, float) { return x < 0 ? a * std::expm1(x) : x; }, 1, 1},
    {"affine", [](float x, float a, float b) { return a * x + b; }, 2, 1, 0},
    {"scaledtanh", [](float x, float a, float b) { return a * std::tanh(b * x); }, 2, 1, 1},
    {"hardsigmoid", [](float x, float a, float b) { return std::clamp(a * x + b, 0.0F, 1.0F); }, 2,
     0.2F, 0.5F},
}};

/// For all directions. Those that take an alpha or a beta consume the lists in order.
std::vector<Activation> read_activations(const Node& node, const std::vector<std::string>& defaults,
                                         int64_t directions) {
  const auto* given = node.attribute<std::vector<std::string>>("activations");
  const size_t count = defaults.size() * directions;
  require(!given || given->size() >= count, "there must be {} activations", count);
  const auto take_next = [&](std::string_view attribute, size_t& used, float& value) {
    const auto* values = node.attribute<std::vector<float>>(attribute);
    if (values && used < values->size()) value = (*values)[used++];
  };
  std::vector<Activation> activations;
  size_t alphas = 0;
  size_t betas = 0;
  for (size_t i = 0; i < count; ++i) {
    std::string name = given ? (*given)[i] : defaults[i % defaults.size()];
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* known = std::ranges::find(kActivations, name, &Activation::name);
    if (known == kActivations.end())
      fail<Unsupported>("the activation '{}' is not supported", name);
    Activation& activation = activations.emplace_back(*known);
    if (activation.parameters > 0) take_next("activation_alpha", alphas, activation.alpha);
    if (activation.parameters > 1) take_next("activation_beta", betas, activation.beta);
  }
  return activations;
}

/// One direction's weights, and the state of the whole batch.
struct Cell {
  int64_t batch;
  int64_t hidden;
  /// [gate * hidden, hidden]
  const float* recurrence;
  const float* recurrence_bias;
  const float* peepholes;
  const Activation* activations;
  float clip;
  /// linear_before_reset for a GRU, input_forget for an LSTM.
  bool variant;
  ThreadPool* threads;
  std::vector<float> h;
  std::vector<float> c;

  float activate(size_t index, float x) const {
    return activations[index](smaller(larger(x, -clip), clip));
  }

  /// `state` times the recurrent weights of some gates, with their bias: [batch, count * hidden].
  std::vector<float> recur(const std::vector<float>& state, int64_t first_gate,
                           int64_t count) const {
    std::vector<float> result(batch * count * hidden);
    const float* weights = recurrence + first_gate * hidden * hidden;
    multiply(Product<float>{.a = Matrix<float>::dense(state.data(), batch, hidden),
                            .b = Matrix<float>::dense(weights, count * hidden, hidden).transposed(),
                            .c = result.data(),
                            .c_row_stride = count * hidden,
                            .column_bias = recurrence_bias + first_gate * hidden},
             threads);
    return result;
  }
};

// Each advances the cell by one step. `x` is the input's share of the gates: [batch, gate, hidden].

void rnn_step(Cell& cell, const float* x) {
  const std::vector<float> recurrent = cell.recur(cell.h, 0, 1);
  for (size_t i = 0; i < cell.h.size(); ++i) cell.h[i] = cell.activate(0, x[i] + recurrent[i]);
}

void gru_step(Cell& cell, const float* x) {
  const int64_t n = cell.hidden;
  const std::vector<float> recurrent = cell.recur(cell.h, 0, 2);
  const auto gate = [&](int64_t index, int64_t i) {
    return cell.activate(
        0, x[(i / n * 3 + index) * n + i % n] + recurrent[(i / n * 2 + index) * n + i % n]);
  };
  const auto apply_reset = [&](std::vector<float> values) {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] *= gate(1, i);
    return values;
  };
  const std::vector<float> carried =
      cell.variant ? apply_reset(cell.recur(cell.h, 2, 1)) : cell.recur(apply_reset(cell.h), 2, 1);
  for (int64_t i = 0; i < std::ssize(cell.h); ++i) {
    const float update = gate(0, i);
    const float candidate = cell.activate(1, x[(i / n * 3 + 2) * n + i % n] + carried[i]);
    cell.h[i] = (1 - update) * candidate + update * cell.h[i];
  }
}

void lstm_step(Cell& cell, const float* x) {
  enum Gate { kInput, kOutput, kForget, kCandidate };
  const int64_t n = cell.hidden;
  const std::vector<float> recurrent = cell.recur(cell.h, 0, 4);
  for (int64_t row = 0; row < cell.batch; ++row) {
    for (int64_t i = 0; i < n; ++i) {
      float& c = cell.c[row * n + i];
      const auto sum = [&](Gate gate) {
        const int64_t at = (row * 4 + gate) * n + i;
        return x[at] + recurrent[at];
      };
      const auto opening = [&](Gate gate) {
        return cell.activate(0, sum(gate) + cell.peepholes[gate * n + i] * c);
      };
      const float input = opening(kInput);
      const float forget = cell.variant ? 1 - input : opening(kForget);
      c = forget * c + input * cell.activate(1, sum(kCandidate));
      cell.h[row * n + i] = opening(kOutput) * cell.activations[2](c);
    }
  }
}

void quantized_lstm_step(Cell& cell, const float* x) {
  round_to_bytes(cell.h);
  lstm_step(cell, x);
}

struct Kind {
  int64_t gates;
  std::vector<std::string> activations;
  std::string_view variant_attribute;
  void (*step)(Cell& cell, const float* x);
  /// Whether the weights are codes, and what they multiply is rounded to 8 bits first.
  bool is_quantized = false;
};

/// Works in the layout with time first, and converts from and to the other.
class Recurrence {
 public:
  Recurrence(KernelCall& call, const Kind& kind)
      : call_(call),
        kind_(kind),
        batch_first_(flag(call, "layout")),
        direction_(choice<Direction>(call, "direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == Direction::Both ? 2 : 1),
        activations_(read_activations(call.node(), kind.activations, directions_)) {
    require_rank(call.input(0), 3, "X");
    w_ = weights(1, 8);
    r_ = weights(2, 10);
    require_rank(r_, 3, "R");
    x_ = swap_layout(call.input(0));
    if (kind.is_quantized) {
      x_ = copy_of(call, x_);
      round_to_bytes(x_.mutable_values<float>());
    }
    steps_ = x_.dim(0);
    batch_ = x_.dim(1);
    hidden_ = r_.dim(2);
    width_ = checked_product(kind.gates, hidden_);
    require_dims(w_, {directions_, width_, x_.dim(2)}, "W");
    require_dims(r_, {directions_, width_, hidden_}, "R");
    bias_ = operand(3, {directions_, 2 * width_}, "B");
    peepholes_ = operand(7, {directions_, 3 * hidden_}, "P");
    h_ = state(5, "initial_h");
    c_ = state(6, "initial_c");
    y_ = call.zeros(DType::Float, {steps_, directions_, batch_, hidden_});
  }

  void run() {
    if (h_.size() > 0) {
      read_lengths();
      for (int64_t direction = 0; direction < directions_; ++direction) run_direction(direction);
    }
    call_.set_output(0, batch_first_ ? permuted(call_, y_, {2, 0, 1, 3}) : y_);
    call_.set_output(1, swap_layout(h_));
    call_.set_output(2, swap_layout(c_));
  }

 private:
  enum class Direction { Forward, Reverse, Both };

  Tensor swap_layout(const Tensor& tensor) const {
    return batch_first_ ? permuted(call_, tensor, {1, 0, 2}) : tensor;
  }

  /// Codes lie transposed, with a scale and a zero point for each direction or each of its columns.
  Tensor weights(size_t index, size_t scale) const {
    if (!kind_.is_quantized) return call_.input(index, DType::Float);
    require_rank(call_.input(index), 3, "each weight");
    const auto by_direction = [&](size_t input) {
      const Tensor values = converted(call_, call_.input(input), DType::Float);
      return values.reshaped({directions_, 1, values.size() / directions_});
    };
    const Tensor codes = converted(call_, call_.input(index), DType::Float);
    return permuted(call_, dequantized(call_, codes, by_direction(scale), by_direction(scale + 1)),
                    {0, 2, 1});
  }

  /// Zeros if omitted.
  Tensor operand(size_t index, const Ints& dims, std::string_view name) const {
    if (!call_.has_input(index)) return call_.zeros(DType::Float, dims);
    require_dims(call_.input(index, DType::Float), dims, name);
    return call_.input(index);
  }

  Tensor state(size_t index, std::string_view name) const {
    const Ints dims =
        batch_first_ ? Ints{batch_, directions_, hidden_} : Ints{directions_, batch_, hidden_};
    return copy_of(call_, swap_layout(operand(index, dims, name)));
  }

  void read_lengths() {
    lengths_ = call_.has_input(4) ? ints_input(call_, 4) : Ints(batch_, steps_);
    require(std::ssize(lengths_) == batch_, "sequence_lens must have {} entries", batch_);
    for (const int64_t length : lengths_) {
      require(length >= 0 && length <= steps_, "the length {} is out of range", length);
    }
  }

  /// The input's share of every gate at every step, as one large product.
  Tensor projected_inputs(int64_t direction) const {
    const Tensor matrix = narrowed(call_, w_, 0, direction, 1).reshaped({width_, x_.dim(2)});
    const Tensor bias = copy_view(call_, bias_, {width_}, {1}, 2 * width_ * direction);
    return run_operator(call_, "Gemm", {x_.reshaped({steps_ * batch_, x_.dim(2)}), matrix, bias},
                        {{"transB", int64_t{1}}});
  }

  void run_direction(int64_t direction) {
    const int64_t size = batch_ * hidden_;
    float* h = h_.mutable_values<float>().data() + direction * size;
    float* c = c_.mutable_values<float>().data() + direction * size;
    Cell cell{.batch = batch_,
              .hidden = hidden_,
              .recurrence = r_.values<float>().data() + direction * width_ * hidden_,
              .recurrence_bias = bias_.values<float>().data() + (2 * direction + 1) * width_,
              .peepholes = peepholes_.values<float>().data() + direction * 3 * hidden_,
              .activations = &activations_[direction * kind_.activations.size()],
              .clip = call_.node().float_attr("clip", std::numeric_limits<float>::infinity()),
              .variant = flag(call_, kind_.variant_attribute),
              .threads = &call_.threads()};
    const Tensor inputs = projected_inputs(direction);
    const bool backwards = direction_ == Direction::Reverse || direction == 1;
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t time = backwards ? steps_ - 1 - step : step;
      cell.h.assign(h, h + size);
      cell.c.assign(c, c + size);
      kind_.step(cell, inputs.values<float>().data() + time * batch_ * width_);
      // A sequence that is shorter than `time` keeps its state, and its output stays zero.
      float* y = y_.mutable_values<float>().data() + (time * directions_ + direction) * size;
      for (int64_t first = 0; first < size; first += hidden_) {
        if (time >= lengths_[first / hidden_]) continue;
        std::copy_n(&cell.h[first], hidden_, y + first);
        std::copy_n(&cell.h[first], hidden_, h + first);
        std::copy_n(&cell.c[first], hidden_, c + first);
      }
    }
  }

  KernelCall& call_;
  const Kind& kind_;
  bool batch_first_;
  Direction direction_;
  int64_t directions_;
  std::vector<Activation> activations_;
  int64_t steps_ = 0;
  int64_t batch_ = 0;
  int64_t hidden_ = 0;
  /// Of all gates together.
  int64_t width_ = 0;
  Ints lengths_;
  Tensor x_, w_, r_, bias_, peepholes_, h_, c_, y_;
};

}  // namespace

void add_recurrent_kernels(KernelTable& table) {
  const auto add = [&](std::string_view op, const Kind& kind) {
    table.add({.op = op, .since = kind.is_quantized ? 1 : 7, .types = kFloat32},
              [kind](KernelCall& call) { Recurrence(call, kind).run(); });
  };
  add("RNN", {1, {"Tanh"}, "", rnn_step});
  add("GRU", {3, {"Sigmoid", "Tanh"}, "linear_before_reset", gru_step});
  add("LSTM", {4, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", lstm_step});
  add("com.microsoft.DynamicQuantizeLSTM",
      {4, {"Sigmoid", "Tanh", "Tanh"}, "input_forget", quantized_lstm_step, true});
}

}  // namespace onnx_opt::kernels
