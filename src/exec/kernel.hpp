#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "ir/graph.hpp"

namespace onnx_opt {

class ThreadPool;
struct Runtime;
struct Step;

/// A set of small enumerators or indices.
template <class Member>
class SmallSet {
 public:
  constexpr SmallSet() = default;
  constexpr SmallSet(std::initializer_list<Member> members) {
    for (const Member member : members) bits_ |= bit(member);
  }
  static constexpr SmallSet all() { return SmallSet(~uint64_t{0}, 0); }

  constexpr bool contains(Member member) const { return (bits_ & bit(member)) != 0; }
  constexpr SmallSet operator|(SmallSet other) const { return SmallSet(bits_ | other.bits_, 0); }
  constexpr bool operator==(const SmallSet&) const = default;

 private:
  constexpr SmallSet(uint64_t bits, int /*tag*/) : bits_(bits) {}
  /// Members past 63 share the last bit, so that all() holds them too.
  static constexpr uint64_t bit(Member member) {
    const auto index = static_cast<uint64_t>(member);
    return uint64_t{1} << (index < 63 ? index : 63);
  }

  uint64_t bits_ = 0;
};
using TypeSet = SmallSet<DType>;
/// Positions among a node's inputs or outputs.
using Positions = SmallSet<size_t>;

inline constexpr TypeSet kAnyType = TypeSet::all();
inline constexpr TypeSet kFloat32{DType::Float};
inline constexpr TypeSet kFloats{DType::Float, DType::Double};
inline constexpr TypeSet kIntegers{DType::Int64, DType::UInt64};
inline constexpr TypeSet kNumbers = kFloats | kIntegers;

/// When a kernel applies, and what the executor does around it.
struct KernelSpec {
  /// As Node::full_op(): "Add", "com.microsoft.Gelu".
  std::string_view op;
  /// The versions of the operator's domain, inclusive.
  int64_t since = 1;
  int64_t until = std::numeric_limits<int64_t>::max();
  /// The types of input `typed_input` that the kernel is written for. Narrower types are served
  /// too: every input of that type is widened (floats to float32, integers and bool to int64,
  /// or to a float type that holds them exactly), and results of the wide type are narrowed back.
  TypeSet types = kAnyType;
  size_t typed_input = 0;
  /// Results whose type does not follow the input's, so they are never narrowed (TopK's indices).
  Positions fixed_type_outputs = {};
  /// Inputs to hand over as they lie in the file: perhaps unaligned, and not widened unless
  /// `typed_input` is among them. Read them through bytes(). All others are naturally aligned.
  Positions raw_inputs = {};
  /// Serves strings too, as uint64 ids that compare as the strings do. The empty string is 0.
  bool strings_as_ids = false;
};

/// What flows along an edge: a tensor, a sequence of tensors, a map, or nothing (an empty
/// optional).
struct Datum {
  Tensor tensor;
  std::shared_ptr<const std::vector<Tensor>> sequence = nullptr;
  /// Then `sequence` holds the keys, and their values: a row for each map, in a sequence of maps.
  bool is_map = false;

  explicit operator bool() const { return tensor || sequence; }
};

/// One execution of one node. Kernels check what they are given and throw Error (the executor adds
/// the node's name), or Unsupported for a valid case that they lack.
class KernelCall {
 public:
  KernelCall(Runtime& runtime, Step& step, std::vector<Datum> inputs);

  const Node& node() const { return *node_; }
  int64_t opset() const { return opset_; }

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  /// Throws Error if the input is omitted or is no tensor.
  const Tensor& input(size_t index) const;
  /// As above, and throws Error unless it has this type.
  const Tensor& input(size_t index, DType type) const;
  /// An empty Tensor if omitted.
  const Tensor& optional_input(size_t index) const;
  /// The type that input `typed_input` had before widening.
  DType nominal_type() const { return nominal_type_; }
  /// Whether the input is the same in every run: a weight, or computed from weights alone.
  bool is_constant(size_t index) const;

  size_t output_count() const { return outputs_.size(); }
  /// Whether the node names this output. Setting one that it does not name is harmless.
  bool wants_output(size_t index) const { return node_->output(index) != nullptr; }
  /// Allocates a result for the kernel to fill. The reference lasts as long as the call.
  Tensor& output(size_t index, DType type, Ints dims);
  /// Publishes a finished tensor, which may share the bytes of an input.
  void set_output(size_t index, Tensor tensor);
  /// Uninitialized pooled memory, aligned to 64 bytes, for results and scratch space. Throws Error
  /// above the size limit. Not thread-safe: call it outside parallel_for.
  Tensor allocate(DType type, Ints dims) const;
  Tensor zeros(DType type, Ints dims) const;

