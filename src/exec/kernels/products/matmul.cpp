// MatMul, Gemm, and their com.microsoft variants.

#include "exec/kernels/products/weights.hpp"
#include "exec/program.hpp"
#include "ops/product.hpp"

namespace onnx_opt::kernels {
namespace {

/// A tensor read as a stack of matrices: its last two axes.
struct Stack {
  Ints dims;
  Ints strides;

  int64_t batch_rank() const { return static_cast<int64_t>(dims.size()) - 2; }
  Ints batch() const { return {dims.begin(), dims.end() - 2}; }

  /// The strides along `target`, to which the batch axes broadcast.
  Ints batch_strides(const Ints& target) const {
    Ints result(target.size(), 0);
    for (int64_t axis = 0; axis < batch_rank(); ++axis) {
      if (dims[axis] != 1) result[target.size() - batch_rank() + axis] = strides[axis];
    }
    return result;
  }

  template <class T>
  Matrix<T> matrix(const T* data) const {
    const int64_t row = batch_rank();
    return {data, dims[row], dims[row + 1], strides[row], strides[row + 1]};
  }
};

/// The operand on one `side` ("A" or "B") of a product, after FusedMatMul's transpositions.
Stack operand(const KernelCall& call, std::string_view side, bool moves_batch, bool transposes) {
  Ints dims = call.input(side == "A" ? 0 : 1).dims();
  require(!dims.empty(), "{} is a scalar, which cannot be a factor of a matrix product", side);
  const bool is_vector = dims.size() == 1;
  if (is_vector) dims.insert(side == "A" ? dims.begin() : dims.end(), 1);
  Stack stack{dims, strides_of(dims)};
  require(!moves_batch || (dims.size() >= 3 && call.input(0).rank() == call.input(1).rank()),
          "transBatch{} needs operands of one rank, 3 or more", side);
  for (Ints* axes : {&stack.dims, &stack.strides}) {
    if (moves_batch) std::rotate(axes->begin(), axes->begin() + 1, axes->end() - 1);
    if (transposes && !is_vector) std::iter_swap(axes->end() - 2, axes->end() - 1);
  }
  return stack;
}

/// A broadcast stack of products, whose results lie one after another.
template <class T>
struct Products {
  ops::Product read;
  Matrix<T> a;
  Matrix<T> b;
  Ints batch;
  Ints a_strides;
  Ints b_strides;
  Ints result_dims;

  explicit Products(const KernelCall& call) : read(ops::read_product(call.node())) {
    const Stack left = operand(call, "A", read.rotate_a, read.transpose_a);
    const Stack right = operand(call, "B", read.rotate_b, read.transpose_b);
    a = left.matrix<T>(nullptr);
    b = right.matrix<T>(nullptr);
    if (a.columns != b.rows) {
      fail("cannot multiply matrices of {} and {}", list_text(left.dims), list_text(right.dims));
    }
    result_dims = batch = broadcast_dims(left.batch(), right.batch());
    if (call.input(0).rank() > 1) result_dims.push_back(a.rows);
    if (call.input(1).rank() > 1) result_dims.push_back(b.columns);
    a_strides = left.batch_strides(batch);
    b_strides = right.batch_strides(batch);
  }

  int64_t count() const { return element_count(batch); }

  /// Products that share `b` and whose `a` follow each other are one product with more rows.
  void merge_rows() {
    while (!batch.empty()) {
      const bool follows = a.rows == 1
                               ? a.column_stride == 1
                               : a_strides.back() == a.rows * a.row_stride && a.column_stride == 1;
      if (batch.back() != 1) {
        if (b_strides.back() != 0 || !follows) return;
        if (a.rows == 1) a.row_stride = a_strides.back();
        a.rows *= batch.back();
      }
      for (Ints* axes : {&batch, &a_strides, &b_strides}) axes->pop_back();
    }
  }

