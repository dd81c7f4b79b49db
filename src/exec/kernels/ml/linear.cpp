// Linear models and support vector machines.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "exec/kernels/ml/ml.hpp"

namespace onnx_opt::kernels {
namespace {

using Row = std::span<const double>;

double dot(Row a, Row b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

/// An attribute that must hold `rows` rows of `columns` numbers.
Numbers matrix(const Node& node, std::string_view attribute, int64_t rows, int64_t columns) {
  Numbers numbers = listed_numbers(node, {attribute});
  require(!numbers.empty() && rows > 0 && std::ssize(numbers) == checked_product(rows, columns),
          "{} holds {} numbers, not {} times {}", attribute, numbers.size(), rows, columns);
  return numbers;
}

Numbers affine(const Numbers& coefficients, Numbers intercepts, Row sample) {
  for (size_t row = 0; row < intercepts.size(); ++row) {
    intercepts[row] += dot(sample, Row(coefficients).subspan(row * sample.size()));
  }
  return intercepts;
}

void linear_regressor(KernelCall& call) {
  const Samples samples(call);
  const int64_t targets = call.node().int_attr("targets", 1);
  const Numbers coefficients = matrix(call.node(), "coefficients", targets, samples.features);
  Numbers intercepts = listed_numbers(call.node(), {"intercepts"});
  if (std::ssize(intercepts) != targets) intercepts.assign(targets, 0);
  const Transform transform = post_transform(call);
  regress(call, samples, targets, [&](Row sample) -> Prediction {
    return {transformed(affine(coefficients, intercepts, sample), transform)};
  });
}

void linear_classifier(KernelCall& call) {
  const Node& node = call.node();
  const Samples samples(call);
  const Tensor classes = required_list(node, {"classlabels_ints", "classlabels_strings"});
  Numbers intercepts = listed_numbers(node, {"intercepts"});
  if (intercepts.empty()) intercepts.resize(classes.size());
  const Numbers coefficients = matrix(node, "coefficients", intercepts.size(), samples.features);
  const Transform transform = post_transform(call);
  classify(call, samples, classes, classes.size(), [&](Row sample) -> Prediction {
    const Numbers scores = affine(coefficients, intercepts, sample);
    if (scores.size() > 1) return {transformed(scores, transform), best_of(scores)};
    return {two_sided(scores[0], true, transform), scores[0] > 0 ? 1 : 0};
  });
}

class SupportVectors {
 public:
  SupportVectors(const KernelCall& call, int64_t count, int64_t features)
      : kernel_(choice<Kind>(call, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})),
        vectors_(matrix(call.node(), "support_vectors", count, features)),
        parameters_(listed_numbers(call.node(), {"kernel_params"})) {
    parameters_.resize(3);
  }

  /// The kernel function of the sample and each vector.
  Numbers similarities(Row sample) const {
    Numbers results;
    for (size_t first = 0; first < vectors_.size(); first += sample.size()) {
      results.push_back(similarity(sample, Row(vectors_).subspan(first, sample.size())));
    }
    return results;
  }

 private:
  enum class Kind { Linear, Polynomial, Radial, Sigmoid };

  double similarity(Row a, Row b) const {
    const double gamma = parameters_[0];
    if (kernel_ == Kind::Linear) return dot(a, b);
    if (kernel_ == Kind::Radial) {
      double distance = 0;
      for (size_t i = 0; i < a.size(); ++i) distance += (a[i] - b[i]) * (a[i] - b[i]);
      return std::exp(-gamma * distance);
    }
    const double shifted = gamma * dot(a, b) + parameters_[1];
    return kernel_ == Kind::Sigmoid ? std::tanh(shifted) : std::pow(shifted, parameters_[2]);
  }

  Kind kernel_;
  Numbers vectors_;
  /// gamma, coef0 and degree
  Numbers parameters_;
};

double first_rho(const Node& node) { return required_list(node, {"rho"}).double_at(0); }

void svm_regressor(KernelCall& call) {
  const Samples samples(call);
  const int64_t count = call.node().int_attr("n_supports", 0);
  std::optional<SupportVectors> vectors;
  if (count > 0) vectors.emplace(call, count, samples.features);
  const Numbers weights =
      matrix(call.node(), "coefficients", 1, vectors ? count : samples.features);
  const double rho = first_rho(call.node());
  const bool one_class = flag(call, "one_class");
  regress(call, samples, 1, [&](Row sample) -> Prediction {
    const double score = rho + dot(weights, vectors ? Row(vectors->similarities(sample)) : sample);
    return {{!one_class ? score : score > 0 ? 1 : -1}};
  });
}

/// Each class's probability, given `beats[i][j]`: that of i if the choice is between i and j. This
/// is the second method of Wu, Lin and Weng, which minimizes p'Qp, with libsvm's stopping rule.
Numbers coupled_probabilities(const std::vector<Numbers>& beats) {
  constexpr int kMaxSweeps = 100;
  const size_t count = beats.size();
  std::vector<Numbers> q(count, Numbers(count));
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < count; ++j) {
      if (i != j) q[i][j] = -beats[j][i] * beats[i][j];
      q[i][i] += beats[j][i] * beats[j][i];
    }
  }
  Numbers p(count, 1.0 / count);
  // At the minimum, every entry of Qp equals p'Qp.
  const auto shortfalls = [&] {
    Numbers entries;
    for (const Numbers& row : q) entries.push_back(dot(row, p));
    const double mean = dot(p, entries);
    for (double& entry : entries) entry = mean - entry;
    return entries;
  };
  const auto is_small = [&](double shortfall) { return std::abs(shortfall) < 0.005 / count; };
  for (int sweep = 0; sweep < kMaxSweeps && !std::ranges::all_of(shortfalls(), is_small); ++sweep) {
    for (size_t i = 0; i < count; ++i) {
      const double step = shortfalls()[i] / q[i][i];
      p[i] += step;
      for (double& probability : p) probability /= 1 + step;
    }
  }
  return p;
}