  ThreadPool& threads() const;

  /// Whether packed() would keep what it makes from this input.
  bool keeps(size_t index) const;
  /// The result of `make()`, which must depend on input `index` and the attributes alone. It is
  /// made once per session if keeps(index), otherwise on every call.
  template <class Make>
  auto packed(size_t index, const Make& make) const {
    using Packed = const decltype(make());
    if (!keeps(index)) return std::make_shared<Packed>(make());
    std::shared_ptr<const void>& entry = cache_entry(index);
    if (!entry) entry = std::make_shared<Packed>(make());
    return std::static_pointer_cast<Packed>(entry);
  }

  // For sequences, optionals, control flow and random operators.
  const Datum& datum(size_t index) const;
  void set_datum(size_t index, Datum datum);
  Runtime& runtime() const { return *runtime_; }
  Step& step() const { return *step_; }

 private:
  friend class Dispatcher;

  std::shared_ptr<const void>& cache_entry(size_t index) const;

  Runtime* runtime_;
  Step* step_;
  const Node* node_;
  int64_t opset_;
  std::vector<Datum> inputs_;
  std::vector<Datum> outputs_;
  /// Tells an empty optional from an output that the kernel left out.
  std::vector<bool> is_set_;
  /// Stand-ins for outputs past the node's last.
  std::vector<std::unique_ptr<Tensor>> unwanted_;
  DType nominal_type_ = DType::Undefined;
};

using Kernel = std::function<void(KernelCall&)>;
/// Returns false, having set no output, to leave the call to the general kernel.
using FastPath = std::function<bool(KernelCall&)>;

class KernelTable {
 public:
  struct Entry {
    KernelSpec spec;
    /// Exactly one of the two is set.
    Kernel kernel;
    FastPath fast_path;
  };

  /// Of several kernels for one operator and version, the first one written for the input's type
  /// runs; failing that, the first one that widening makes fit.
  void add(const KernelSpec& spec, Kernel kernel);
  /// Tried before the general kernel, on the inputs (widened, if they are) that it would get.
  void add_fast_path(const KernelSpec& spec, FastPath fast_path);

  /// The entries for an operator at a version of its domain.
  std::vector<const Entry*> find(std::string_view full_op, int64_t opset) const;
  /// Sorted by operator.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  void insert(Entry entry);

  std::vector<Entry> entries_;
};

/// Every kernel of the program.
const KernelTable& kernel_table();

// Checks and shape arithmetic that most kernels need.

/// Throws Error unless `condition` holds. The arguments are evaluated either way.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail<Error, Args...>(format, std::forward<Args>(args)...);
}
/// Throws Error, calling the tensor `what`, unless it has these dims (or this rank).
void require_dims(const Tensor& tensor, const Ints& dims, std::string_view what);
void require_rank(const Tensor& tensor, int64_t rank, std::string_view what);
/// Counts a negative axis from the end. Throws Error unless the result is in [0, rank).
int64_t checked_axis(int64_t axis, int64_t rank);
/// The product of dims[begin, end).
int64_t product(const Ints& dims, int64_t begin, int64_t end);
/// Row-major strides, in elements.
Ints strides_of(const Ints& dims);
/// NumPy broadcasting. Throws Error if the dims do not fit.
Ints broadcast_dims(const Ints& a, const Ints& b);
/// Strides that read a tensor of `dims` as one of `target`: 0 along the axes that it lacks or has
/// with size 1. Throws Error if it does not broadcast to `target`.
Ints broadcast_strides(const Ints& dims, const Ints& target);

/// The view of `source` whose element at index i is source[offset + i . strides], made dense. It
/// shares the bytes if it is dense already.
/// The caller vouches that the view lies inside `source`, which may be of any type and alignment.
Tensor copy_view(const KernelCall& call, const Tensor& source, Ints dims, const Ints& strides,
                 int64_t offset = 0);
/// `source` broadcast to `dims`; the same bytes if nothing repeats.
Tensor expanded(const KernelCall& call, const Tensor& source, const Ints& dims);
/// As ONNX's Cast with default attributes; the same tensor if it already has the type.
Tensor converted(const KernelCall& call, const Tensor& source, DType type);

}  // namespace onnx_opt
