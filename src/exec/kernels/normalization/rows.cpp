// Operators that normalize along trailing axes: Softmax, and the layer and RMS norms.

#include <cmath>

#include "exec/in_place.hpp"
#include "exec/kernels/products/weights.hpp"
#include "ops/reduction.hpp"

namespace onnx_opt::kernels {
namespace {

template <class T>
void log_softmax_row(const T* x, T* y, int64_t count) {
  const Scratch<T> terms(count);
  const T top = loops<T>().maximum(x, count);
  const T total = loops<T>().exponentiate(x, top, terms.data(), count);
  loops<T>().affine(x, top, 1, -std::log(total), y, count);
}

template <class T>
void softmax(KernelCall& call) {
  constexpr int64_t kColumns = 64;
  const Tensor& input = call.input(0);
  const auto [axis, end] = ops::read_normalized_axes(operands_of(call));
  const int64_t outer = product(input.dims(), 0, axis);
  const int64_t count = product(input.dims(), axis, end);
  const int64_t inner = product(input.dims(), end, input.rank());
  const auto normalize = call.node().op == "Softmax" ? softmax_row<T> : log_softmax_row<T>;
  const T* const x = elements<T>(input);
  T* const y = elements_in_place<T>(call);
  if (input.size() == 0) return;
  if (inner == 1) {
    return for_each_index(call, outer, 2 * count,
                          [&](int64_t row) { normalize(x + row * count, y + row * count, count); });
  }
  const int64_t strips = divide_up(inner, kColumns);
  for_each_index(call, outer * strips, count * kColumns, [&](int64_t task) {
    const int64_t first = task % strips * kColumns;
    const int64_t columns = std::min(kColumns, inner - first);
    const int64_t offset = task / strips * count * inner + first;
    const Scratch<T> rows(columns * count);
    loops<T>().transpose(x + offset, inner, rows.data(), count, count, columns);
    for (T* row = rows.data(); row < rows.data() + columns * count; row += count) {
      normalize(row, row, count);
    }
    loops<T>().transpose(rows.data(), count, y + offset, inner, columns, count);
  });
}

/// A layer norm, or if not `centered` an RMS norm, of rows of `width`.
template <class T>
struct RowNorm {
  int64_t width;
  bool centered;
  float epsilon;

  struct Statistics {
    T mean;
    T inverse_deviation;
  };

  /// Takes the variance in a second pass, which stays exact when the mean is large.
  Statistics apply(const T* x, const T* gamma, const T* beta, T* y) const {
    const Loops<T>& math = loops<T>();
    const T mean = centered ? math.sum(x, width) / width : 0;
    const T inverse = 1 / std::sqrt(math.sum_squares(x, mean, width) / width + epsilon);
    math.normalize(x, mean, inverse, gamma, beta, y, width);
    return {mean, inverse};
  }
};

/// A scale or bias, broadcast to one row if it is the same for all, and otherwise to every row.
template <class T>
class RowParameter {
 public:
  RowParameter(const KernelCall& call, const Tensor& parameter, const Ints& dims, int64_t axis) {
    if (!parameter) return;
    const Ints strides = broadcast_strides(parameter.dims(), dims);
    const bool varies = std::any_of(strides.begin(), strides.begin() + axis,
                                    [](int64_t stride) { return stride != 0; });
    Ints target = dims;
    if (!varies) std::fill_n(target.begin(), axis, 1);
    values_ = expanded(call, parameter, target);
    data_ = elements<T>(values_);
    stride_ = varies ? product(dims, axis, dims.size()) : 0;
  }

  const T* row(int64_t index) const { return data_ + index * stride_; }

