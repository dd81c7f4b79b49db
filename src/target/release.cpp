#include "target/release.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <vector>

#include "base/error.hpp"
#include "ir/model.hpp"
#include "target/profiles.hpp"

namespace onnx_opt {
namespace {

Release first_with(int64_t version, std::span<const VersionSupport> table) {
  Release release = kOldestRelease;
  for (const VersionSupport& row : table) {
    if (row.version <= version) release = row.since;
  }
  return release;
}

}  // namespace

Release parse_release(std::string_view spelling) {
  std::vector<int> numbers;
  for (const auto word : std::views::split(spelling, '.')) {
    int number = -1;
    const char* end = word.data() + word.size();
    numbers.push_back(std::from_chars(word.data(), end, number).ptr == end ? number : -1);
  }
  if (numbers.size() < 2 || numbers.size() > 3 || std::ranges::min(numbers) < 0 ||
      numbers[0] >= kNever.major) {
    fail("'{}' is no release of ONNX Runtime. Write one as 1.22 or 1.20.1", spelling);
  }
  numbers.resize(3);
  return {numbers[0], numbers[1], numbers[2]};
}

std::string release_text(Release release) {
  return release.patch == 0 ? text("{}.{}", release.major, release.minor)
                            : text("{}.{}.{}", release.major, release.minor, release.patch);
}

NeededRelease oldest_release(const Model& model) {
  NeededRelease needed;
  const auto need = [&](Release release, std::string_view cause) {
    if (release > needed.release && release != kNever) needed = {release, std::string(cause)};
  };
  need(first_with(model.opset(), opset_support()), text("opset {}", model.opset()));
  need(first_with(model.ir_version, ir_version_support()), text("IR version {}", model.ir_version));
  for (const Node* node : all_nodes(model.graph())) {
    for (const ExtraOperator& row : extra_operators()) {
      if (row.since > needed.release && node->is(row.full_op)) need(row.since, node->op);
    }
    for (const Form& form : forms()) {
      if ((form.wrong_on & kOrtCpu) != 0 && form.is_used_by && form.is_used_by(*node))
        need(form.right_from, form.description);
    }
  }
  return needed;
}

}  // namespace onnx_opt