/// One machine for each pair of classes, which vote.
class PairwiseMachines {
 public:
  PairwiseMachines(const KernelCall& call, int64_t classes, int64_t features)
      : classes_(classes),
        pairs_(classes * (classes - 1) / 2),
        starts_(vector_starts(call.node(), classes)),
        vectors_(call, starts_.back(), features),
        coefficients_(matrix(call.node(), "coefficients", classes - 1, starts_.back())),
        rho_(matrix(call.node(), "rho", 1, pairs_)),
        transform_(post_transform(call)) {
    if (!listed(call.node(), {"prob_a"})) return;
    slopes_ = matrix(call.node(), "prob_a", 1, pairs_);
    offsets_ = matrix(call.node(), "prob_b", 1, pairs_);
  }

  int64_t width() const { return slopes_.empty() && classes_ > 2 ? pairs_ : classes_; }

  Prediction operator()(Row sample) const {
    const Numbers similarities = vectors_.similarities(sample);
    // The coefficients of a class's vectors have a row for each other class.
    const auto support = [&](int64_t own, int64_t row) {
      return dot(Row(similarities).subspan(starts_[own], starts_[own + 1] - starts_[own]),
                 Row(coefficients_).subspan(row * starts_.back() + starts_[own]));
    };
    Numbers margins;
    Numbers votes(classes_);
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) {
        margins.push_back(support(i, j - 1) + support(j, i) + rho_[margins.size()]);
        ++votes[margins.back() > 0 ? i : j];
      }
    }
    if (!slopes_.empty()) return {transformed(probabilities(margins), transform_), best_of(votes)};
    if (classes_ > 2) return {transformed(margins, transform_), best_of(votes)};
    return {two_sided(margins[0], transform_ != Transform::None, transform_), best_of(votes)};
  }

 private:
  static Ints vector_starts(const Node& node, int64_t classes) {
    Ints starts{0};
    for (const int64_t count : node.ints_attr("vectors_per_class")) {
      require(count >= 0, "a class cannot have {} vectors", count);
      starts.push_back(checked_sum(starts.back(), count));
    }
    require(std::ssize(starts) == classes + 1, "vectors_per_class must have {} entries", classes);
    return starts;
  }

  Numbers probabilities(const Numbers& margins) const {
    constexpr double kLeast = 1e-7;
    std::vector<Numbers> beats(classes_, Numbers(classes_));
    size_t pair = 0;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        const double odds = std::exp(slopes_[pair] * margins[pair] + offsets_[pair]);
        beats[i][j] = std::clamp(1 / (1 + odds), kLeast, 1 - kLeast);
        beats[j][i] = 1 - beats[i][j];
      }
    }
    return coupled_probabilities(beats);
  }

  int64_t classes_;
  int64_t pairs_;
  /// Where each class's vectors start, then their number.
  Ints starts_;
  SupportVectors vectors_;
  Numbers coefficients_;
  Numbers rho_;
  Transform transform_;
  Numbers slopes_;
  Numbers offsets_;
};

void svm_classifier(KernelCall& call) {
  const Node& node = call.node();
  const Samples samples(call);
  const Tensor classes = required_list(node, {"classlabels_ints", "classlabels_strings"});
  if (listed(node, {"support_vectors"})) {
    const PairwiseMachines machines(call, classes.size(), samples.features);
    return classify(call, samples, classes, machines.width(), std::cref(machines));
  }
  const Numbers coefficients = matrix(node, "coefficients", classes.size(), samples.features);
  const Numbers intercepts(classes.size(), first_rho(node));
  const Transform transform = post_transform(call);
  classify(call, samples, classes, classes.size(), [&](Row sample) -> Prediction {
    const Numbers scores = affine(coefficients, intercepts, sample);
    return {transformed(scores, transform), best_of(scores)};
  });
}

}  // namespace

void add_linear_model_kernels(KernelTable& table) {
  table.add({.op = "ai.onnx.ml.LinearRegressor"}, linear_regressor);
  table.add({.op = "ai.onnx.ml.LinearClassifier"}, linear_classifier);
  table.add({.op = "ai.onnx.ml.SVMRegressor"}, svm_regressor);
  table.add({.op = "ai.onnx.ml.SVMClassifier"}, svm_classifier);
}

}  // namespace onnx_opt::kernels
