// Operators that combine the elements along axes.

#include <algorithm>
#include <cmath>

#include "exec/kernels/support.hpp"
#include "ops/reduction.hpp"

namespace onnx_opt::kernels {
namespace {

template <class T>
struct Lane {
  const T* data;
  int64_t length;
  int64_t stride;

  T operator[](int64_t index) const { return data[index * stride]; }
};

template <class T>
Lane<T> lane_of(const T* data, const Lanes& lanes, int64_t lane) {
  return {lanes.length > 0 ? data + lanes.first(lane) : data, lanes.length, lanes.stride};
}

/// Floats are summed as doubles, so that a long sum keeps its precision.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class Sum, class T, class Term>
Sum sum_of(Lane<T> lane, const Term& term) {
  // Two chains hide the latency of the additions.
  Sum even = 0;
  Sum odd = 0;
  int64_t i = 0;
  for (; i + 1 < lane.length; i += 2) {
    even += term(lane[i]);
    odd += term(lane[i + 1]);
  }
  if (i < lane.length) even += term(lane[i]);
  return even + odd;
}

template <class T>
T extreme_of(Lane<T> lane, bool largest, DType nominal_type) {
  if (lane.length == 0) {
    // The result is the type's own limit, which must survive narrowing.
    if constexpr (std::is_floating_point_v<T>) {
      return (largest ? -1 : 1) * std::numeric_limits<T>::infinity();
    } else {
      if (nominal_type == DType::Bool || !is_signed(nominal_type)) return largest ? 0 : ~T{0};
      const uint64_t top = ~uint64_t{0} >> (65 - bit_width(nominal_type));
      return static_cast<T>(largest ? ~top : top);
    }
  }
  T best = lane[0];
  for (int64_t i = 1; i < lane.length; ++i) {
    best = largest ? larger(best, lane[i]) : smaller(best, lane[i]);
  }
  return best;
}

template <class T>
double log_sum_exp(Lane<T> lane) {
  double shift = lane.length > 0 ? static_cast<double>(extreme_of(lane, true, kDTypeOf<T>)) : 0;
  if (!std::isfinite(shift)) shift = 0;
  return shift + std::log(sum_of<double>(lane, [=](double x) { return std::exp(x - shift); }));
}

enum class Reduction { Sum, Mean, SumSquare, L1, L2, LogSum, LogSumExp, Product, Max, Min };

template <class T>
T reduce_lane(Lane<T> lane, Reduction reduction, DType nominal_type) {
  const auto sum = [&] { return sum_of<Total<T>>(lane, [](Total<T> x) { return x; }); };
  const auto squares = [&] { return sum_of<Total<T>>(lane, [](Total<T> x) { return x * x; }); };
  switch (reduction) {
    case Reduction::Sum:
      return static_cast<T>(sum());
    case Reduction::Mean:
      if constexpr (std::is_integral_v<T>) {
        return lane.length == 0 ? 0 : static_cast<T>(sum()) / static_cast<T>(lane.length);
      } else {
        // ONNX leaves the mean of nothing open; ONNX Runtime gives 0.
        return lane.length == 0 ? 0 : static_cast<T>(sum() / lane.length);
      }
    case Reduction::SumSquare:
      return static_cast<T>(squares());
    case Reduction::L1:
      return static_cast<T>(sum_of<Total<T>>(
          lane, [](T x) { return x > 0 ? static_cast<Total<T>>(x) : -static_cast<Total<T>>(x); }));
    case Reduction::L2:
      return numeric_cast<T>(std::sqrt(squares()));
    case Reduction::LogSum:
      return numeric_cast<T>(std::log(sum()));
    case Reduction::LogSumExp:
      return numeric_cast<T>(log_sum_exp(lane));
    case Reduction::Product: {
      Total<T> result = 1;
      for (int64_t i = 0; i < lane.length; ++i) result *= lane[i];
      return static_cast<T>(result);
    }
    default:
      return extreme_of(lane, reduction == Reduction::Max, nominal_type);
  }
}

Ints reduced_dims(Ints dims, const ops::Reduction& reduction) {
  for (const int64_t axis : reduction.axes) dims[axis] = reduction.keeps_dims ? 1 : -1;
  std::erase(dims, -1);
  return dims;
}

void reduce(KernelCall& call, Reduction reduction) {
  Tensor x = call.input(0);
  const ops::Reduction read = ops::read_reduction(operands_of(call));
  const Ints& axes = read.axes;
  const auto count = std::ssize(axes);
  Tensor& y = call.output(0, x.dtype(), reduced_dims(x.dims(), read));

  int64_t first = axes.empty() ? 0 : axes.front();
  if (!axes.empty() && axes.back() - first >= count) {
    // Axes that are not neighbours are moved to the end.
    Ints order = ops::first_axes(x.rank());
    std::erase_if(order, [&](int64_t axis) { return std::ranges::binary_search(axes, axis); });
    first = std::ssize(order);
    order.insert(order.end(), axes.begin(), axes.end());
    x = permuted(call, x, order);
  }
  const Lanes lanes(x.dims(), first, first + count);
  with_number_type(x.dtype(), [&]<class T>(T) {
    const T* input = x.values<T>().data();
    T* output = y.mutable_values<T>().data();
    parallel_ranges(call, lanes.count, 2 * lanes.length, [&](int64_t begin, int64_t end) {
      for (int64_t lane = begin; lane < end; ++lane) {
        output[lane] = reduce_lane(lane_of(input, lanes, lane), reduction, call.nominal_type());
      }
    });
  });
}

/// For each lane, the position of its largest or smallest element.
Tensor extreme_positions(const KernelCall& call, const Lanes& lanes, bool largest) {
  const Tensor& x = call.input(0);
  const bool prefer_last = flag(call, "select_last_index");
  require(lanes.length > 0 || lanes.count == 0, "the axis is empty");
  Tensor positions = call.allocate(DType::Int64, {lanes.count});
  int64_t* output = positions.mutable_values<int64_t>().data();
  with_number_type(x.dtype(), [&]<class T>(T) {
    const T* input = x.values<T>().data();
    for_each_lane(call, lanes, [&](int64_t index) {
      const Lane<T> lane = lane_of(input, lanes, index);
      int64_t best = 0;
      for (int64_t i = 1; i < lane.length; ++i) {
        const bool better = largest ? lane[i] > lane[best] : lane[i] < lane[best];
        if (better || (prefer_last && lane[i] == lane[best])) best = i;
      }
      output[index] = best;
    });
  });
  return positions;
}

void arg_extreme(KernelCall& call, bool largest) {
  const Tensor& x = call.input(0);
  const ops::Reduction read = ops::read_reduction(operands_of(call));
  const Tensor positions = extreme_positions(call, Lanes(x.dims(), read.axes.at(0)), largest);
  call.set_output(0, positions.reshaped(reduced_dims(x.dims(), read)));
}

void hardmax(KernelCall& call) {
  const Tensor& x = call.input(0);
  const auto [begin, end] = ops::read_normalized_axes(operands_of(call));
  if (x.size() == 0) return call.set_output(0, x);
  const Lanes lanes(x.dims(), begin, end);
  const Tensor positions = extreme_positions(call, lanes, true);
  Tensor hot = call.zeros(DType::UInt8, x.dims());
  int64_t lane = 0;
  for (const int64_t position : positions.values<int64_t>()) {
    hot.mutable_values<uint8_t>()[lanes.first(lane++) + position * lanes.stride] = 1;
  }
  call.set_output(0, converted(call, hot, x.dtype()));
}

void accumulate(KernelCall& call, bool multiply) {
  const Tensor& x = call.input(0);
  const Lanes lanes(x.dims(), checked_axis(int_input(call, 1), x.rank()));
  const bool exclusive = flag(call, "exclusive");
  const bool reverse = flag(call, "reverse");
  Tensor& y = call.output(0, x.dtype(), x.dims());
  with_number_type(x.dtype(), [&]<class T>(T) {
    const T* input = x.values<T>().data();
    T* output = y.mutable_values<T>().data();
    for_each_lane(call, lanes, [&](int64_t lane) {
      const int64_t first = lanes.first(lane);
      Wrapping<T> total = multiply ? 1 : 0;
      for (int64_t i = 0; i < lanes.length; ++i) {
        const int64_t at = first + (reverse ? lanes.length - 1 - i : i) * lanes.stride;
        const Wrapping<T> before = total;
        total = multiply ? total * input[at] : total + input[at];
        output[at] = static_cast<T>(exclusive ? before : total);
      }
    });
  });
}

double log_add_exp(double a, double b) {
  const double top = larger(a, b);
  return std::isfinite(top) ? top + std::log1p(std::exp(-std::abs(a - b))) : top;
}

void log_cum_sum_exp(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Lanes lanes(x.dims(), checked_axis(call.node().int_attr("axis", 0), x.rank()));
  auto* const y = make_output<double>(call, 0, x.dims());
  for_each_lane(call, lanes, [&](int64_t index) {
    const Lane<double> lane = lane_of(elements<double>(x), lanes, index);
    double total = -std::numeric_limits<double>::infinity();
    for (int64_t i = 0; i < lane.length; ++i) {
      y[lanes.first(index) + i * lane.stride] = total = log_add_exp(total, lane[i]);
    }
  });
}

}  // namespace

void add_reduction_kernels(KernelTable& table) {
  const auto add = [&](std::string_view op, Reduction reduction) {
    table.add({.op = op, .types = kNumbers}, [=](KernelCall& call) { reduce(call, reduction); });
  };
  add("ReduceSum", Reduction::Sum);
  add("ReduceMean", Reduction::Mean);
  add("ReduceSumSquare", Reduction::SumSquare);
  add("ReduceL1", Reduction::L1);
  add("ReduceL2", Reduction::L2);
  add("ReduceLogSum", Reduction::LogSum);
  add("ReduceLogSumExp", Reduction::LogSumExp);
  add("ReduceProd", Reduction::Product);
  add("ReduceMax", Reduction::Max);
  add("ReduceMin", Reduction::Min);
  table.add({.op = "ArgMax", .types = kNumbers, .fixed_type_outputs = {0}},
            [](KernelCall& call) { arg_extreme(call, true); });
  table.add({.op = "ArgMin", .types = kNumbers, .fixed_type_outputs = {0}},
            [](KernelCall& call) { arg_extreme(call, false); });
  table.add({.op = "Hardmax", .types = kFloats}, hardmax);
  table.add({.op = "CumSum", .since = 11, .types = kNumbers},
            [](KernelCall& call) { accumulate(call, false); });
  table.add({.op = "LogCumSumExp", .since = 29, .types = {DType::Double}}, log_cum_sum_exp);
  table.add({.op = "CumProd", .since = 26, .types = kNumbers},
            [](KernelCall& call) { accumulate(call, true); });
}

}  // namespace onnx_opt::kernels