 private:
  Tensor values_;
  const T* data_ = nullptr;
  int64_t stride_ = 0;
};

/// LayerNormalization returns the mean and the inverse deviation; ONNX Runtime's simplified form
/// only the latter. The result has the type of the scale, which for RMS norms X need not have.
template <class T>
void layer_norm(KernelCall& call) {
  const bool centered = call.node().op == "LayerNormalization";
  const Tensor input = centered ? call.input(0) : converted(call, call.input(0), kDTypeOf<T>);
  const Ints& dims = input.dims();
  const int64_t axis = ops::read_normalized_axes(operands_of(call)).begin;
  const RowNorm<T> norm{product(dims, axis, input.rank()), centered,
                        call.node().float_attr("epsilon", 1e-5F)};
  const RowParameter<T> gamma(call, call.input(1), dims, axis);
  const RowParameter<T> beta(call, call.optional_input(2), dims, axis);
  const T* const x = elements<T>(input);
  T* const y = make_output<T>(call, 0, dims);
  Ints reduced = dims;
  std::fill(reduced.begin() + axis, reduced.end(), 1);
  const auto statistic = [&](size_t index) {
    return call.wants_output(index) ? make_output<float>(call, index, reduced) : nullptr;
  };
  float* const means = centered ? statistic(1) : nullptr;
  float* const inverses = statistic(centered ? 2 : 1);
  if (input.size() == 0 && !means && !inverses) return;
  for_each_index(call, product(dims, 0, axis), norm.width, [&](int64_t row) {
    const int64_t start = row * norm.width;
    const auto statistics = norm.apply(x + start, gamma.row(row), beta.row(row), y + start);
    if (means) means[row] = statistics.mean;
    if (inverses) inverses[row] = statistics.inverse_deviation;
  });
}

void check_skip_operands(const KernelCall& call) {
  const Tensor& input = call.input(0);
  const Tensor& skip = call.input(1);
  require(input.rank() == 2 || input.rank() == 3, "the input has rank {}, but needs 2 or 3",
          input.rank());
  const Ints shared = {input.dim(-2), input.dim(-1)};
  const bool fits = skip.dims() == input.dims() || skip.dims() == shared ||
                    (input.rank() == 3 && skip.dims() == Ints{1, shared[0], shared[1]});
  if (!fits) {
    fail("skip is {}, but must be {} or lack only the batch", list_text(skip.dims()),
         list_text(input.dims()));
  }
  for (const size_t index : {1, 2}) {
    const Value* statistic = call.node().output(index);
    require(!statistic || !statistic->is_used(),
            "ONNX Runtime does not produce output {} on the CPU", index);
  }
}

void skip_layer_norm(KernelCall& call) {
  check_skip_operands(call);
  const Tensor& input = call.input(0);
  const bool centered = call.node().op == "SkipLayerNormalization";
  const int64_t width = input.dim(-1);
  const RowNorm<float> norm{width, centered, call.node().float_attr("epsilon", 1e-12F)};
  require_dims(call.input(2), {width}, "gamma");
  const float* const gamma = elements<float>(call.input(2));
  const float* const beta = centered ? optional_vector<float>(call, 3, width, "beta") : nullptr;
  const float* const bias = optional_vector<float>(call, centered ? 4 : 3, width, "bias");
  const float* const x = elements<float>(input);
  const float* const skip = elements<float>(call.input(1));
  const int64_t skip_size = call.input(1).size();
  auto* const y = make_output<float>(call, 0, input.dims());
  float* const sums = call.wants_output(3) ? make_output<float>(call, 3, input.dims()) : y;
  for (const size_t index : {1, 2}) {
    if (call.wants_output(index)) call.set_output(index, call.zeros(DType::Float, {0}));
  }
  if (input.size() == 0) return;
  for_each_index(call, input.size() / width, 2 * width, [&](int64_t row) {
    const int64_t start = row * width;
    add_rows(x + start, skip + start % skip_size, sums + start, width);
    if (bias) add_rows(sums + start, bias, sums + start, width);
    norm.apply(sums + start, gamma, beta, y + start);
  });
}

/// One table of EmbedLayerNormalization, read a row at a time where it lies.
class Embedding {
 public:
  Embedding(const KernelCall& call, size_t index, int64_t width, std::string_view what)
      : call_(call), table_(call.input(index)), what_(what) {
    require(table_.rank() == 2 && table_.dim(1) == width, "the {} table must have {} columns", what,
            width);
  }

