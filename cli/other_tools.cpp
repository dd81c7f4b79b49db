#include "cli/other_tools.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "api/option_text.hpp"

namespace onnx_opt::cli {
namespace {

struct Translation {
  std::string_view names;
  std::string_view advice;
};

constexpr Translation kTranslations[] = {
    {"--skip-fuse-bn", "Use --skip fold-batch-norm"},
    {"--skip-constant-folding --no-constant-folding", "Use --skip constants"},
    {"--skip-optimization --skip-optimizer --skip-optimizations --skip-fusion-patterns",
     "Use --skip, with names from --list-passes"},
    {"--list-default-optimizers --list-other-optimizers", "Use --list-passes"},
    {"--check-rtol", "Use --rtol"},
    {"--check-atol", "Use --atol"},
    {"--input-data-path --model-check-inputs --input-fill", "Use --inputs feeds.npz"},
    {"--target-opset", "Use --opset"},
    {"--save-as-external-data --external-data-threshold", "Use --external-data"},
    {"--no-large-tensor --size-threshold", "Use --max-growth, which is for the whole model"},
    {"--custom-lib", "Use --runtime onnxruntime --runtime-op-library FILE"},
    {"--providers --cuda", "Use --runtime onnxruntime:cuda"},
    {"--profile --ort-profile --merge-ort-profile", "Use onnx-opt bench"},
    {"--graph-diff", "Use onnx-opt diff"},
    {"--inspect --dump-to-disk", "Use onnx-opt inspect"},
    {"--verbose", "Use --explain"},
    {"--unused-output", "Use --to, with the outputs to keep"},
    {"--outputs", "Use --to"},
    {"--initializers-as-non-constants",
     "Use onnx_opt.simplify(model, initializers_as_constants=False) in Python"},
    {"--dtype", "Use --precision float16 --convert-io"},
    {"--model-check --test-input-shape",
     "Leave it out: every result is checked, at sizes that fit the graph"},
    {"--skip-shape-inference --no-shape-infer",
     "Leave it out: shapes that cannot be derived stay unknown"},
    {"--enable-fuse-bn --dynamic-input-shape --include-subgraph --inline-functions "
     "--mutable-initializer --skip-schema-import",
     "Leave it out: that is the default"},
};

}  // namespace

std::optional<std::string_view> advice_for_foreign_option(std::string_view name) {
  for (const auto& [names, advice] : kTranslations) {
    const std::vector<std::string> words = split_words(names, " ");
    if (std::ranges::find(words, name) != words.end()) return advice;
  }
  return std::nullopt;
}

}  // namespace onnx_opt::cli
