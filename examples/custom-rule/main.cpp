// Optimizes a model with one rule added to the pipeline: custom-rule IN.onnx OUT.onnx

#include <cstdio>
#include <onnx_opt/onnx_opt.hpp>

namespace {

using namespace onnx_opt;

/// x / (1 + |x|) -> Softsign(x)
Rule fuse_softsign() {
  const Pattern x = any();
  const Pattern one = number(1);
  const Pattern quotient = op("Div", {x, op("Add", {op("Abs", {x}), one})});

  return {.name = "softsign",
          .summary = "x / (1 + |x|) as one Softsign",
          .pattern = quotient,
          .rewrite = [=](const Match& match, Patch& patch) -> Outcome {
            if (!is_float(match[x]->dtype)) {
              return decline("not-float", "{} is not a floating-point tensor", match[x]->name);
            }
            if (match[one]->rank() > match[x]->rank()) {
              return decline("adds-axes", "the constant 1 has more axes than {}", match[x]->name);
            }
            return patch.replace(match[quotient], patch.add("Softsign", {match[x]}));
          },
          .is_fusion = true};
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 3) {
    std::fputs("usage: custom-rule IN.onnx OUT.onnx\n", stderr);
    return 2;
  }
  try {
    OptimizeOptions options;
    options.extra_rules = {fuse_softsign()};
    const OptimizeResult result = optimize(arguments[1], arguments[2], options);
    std::fputs(summary_text(result, style_of(stdout), /*explain=*/true).c_str(), stdout);
    return result.written ? 0 : 1;
  } catch (const Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
