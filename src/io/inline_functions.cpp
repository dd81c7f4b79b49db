#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "io/limits.hpp"
#include "io/proto.hpp"

namespace onnx_opt {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

template <class Visitor>
void for_each_node(const Nodes& nodes, const Visitor& visit) {
  for (const onnx::NodeProto& node : nodes) {
    visit(node);
    for_each_subgraph(node,
                      [&](const onnx::GraphProto& body) { for_each_node(body.node(), visit); });
  }
}

std::string normal_domain(const std::string& domain) {
  return is_standard_domain(domain) ? "" : domain;
}

/// What a list of nodes grows to. Functions that each call the next twice grow exponentially, so
/// this is worked out before anything is inlined.
struct Expansion {
  double nodes = 0;
  double bytes = 0;
  /// How many copies are made of the attributes that the caller passes.
  double attribute_copies = 0;
  int call_depth = 0;
};

class ExpansionMeter {
 public:
  explicit ExpansionMeter(const onnx::ModelProto& model) {
    for (const auto& function : model.functions()) {
      const Key key{normal_domain(function.domain()), function.name(), function.overload()};
      if (!functions_.emplace(key, Entry{&function}).second)
        fail("the function '{}' is defined twice. Export the model again", function.name());
    }
  }

  Expansion measure(const Nodes& nodes, int depth) {
    Expansion total;
    for (const onnx::NodeProto& node : nodes) {
      Expansion own{.nodes = 1, .bytes = static_cast<double>(node.ByteSizeLong())};
      for (const auto& attribute : node.attribute()) {
        if (!attribute.ref_attr_name().empty()) own.attribute_copies += 1;
        if (attribute.has_g()) add(own, measure(attribute.g().node(), depth));
      }
      if (const Expansion* body = callee(node, depth)) {
        const double copies = std::max(body->attribute_copies, 1.0);
        own = {.nodes = own.nodes * copies + body->nodes,
               .bytes = own.bytes * copies + body->bytes,
               .attribute_copies = own.attribute_copies * copies,
               .call_depth = std::max(own.call_depth, body->call_depth + 1)};
      }
      add(total, own);
    }
    return total;
  }

 private:
  using Key = std::tuple<std::string, std::string, std::string>;
  struct Entry {
    const onnx::FunctionProto* function;
    bool entered = false;
    std::optional<Expansion> expansion;
  };

  static void add(Expansion& total, const Expansion& part) {
    total.nodes += part.nodes;
    total.bytes += part.bytes;
    total.attribute_copies += part.attribute_copies;
    total.call_depth = std::max(total.call_depth, part.call_depth);
  }

  const Expansion* callee(const onnx::NodeProto& node, int depth) {
    const auto found =
        functions_.find(Key{normal_domain(node.domain()), node.op_type(), node.overload()});
    if (found == functions_.end()) return nullptr;
    Entry& entry = found->second;
    if (!entry.expansion && depth < kMaxFunctionDepth) {
      if (std::exchange(entry.entered, true))
        fail("the function '{}' calls itself, which ONNX does not allow", node.op_type());
      entry.expansion = measure(entry.function->node(), depth + 1);
    }
    if (!entry.expansion || depth + entry.expansion->call_depth >= kMaxFunctionDepth)
      fail("its functions call each other more than {} deep, which is the limit",
           kMaxFunctionDepth);
    return &*entry.expansion;
  }

  std::map<Key, Entry> functions_;
};

void require_bounded_expansion(const onnx::ModelProto& model) {
  const Expansion expansion = ExpansionMeter(model).measure(model.graph().node(), 0);
  const auto own_bytes = static_cast<double>(model.graph().ByteSizeLong());
  if (expansion.nodes - model.graph().node_size() <= kMaxInlinedNodes &&
      expansion.bytes - own_bytes <= kMaxInlinedBytes)
    return;
  fail("its functions expand to {:.3g} nodes and {:.3g} bytes; the limits are {} nodes and {} GiB",
       expansion.nodes, expansion.bytes, kMaxInlinedNodes, kMaxInlinedBytes >> 30);
}

bool means_the_same_at(const onnx::FunctionProto& function, const std::string& domain,
                       int64_t version, int64_t other_version) {
  bool same = true;
  for_each_node(function.node(), [&](const onnx::NodeProto& node) {
    if (normal_domain(node.domain()) != domain) return;
    // Later versions of Constant only add forms.
    if (domain.empty() && node.op_type() == "Constant") return;
    const auto schema_at = [&](int64_t at) {
      return onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(at), domain);
    };
    same = same && schema_at(version) == schema_at(other_version);
  });
  return same;
}

/// libonnx inlines only functions that import the very versions that the model does.
void align_imports(onnx::ModelProto& model) {
  std::map<std::string, int64_t> versions;
  for (const auto& import : model.opset_import())
    versions[normal_domain(import.domain())] = import.version();
  for (auto& function : *model.mutable_functions()) {
    for (auto& import : *function.mutable_opset_import()) {
      const std::string domain = normal_domain(import.domain());
      const auto [entry, is_new] = versions.emplace(domain, import.version());
      if (is_new) *model.add_opset_import() = import;
      if (entry->second != import.version() &&
          means_the_same_at(function, domain, import.version(), entry->second))
        import.set_version(entry->second);
    }
  }
}

void drop_unused_imports(onnx::ModelProto& model, std::set<std::string> domains) {
  domains.erase("");
  const auto keep = [&](const onnx::NodeProto& node) { domains.erase(node.domain()); };
  for_each_node(model.graph().node(), keep);
  for (const auto& function : model.functions()) for_each_node(function.node(), keep);
  auto& imports = *model.mutable_opset_import();
  const auto unused = [&](const auto& import) { return domains.contains(import.domain()); };
  imports.erase(std::remove_if(imports.begin(), imports.end(), unused), imports.end());
}

}  // namespace

void inline_functions(onnx::ModelProto& proto) {
  require_bounded_expansion(proto);
  align_imports(proto);
  std::set<std::string> function_domains;
  for (const auto& function : proto.functions()) function_domains.insert(function.domain());
  try {
    onnx::inliner::InlineLocalFunctions(proto);
  } catch (const std::runtime_error& error) {
    fail("its local functions cannot be inlined: {}", error.what());
  }
  drop_unused_imports(proto, std::move(function_domains));
}

}  // namespace onnx_opt