  void add_row(int64_t id, float* sum) const {
    require(id >= 0 && id < table_.dim(0), "{} id {} is outside the table of {} rows", what_, id,
            table_.dim(0));
    const Tensor row = widened(call_, leading_range(table_, id, 1), DType::Float).aligned();
    add_rows(sum, elements<float>(row), sum, row.size());
  }

 private:
  const KernelCall& call_;
  const Tensor& table_;
  std::string_view what_;
};

/// The number of tokens that each row of the mask keeps.
void set_mask_index(KernelCall& call, const Ints& id_dims) {
  Tensor counts = call.zeros(DType::Int32, {id_dims[0]});
  if (const Tensor& mask = call.optional_input(7)) {
    require_dims(mask, id_dims, "mask");
    for (int64_t row = 0; row < id_dims[0]; ++row) {
      const int32_t* const flags = elements<int32_t>(mask) + row * id_dims[1];
      writable<int32_t>(counts)[row] =
          static_cast<int32_t>(std::count(flags, flags + id_dims[1], 1));
    }
  }
  call.set_output(1, std::move(counts));
}

void embed_layer_norm(KernelCall& call) {
  const Tensor& ids = call.input(0, DType::Int32);
  require_rank(ids, 2, "input_ids");
  require_rank(call.input(5), 1, "gamma");
  const int64_t length = ids.dim(1);
  const int64_t width = call.input(5).size();
  require_dims(call.input(6), {width}, "beta");
  require(call.has_input(1) == call.has_input(4), "segment ids and their table must come together");
  if (call.has_input(1)) require_dims(call.input(1), ids.dims(), "segment_ids");
  const Tensor& position_ids = call.optional_input(8);
  if (position_ids && position_ids.dims() != Ints{1, length}) {
    require_dims(position_ids, ids.dims(), "position_ids");
  }
  const Embedding words(call, 2, width, "word");
  const Embedding positions(call, 3, width, "position");
  std::optional<Embedding> segments;
  if (call.has_input(4)) segments.emplace(call, 4, width, "segment");

  const RowNorm<float> norm{width, true, call.node().float_attr("epsilon", 1e-12F)};
  Tensor sums = call.zeros(DType::Float, {ids.dim(0), length, width});
  auto* const y = make_output<float>(call, 0, sums.dims());
  for (int64_t token = 0; token < ids.size(); ++token) {
    float* const sum = writable<float>(sums) + token * width;
    words.add_row(elements<int32_t>(ids)[token], sum);
    positions.add_row(position_ids ? elements<int32_t>(position_ids)[token % position_ids.size()]
                                   : token % length,
                      sum);
    if (segments) segments->add_row(elements<int32_t>(call.input(1))[token], sum);
    norm.apply(sum, elements<float>(call.input(5)), elements<float>(call.input(6)),
               y + token * width);
  }
  set_mask_index(call, ids.dims());
  call.set_output(2, std::move(sums));
}

}  // namespace

void add_row_norm_kernels(KernelTable& table) {
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    table.add({.op = op, .types = kFloats}, by_type(softmax<float>, softmax<double>));
  }
  for (const char* op :
       {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}) {
    table.add({.op = op, .types = kFloats, .typed_input = 1, .fixed_type_outputs = {1, 2}},
              by_type(layer_norm<float>, layer_norm<double>, 1));
  }
  for (const char* op :
       {"com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"}) {
    table.add({.op = op, .types = kFloat32, .fixed_type_outputs = {1, 2}}, skip_layer_norm);
  }
  table.add({.op = "com.microsoft.EmbedLayerNormalization",
             .types = kFloat32,
             .typed_input = 5,
             .fixed_type_outputs = {1},
             .raw_inputs = {2, 3, 4}},
            embed_layer_norm);
}

}  // namespace onnx_opt::kernels
