#include "shape/layout.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <numeric>
#include <random>

namespace onnx_opt {
namespace {

/// The offset in the source of each element, in order.
Ints offsets_of(const Layout& layout) {
  Ints offsets{layout.offset().offset()};
  for (const Factor& factor : layout.runs()) {
    Ints finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < factor.size.offset(); ++i)
        finer.push_back(offset + i * factor.stride.offset());
    }
    offsets = finer;
  }
  return offsets;
}

/// The same operations on an array of numbers, done the plain way.
struct Array {
  Ints dims;
  Ints elements;

  Ints strides() const {
    Ints result(dims.size());
    std::exclusive_scan(dims.rbegin(), dims.rend(), result.rbegin(), 1, std::multiplies());
    return result;
  }

  Array walked(const Ints& new_dims, const Ints& steps, int64_t first) const {
    Array result{new_dims, Ints(element_count(new_dims))};
    const Ints own = result.strides();
    for (int64_t i = 0; i < std::ssize(result.elements); ++i) {
      int64_t at = first;
      for (size_t axis = 0; axis < own.size(); ++axis)
        at += i / own[axis] % new_dims[axis] * steps[axis];
      result.elements[i] = elements.at(at);
    }
    return result;
  }
};

class RandomChain {
 public:
  explicit RandomChain(unsigned seed) : random_(seed) {
    std::iota(array.elements.begin(), array.elements.end(), 0);
  }

  std::optional<Layout> next(const Layout& layout) {
    const int64_t kind = below(4);
    return kind == 0   ? reshape(layout)
           : kind == 1 ? slice(layout)
           : kind == 2 ? repeat(layout)
                       : transpose(layout);
  }

  Array array{{4, 6, 3}, Ints(72)};

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Dims dims() const { return {array.dims.begin(), array.dims.end()}; }

  std::optional<Layout> reshape(const Layout& layout) {
    int64_t left = std::ssize(array.elements);
    array.dims.clear();
    for (int64_t axes = below(4); axes > 0; --axes)
      left /= array.dims.emplace_back(std::gcd(left, 1 + below(12)));
    array.dims.push_back(left);
    return layout.reshaped(dims());
  }

  std::optional<Layout> transpose(const Layout& layout) {
    Ints order(array.dims.size()), sizes, steps;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    for (const int64_t axis : order) {
      sizes.push_back(array.dims[axis]);
      steps.push_back(array.strides()[axis]);
    }
    array = array.walked(sizes, steps, 0);
    return layout.transposed(order);
  }

  std::optional<Layout> slice(const Layout& layout) {
    Ints sizes = array.dims, steps = array.strides();
    const int64_t axis = below(layout.rank()), start = below(sizes[axis]), step = 1 + below(2);
    const int64_t first = start * steps[axis];
    sizes[axis] = 1 + below((sizes[axis] - start + step - 1) / step);
    steps[axis] *= step;
    array = array.walked(sizes, steps, first);
    return layout.sliced(axis, start, sizes[axis], step);
  }

  std::optional<Layout> repeat(const Layout& layout) {
    Ints sizes = array.dims, steps = array.strides();
    sizes.insert(sizes.begin(), 2);
    steps.insert(steps.begin(), 0);
    array = array.walked(sizes, steps, 0);
    return layout.broadcast_to(dims());
  }

  std::mt19937 random_;
};

TEST_CASE("a layout follows any chain that it accepts", "[layout]") {
  int steps_accepted = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    RandomChain chain(seed);
    std::optional<Layout> layout = Layout::dense({4, 6, 3});
    for (int step = 0; step < 6 && (layout = chain.next(*layout)); ++step, ++steps_accepted) {
      REQUIRE(constants_of(layout->dims()) == chain.array.dims);
      REQUIRE(offsets_of(*layout) == chain.array.elements);
    }
  }
  CHECK(steps_accepted > 1500);
}

TEST_CASE("chains that do the same have equal layouts", "[layout]") {
  const Layout by_head = heads_split({2, 3, 5, 4});
  CHECK(heads_merged(by_head) == Layout::dense({2, 5, 12}));
  CHECK(by_head.reshaped({6, 5, 4})->reshaped({2, 3, 5, 4}) == by_head);
  CHECK_FALSE(Layout::dense({2, 3}).transposed({1, 0}).reshaped({2, 3}));
}

}  // namespace
}  // namespace onnx_opt
