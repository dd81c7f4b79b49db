// Einsum, as a chain of MatMuls, and Det.

#include <algorithm>
#include <cctype>
#include <cmath>

#include "exec/kernels/support.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

/// A tensor with a label on each axis: a letter, or a negative number for the axes of an ellipsis,
/// counted from its end.
struct Term {
  Tensor tensor;
  Ints labels;

  bool has(int64_t label) const { return std::ranges::count(labels, label) > 0; }
  int64_t size_of(int64_t label) const {
    return tensor.dim(std::ranges::find(labels, label) - labels.begin());
  }
};

Ints parse_labels(std::string_view letters, int64_t ellipsis_rank) {
  Ints labels;
  for (size_t i = 0; i < letters.size(); ++i) {
    if (letters.substr(i).starts_with("...")) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else {
      require(std::isalpha(static_cast<unsigned char>(letters[i])) != 0, "'{}' is not a valid term",
              letters);
      labels.push_back(letters[i]);
    }
  }
  return labels;
}

/// The labels that occur once, in alphabetical order after those of the ellipsis.
Ints implied_labels(const std::vector<Term>& terms) {
  Ints all;
  for (const Term& term : terms) all.insert(all.end(), term.labels.begin(), term.labels.end());
  std::ranges::sort(all);
  Ints labels;
  for (const int64_t label : all) {
    const bool is_new = labels.empty() || labels.back() != label;
    if (is_new && (label < 0 || std::ranges::count(all, label) == 1)) labels.push_back(label);
  }
  return labels;
}

/// One axis for each of `labels`, which must include all of the term's. A repeated label gives the
/// diagonal.
Term arranged(const KernelCall& call, const Term& term, const Ints& labels) {
  const Ints source_strides = strides_of(term.tensor.dims());
  Ints dims;
  Ints strides;
  for (const int64_t label : labels) {
    dims.push_back(term.size_of(label));
    strides.push_back(0);
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      if (term.labels[axis] != label) continue;
      require(term.tensor.dims()[axis] == dims.back(), "axes with one label differ in size");
      if (term.tensor.size() > 0) strides.back() += source_strides[axis];
    }
  }
  return {copy_view(call, term.tensor, dims, strides), labels};
}

/// The labels of `term` that `wanted` accepts, each once.
Ints labels_where(const Term& term, const std::function<bool(int64_t)>& wanted) {
  Ints labels;
  for (const int64_t label : term.labels) {
    if (wanted(label) && std::ranges::count(labels, label) == 0) labels.push_back(label);
  }
  return labels;
}