  Product<T> at(int64_t index, T* results) const {
    Product<T> product{a, b, results + index * a.rows * b.columns, b.columns};
    product.a.data += strided_offset(index, batch, a_strides);
    product.b.data += strided_offset(index, batch, b_strides);
    return product;
  }
};

template <class T>
void matmul(KernelCall& call) {
  Products<T> products(call);
  T* const y = make_output<T>(call, 0, products.result_dims);
  if (element_count(products.result_dims) == 0) return;
  products.a.data = elements<T>(call.input(0));
  products.merge_rows();
  const T alpha = products.read.scale;

  const Tensor& raw = call.input(1);
  const bool is_one_matrix =
      raw.rank() >= 2 && !products.read.rotate_b && product(raw.dims(), 0, raw.rank() - 2) == 1;
  if (is_one_matrix && products.batch.empty()) {
    const Product<T> product{products.a, {}, y, products.b.columns, alpha};
    return multiply_by_input(call, 1, raw.dim(-2), raw.dim(-1), products.read.transpose_b, product);
  }
  // What the session keeps of a matrix is its packed form, so only a stack is kept widened.
  const Tensor b =
      raw.rank() == 2 ? widened(call, raw, kDTypeOf<T>) : widened_input(call, 1, kDTypeOf<T>);
  products.b.data = elements<T>(b);
  const auto compute = [&](int64_t index, ThreadPool* threads) {
    Product<T> product = products.at(index, y);
    product.alpha = alpha;
    multiply(product, threads);
  };
  if (products.count() >= 2 * call.threads().threads()) {
    const int64_t cost = (products.a.rows / 16 + 1) * products.b.rows * products.b.columns;
    for_each_index(call, products.count(), cost, [&](int64_t index) { compute(index, nullptr); });
  } else {
    for (int64_t index = 0; index < products.count(); ++index) compute(index, &call.threads());
  }
}

/// Signed and unsigned products have the same bits, and unsigned ones may wrap.
void integer_matmul(KernelCall& call) {
  const DType type = call.input(0).dtype();
  Products<uint64_t> products(call);
  products.a.data = call.input(0).values<uint64_t>().data();
  products.b.data = call.input(1, type).values<uint64_t>().data();
  Tensor result = call.zeros(type, products.result_dims);
  uint64_t* const y = writable<uint64_t>(result);
  const int64_t rows = products.a.rows;
  const int64_t count = result.size() == 0 ? 0 : products.count() * rows;
  for_each_index(call, count, products.b.rows * products.b.columns, [&](int64_t index) {
    const Product<uint64_t> product = products.at(index / rows, y);
    uint64_t* const sums = product.c + index % rows * product.c_row_stride;
    for (int64_t k = 0; k < product.b.rows; ++k) {
      const uint64_t factor = *product.a.at(index % rows, k);
      for (int64_t j = 0; j < product.b.columns; ++j) sums[j] += factor * *product.b.at(k, j);
    }
  });
  call.set_output(0, std::move(result));
}

Activation gemm_activation(const Node& node) {
  using enum Activation::Kind;
  const std::string name = node.string_attr("activation", "");
  const auto parameter = [&](std::string_view attribute) {
    const auto* value = node.attribute<float>(attribute);
    require(value != nullptr, "the activation {} needs the attribute {}", name, attribute);
    return *value;
  };
  if (name.empty()) return {};
  if (name == "Relu") return {Relu};
  if (name == "Tanh") return {Tanh};
  if (name == "Sigmoid") return {Sigmoid};
  if (name == "Softplus") return {Softplus};
  if (name == "Elu") return {Elu, parameter("activation_alpha")};
  if (name == "LeakyRelu") return {LeakyRelu, parameter("activation_alpha")};
  if (name == "HardSigmoid") {
    return {HardSigmoid, parameter("activation_alpha"), parameter("activation_beta")};
  }
  fail<Unsupported>("the activation {} is not supported", name);
}

/// From opset 29, A may have any rank. Its leading axes are then so many more rows.
void gemm_of_any_rank(KernelCall& call) {
  const ops::Product read = ops::read_product(call.node());
  Tensor a = call.input(0);
  require(a.rank() > 0, "A cannot be a scalar");
  Ints order = ops::first_axes(a.rank());
  if (read.transpose_a && a.rank() > 1) std::iter_swap(order.end() - 2, order.end() - 1);
  a = permuted(call, a, order);
  const Tensor& b = call.input(1);
  const int64_t rows = product(a.dims(), 0, a.rank() - 1);
  const Ints dims = with_size(a.dims(), a.rank() - 1, b.dim(read.transpose_b ? 0 : 1));
  Tensor c = call.optional_input(2);
  if (c) c = expanded(call, c, dims).reshaped({rows, dims.back()});
  Attributes attributes = call.node().attributes;
  std::erase_if(attributes, [](const Attribute& attribute) { return attribute.name == "transA"; });
  const Tensor y = run_operator(call, "Gemm", {a.reshaped({rows, a.dim(-1)}), b, c}, attributes);
  call.set_output(0, y.reshaped(dims));
}

template <class T>
void gemm(KernelCall& call) {
  const Tensor& b = call.input(1);
  require_rank(b, 2, "B");
  if (call.opset() >= 29 && call.input(0).rank() != 2) return gemm_of_any_rank(call);
  require_rank(call.input(0), 2, "A");
  const Products<T> shape(call);
  const int64_t count = element_count(shape.result_dims);
  T* const y = make_output<T>(call, 0, shape.result_dims);
  Product<T> product{shape.a, {}, y, shape.b.columns, static_cast<T>(shape.read.scale)};
  product.a.data = elements<T>(call.input(0));
  product.activation = gemm_activation(call.node());

  const T beta = shape.read.addend_scale;
  if (const Tensor& c = call.optional_input(2); c && beta != 0) {
    if (beta == 1 && broadcast_strides(c.dims(), shape.result_dims) == Ints{0, 1}) {
      product.column_bias = elements<T>(c);
    } else if (count > 0) {
      scale_row(elements<T>(expanded(call, c, shape.result_dims)), beta, y, count);
      product.accumulate = true;
    }
  }
  if (count == 0) return;
  multiply_by_input(call, 1, b.dim(0), b.dim(1), shape.read.transpose_b, product);
}

/// Multiplies each row by the weights of each group that is chosen for it.
template <class T>
void grouped_matmul(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor& weights = call.input(1);
  const Ints groups = ints_input(call, 2);
  require_rank(x, 2, "the input");
  require_rank(weights, 3, "the weights");
  require_rank(call.input(2), 2, "group_indices");
  const bool transposed = flag(call, "transB");
  const int64_t choices = call.input(2).dim(1);
  const int64_t columns = weights.dim(transposed ? 1 : 2);
  require_dims(x, {call.input(2).dim(0), weights.dim(transposed ? 2 : 1)}, "the input");
  if (call.has_input(3)) require_dims(call.input(3), {weights.dim(0), columns}, "the bias");
  const T* const bias = elements<T>(call.optional_input(3));
  T* const y = make_output<T>(call, 0, {x.dim(0), choices, columns});
  const int64_t size = product(weights.dims(), 1, 3);
  for_each_index(call, std::ssize(groups), size, [&](int64_t index) {
    const int64_t group = checked_index(groups[index], weights.dim(0));
    const auto b =
        Matrix<T>::dense(elements<T>(weights) + group * size, weights.dim(1), weights.dim(2));
    multiply<T>({.a = Matrix<T>::dense(elements<T>(x) + index / choices * x.dim(1), 1, x.dim(1)),
                 .b = transposed ? b.transposed() : b,
                 .c = y + index * columns,
                 .c_row_stride = columns,
                 .column_bias = bias ? bias + group * columns : nullptr});
  });
}

}  // namespace

void add_product_kernels(KernelTable& table) {
  // First, so that narrow integers widen to int64 and not to a float.
  table.add({.op = "MatMul", .types = kIntegers}, integer_matmul);
  table.add({.op = "MatMul", .types = kFloats, .raw_inputs = {1}},
            by_type(matmul<float>, matmul<double>));
  table.add({.op = "Gemm", .types = kFloats, .raw_inputs = {1}},
            by_type(gemm<float>, gemm<double>));
  table.add({.op = "GroupedMatMul", .since = 29, .types = kFloats},
            by_type(grouped_matmul<float>, grouped_matmul<double>));
  table.add({.op = "com.microsoft.FusedMatMul", .types = kFloat32, .raw_inputs = {1}},
            matmul<float>);
  table.add({.op = "com.microsoft.FusedGemm", .types = kFloat32, .raw_inputs = {1}}, gemm<float>);
}

}  // namespace onnx_opt::kernels
