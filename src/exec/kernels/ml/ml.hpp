#pragma once

// What the operators of ai.onnx.ml share. Their specification leaves much open, above all for two
// classes, so they follow ONNX Runtime, against which converters are written.

#include <span>
#include <vector>

#include "exec/kernels/support.hpp"

namespace onnx_opt::kernels {

using Numbers = std::vector<double>;
using Names = std::initializer_list<std::string_view>;

/// The first of these attributes that holds anything, as a list; else an empty Tensor.
Tensor listed(const Node& node, Names attributes);
/// As above, and throws Error if there is none.
Tensor required_list(const Node& node, Names attributes);
Numbers listed_numbers(const Node& node, Names attributes);
/// The entries of a list of any type at `positions`, in the shape `dims`.
Tensor picked(const KernelCall& call, const Tensor& list, const Ints& positions, const Ints& dims);

/// Input 0 as a matrix with a row for each sample. A vector is one sample.
class Samples {
 public:
  explicit Samples(const KernelCall& call, size_t index = 0);

  std::span<const double> operator[](int64_t sample) const {
    return values_.values<double>().subspan(sample * features, features);
  }

  int64_t count;
  int64_t features;

 private:
  Tensor values_;
};

enum class Transform { None, Softmax, Logistic, SoftmaxZero, Probit };
Transform post_transform(const KernelCall& call);
/// A single score is changed by Probit alone.
Numbers transformed(Numbers scores, Transform transform);
/// The scores of two classes from that of the second, which is either a probability or a margin.
Numbers two_sided(double score, bool is_probability, Transform transform);

struct Prediction {
  Numbers scores;
  /// A position in the list of classes.
  int64_t label = 0;
};
int64_t best_of(const Numbers& scores);
using Predict = std::function<Prediction(std::span<const double> sample)>;

/// Sets output 0 to the `width` scores of each sample.
void regress(KernelCall& call, const Samples& samples, int64_t width, const Predict& predict,
             DType type = DType::Float);
/// Sets output 0 to each sample's entry of `classes`, and output 1 to its `width` scores.
void classify(KernelCall& call, const Samples& samples, const Tensor& classes, int64_t width,
              const Predict& predict);

}  // namespace onnx_opt::kernels