Ints joined(std::initializer_list<Ints> lists) {
  Ints all;
  for (const Ints& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Ints sizes_of(const Term& term, const Ints& labels) {
  Ints sizes;
  for (const int64_t label : labels) sizes.push_back(term.size_of(label));
  return sizes;
}

/// Sums over every label but `kept`, and puts those in order.
Term summed(const KernelCall& call, const Term& term, const Ints& kept) {
  const Ints dropped =
      labels_where(term, [&](int64_t label) { return std::ranges::count(kept, label) == 0; });
  Term result = arranged(call, term, joined({kept, dropped}));
  if (dropped.empty()) return result;
  const Ints dims = sizes_of(term, kept);
  const Tensor rows =
      result.tensor.reshaped({element_count(dims), element_count(sizes_of(term, dropped))});
  return {run_operator(call, "ReduceSum", {rows, Tensor::list({1})}).reshaped(dims), kept};
}

/// A batch of matrix products that sums over the shared labels which are not `needed` later.
Term contracted(const KernelCall& call, Term a, Term b,
                const std::function<bool(int64_t)>& needed) {
  const Ints batch = labels_where(a, [&](int64_t label) { return b.has(label) && needed(label); });
  const Ints inner = labels_where(a, [&](int64_t label) { return b.has(label) && !needed(label); });
  const Ints rows = labels_where(a, [&](int64_t label) { return !b.has(label) && needed(label); });
  const Ints columns =
      labels_where(b, [&](int64_t label) { return !a.has(label) && needed(label); });
  a = summed(call, a, joined({batch, rows, inner}));
  b = summed(call, b, joined({batch, inner, columns}));

  const Ints inner_dims = broadcast_dims(sizes_of(a, inner), sizes_of(b, inner));
  const Ints row_dims = sizes_of(a, rows);
  const Ints column_dims = sizes_of(b, columns);
  const auto matrices = [&](const Term& term, const Ints& first, const Ints& second) {
    const Ints outer = sizes_of(term, batch);
    return expanded(call, term.tensor, joined({outer, first, second}))
        .reshaped(joined({outer, {element_count(first), element_count(second)}}));
  };
  const Tensor y = run_operator(
      call, "MatMul", {matrices(a, row_dims, inner_dims), matrices(b, inner_dims, column_dims)});
  const Ints batch_dims(y.dims().begin(), y.dims().end() - 2);
  return {y.reshaped(joined({batch_dims, row_dims, column_dims})), joined({batch, rows, columns})};
}

std::vector<Term> parse_terms(const KernelCall& call, std::string_view left) {
  std::vector<Term> terms;
  for (size_t begin = 0; begin <= left.size();) {
    const size_t end = std::min(left.find(',', begin), left.size());
    const std::string_view letters = left.substr(begin, end - begin);
    const Tensor& tensor = call.input(terms.size(), call.input(0).dtype());
    const Ints labels = parse_labels(letters, tensor.rank() - std::ssize(parse_labels(letters, 0)));
    require(std::ssize(labels) == tensor.rank(), "'{}' does not fit rank {}", letters,
            tensor.rank());
    terms.push_back({tensor, labels});
    begin = end + 1;
  }
  require(terms.size() == call.input_count(), "the equation has {} terms for {} inputs",
          terms.size(), call.input_count());
  return terms;
}

void einsum(KernelCall& call) {
  std::string equation = call.node().string_attr("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Term> terms = parse_terms(call, std::string_view(equation).substr(0, arrow));
  Ints wanted = implied_labels(terms);
  if (arrow != std::string::npos) {
    const int64_t ellipsis_rank = wanted.empty() ? 0 : std::max<int64_t>(-wanted.front(), 0);
    wanted = parse_labels(std::string_view(equation).substr(arrow + 2), ellipsis_rank);
  }

  Term result = terms.front();
  for (auto next = terms.begin() + 1; next != terms.end(); ++next) {
    result = contracted(call, result, *next, [&](int64_t label) {
      return std::ranges::count(wanted, label) > 0 ||
             std::any_of(next + 1, terms.end(),
                         [&](const Term& later) { return later.has(label); });
    });
  }
  for (const int64_t label : wanted) {
    require(result.has(label) && std::ranges::count(wanted, label) == 1,
            "the output of '{}' repeats a label or has one that no input has", equation);
  }
  call.set_output(0, summed(call, result, wanted).tensor);
}

/// By Gaussian elimination with row pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix + index * size; };
  double result = 1;
  for (int64_t step = 0; step < size && result != 0; ++step) {
    int64_t pivot = step;
    for (int64_t i = step + 1; i < size; ++i) {
      if (std::abs(row(i)[step]) > std::abs(row(pivot)[step])) pivot = i;
    }
    if (pivot != step) std::swap_ranges(row(step), row(step + 1), row(pivot));
    result *= pivot != step ? -row(step)[step] : row(step)[step];
    for (int64_t i = step + 1; i < size; ++i) {
      const double factor = row(i)[step] / row(step)[step];
      for (int64_t j = step; j < size; ++j) row(i)[j] -= factor * row(step)[j];
    }
  }
  return result;
}

void det(KernelCall& call) {
  Tensor x = copy_of(call, call.input(0));
  require(x.rank() >= 2 && x.dim(-1) == x.dim(-2), "the input must hold square matrices");
  double* matrix = x.mutable_values<double>().data();
  const int64_t size = x.dim(-1);
  Tensor& y = call.output(0, DType::Double, {x.dims().begin(), x.dims().end() - 2});
  for (double& result : y.mutable_values<double>()) {
    result = determinant(matrix, size);
    matrix += size * size;
  }
}

}  // namespace

void add_linear_algebra_kernels(KernelTable& table) {
  table.add({.op = "Einsum", .since = 12, .types = kNumbers}, einsum);
  table.add({.op = "Det", .since = 11, .types = {DType::Double}}, det);
}

}  // namespace onnx_opt::kernels
