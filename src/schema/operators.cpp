#include "schema/operators.hpp"

#include <algorithm>

#include "schema/registry.hpp"

namespace onnx_opt {
namespace {

struct ContribOperator {
  std::string_view name;
  size_t required_inputs;
};

/// The com.microsoft operators whose results are known to depend on their inputs alone.
constexpr ContribOperator kContribOperators[] = {
    {"Attention", 2},
    {"BiasGelu", 2},
    {"EmbedLayerNormalization", 1},
    {"FastGelu", 1},
    {"FusedConv", 2},
    {"FusedGemm", 2},
    {"FusedMatMul", 2},
    {"Gelu", 1},
    {"GroupQueryAttention", 1},
    {"MatMulNBits", 3},
    {"MultiHeadAttention", 1},
    {"QuickGelu", 1},
    {"RotaryEmbedding", 4},
    {"SkipLayerNormalization", 3},
    {"SkipSimplifiedLayerNormalization", 3},
};

}  // namespace

const onnx::OpSchema* find_schema(const std::string& op, int64_t opset, const std::string& domain) {
  if (!domain.empty() && domain != onnx::AI_ONNX_ML_DOMAIN) return nullptr;
  return onnx::OpSchemaRegistry::Schema(op, static_cast<int>(opset), domain);
}

int64_t newest_opset() {
  static const int64_t newest =
      onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  return newest;
}

std::optional<size_t> required_contrib_inputs(const Node& node) {
  if (node.domain != kMicrosoftDomain) return std::nullopt;
  const auto* found = std::ranges::find(kContribOperators, node.op, &ContribOperator::name);
  if (found == std::end(kContribOperators)) return std::nullopt;
  return found->required_inputs;
}

bool is_known_operator(const Node& node) {
  if (!node.domain.empty()) return required_contrib_inputs(node).has_value();
  // A later opset may change what any operator means, except the one that does nothing.
  return node.opset() > newest_opset() ? node.op == "Identity" : find_schema(node) != nullptr;
}

}  // namespace onnx_opt
