#include "verify/pinned_axes.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/text.hpp"
#include "shape/symbols.hpp"
#include "verify/recording.hpp"

namespace onnx_opt {
namespace {

/// Each costs a run, though one that fails mostly does so early.
constexpr size_t kMaxAttempts = 6;

struct InputAxis {
  std::string input;
  size_t axis = 0;
  std::string label;
};

/// By their size, since axes of one size may be tied to each other whatever they are called.
std::map<int64_t, std::vector<InputAxis>> unvaried_axes(const Model& model,
                                                        std::span<const Trial> trials,
                                                        const InputOptions& options) {
  std::vector<std::unordered_map<std::string_view, const Tensor*>> feeds;
  for (const Trial& trial : trials) feeds.push_back(tensors_by_name(trial.feeds));
  std::map<int64_t, std::vector<InputAxis>> groups;
  for (const Port& input : model.graph().inputs()) {
    if (!input.axes || input.default_value || bit_width(input.dtype) < 8) continue;
    for (size_t axis = 0; axis < input.axes->size(); ++axis) {
      const DeclaredAxis& declared = (*input.axes)[axis];
      const auto size_in = [&](const auto& named) { return named.at(input.name)->dims()[axis]; };
      const int64_t size = size_in(feeds.front());
      const auto is_given = [&](const auto& dim) { return dim.first == declared.name; };
      if (fixed_size(declared) || size == 0 || std::ranges::any_of(options.dims, is_given) ||
          std::ranges::count(feeds, size, size_in) < std::ssize(feeds)) {
        continue;
      }
      groups[size].push_back(
          {input.name, axis,
           is_axis_name(declared.name) ? declared.name : text("{}[{}]", input.name, axis)});
    }
  }
  return groups;
}

/// Twice a size meets any demand for a multiple that the size met.
Tensor doubled(const Tensor& tensor, size_t axis) {
  Ints dims = tensor.dims();
  const size_t block = packed_size(tensor.dtype(), element_count(std::span(dims).subspan(axis)));
  dims[axis] *= 2;
  Tensor result = Tensor::allocate(tensor.dtype(), std::move(dims));
  std::byte* next = result.mutable_bytes().data();
  for (size_t offset = 0; offset < tensor.bytes().size(); offset += block) {
    for (int copy = 0; copy < 2; ++copy) {
      next = std::ranges::copy(tensor.bytes().subspan(offset, block), next).out;
    }
  }
  return result;
}

}  // namespace

std::vector<PinnedAxis> find_pinned_axes(const Model& model, std::span<const Trial> trials,
                                         const InputOptions& options, const Attempt& attempt) {
  std::vector<PinnedAxis> pinned;
  size_t attempts = 0;
  for (const auto& [size, axes] : unvaried_axes(model, trials, options)) {
    if (++attempts > kMaxAttempts) break;
    NamedTensors feeds = trials.back().feeds;
    std::unordered_map<std::string_view, Tensor*> named;
    for (auto& [name, tensor] : feeds) named[name] = &tensor;
    for (const InputAxis& axis : axes) {
      *named.at(axis.input) = doubled(*named.at(axis.input), axis.axis);
    }
    const std::string problem = attempt(feeds, size);
    if (problem.empty()) continue;
    for (const InputAxis& axis : axes) {
      if (std::ranges::count(pinned, axis.label, &PinnedAxis::axis) > 0) continue;
      pinned.push_back({axis.label, size, text("at {}, {}", 2 * size, problem)});
    }
  }
  return pinned;
}

}  // namespace onnx_opt
