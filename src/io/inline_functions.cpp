// libonnx's inliner ignores the defaults of attributes and expands without bound, hence this one.

#include <onnx/defs/schema.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "io/limits.hpp"
#include "io/proto.hpp"

namespace onnx_opt {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

constexpr std::string_view kAvoidFunctions = "Export the model without local functions";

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

/// Domain, name and overload.
using FunctionKey = std::tuple<std::string, std::string, std::string>;

FunctionKey key_of(const onnx::FunctionProto& function) {
  return {normal_domain(function.domain()), function.name(), function.overload()};
}

FunctionKey key_of(const onnx::NodeProto& call) {
  return {normal_domain(call.domain()), call.op_type(), call.overload()};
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
      if (!functions_.emplace(key_of(function), Entry{&function}).second)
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

  Expansion measure_body(const onnx::FunctionProto& function, int depth) {
    Expansion body = measure(function.node(), depth);
    for (const auto& value : function.value_info())
      body.bytes += static_cast<double>(value.ByteSizeLong());
    for (const auto& fallback : function.attribute_proto()) {
      const Expansion graph = measure(fallback.g().node(), depth);
      body.nodes += graph.nodes * body.attribute_copies;
      body.bytes += (graph.bytes + fallback.ByteSizeLong()) * body.attribute_copies;
    }
    return body;
  }

  const Expansion* callee(const onnx::NodeProto& node, int depth) {
    const auto found = functions_.find(key_of(node));
    if (found == functions_.end()) return nullptr;
    Entry& entry = found->second;
    if (!entry.expansion && depth < kMaxFunctionDepth) {
      if (std::exchange(entry.entered, true))
        fail("the function '{}' calls itself, which ONNX forbids. Use a Loop", node.op_type());
      entry.expansion = measure_body(*entry.function, depth + 1);
    }
    if (!entry.expansion || depth + entry.expansion->call_depth >= kMaxFunctionDepth)
      fail("its functions call each other more than {} deep, which is the limit. {}",
           kMaxFunctionDepth, kAvoidFunctions);
    return &*entry.expansion;
  }

  std::map<FunctionKey, Entry> functions_;
};

void require_bounded_expansion(const onnx::ModelProto& model) {
  const Expansion expansion = ExpansionMeter(model).measure(model.graph().node(), 0);
  const auto own_bytes = static_cast<double>(model.graph().ByteSizeLong());
  if (expansion.nodes - model.graph().node_size() <= kMaxInlinedNodes &&
      expansion.bytes - own_bytes <= kMaxInlinedBytes)
    return;
  fail(
      "its functions expand to {:.3g} nodes and {:.3g} bytes; the limits are {} nodes and {} GiB. "
      "{}",
      expansion.nodes, expansion.bytes, kMaxInlinedNodes, kMaxInlinedBytes >> 30, kAvoidFunctions);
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

/// Puts one call's values and attributes into copies of its function's nodes.
class Binding {
 public:
  Binding(const onnx::NodeProto& call, const onnx::FunctionProto& function, std::string suffix)
      : suffix_(std::move(suffix)) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size())
      fail("a call of the function '{}' has too many inputs or outputs", function.name());
    for (int index = 0; index < function.input_size(); ++index)
      actuals_[function.input(index)] = index < call.input_size() ? call.input(index) : "";
    for (int index = 0; index < call.output_size(); ++index) {
      if (!call.output(index).empty()) actuals_.emplace(function.output(index), call.output(index));
    }
    for (const auto& fallback : function.attribute_proto())
      attributes_[fallback.name()] = &fallback;
    for (const auto& attribute : call.attribute()) attributes_[attribute.name()] = &attribute;
  }

  std::string actual(const std::string& name) const {
    const auto found = actuals_.find(name);
    return found != actuals_.end() ? found->second : name.empty() ? name : name + suffix_;
  }

  void apply(onnx::NodeProto& node) const {
    if (!node.name().empty()) node.set_name(node.name() + suffix_);
    for (std::string& name : *node.mutable_input()) name = actual(name);
    for (std::string& name : *node.mutable_output()) name = actual(name);
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> bound;
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) Binding(*this).enter(*attribute.mutable_g());
        bound.Add(std::move(attribute));
      } else if (const auto given = attributes_.find(attribute.ref_attr_name());
                 given != attributes_.end()) {
        (*bound.Add() = *given->second).set_name(attribute.name());
      }
    }
    node.mutable_attribute()->Swap(&bound);
  }

 private:
  void enter(onnx::GraphProto& graph) {
    const auto define = [&](auto& entry) {
      actuals_.erase(entry.name());
      entry.set_name(actual(entry.name()));
    };
    for (auto& input : *graph.mutable_input()) define(input);
    for (auto& tensor : *graph.mutable_initializer()) define(tensor);
    for (auto& tensor : *graph.mutable_sparse_initializer()) define(*tensor.mutable_values());
    for (const auto& node : graph.node()) {
      for (const std::string& name : node.output()) actuals_.erase(name);
    }
    for (auto& node : *graph.mutable_node()) apply(node);
    for (auto& output : *graph.mutable_output()) output.set_name(actual(output.name()));
    for (auto& value : *graph.mutable_value_info()) value.set_name(actual(value.name()));
  }

  std::string suffix_;
  std::unordered_map<std::string, std::string> actuals_;
  std::unordered_map<std::string, const onnx::AttributeProto*> attributes_;
};

/// A separator that no name in the model holds, so that names with it are new.
std::string unused_separator(const onnx::ModelProto& model) {
  const std::string bytes = model.SerializeAsString();
  std::string separator = "__call";
  for (int attempt = 0; bytes.find(separator) != std::string::npos; ++attempt)
    separator = text("__{:x}call", XXH3_64bits_withSeed(bytes.data(), bytes.size(), attempt));
  return separator;
}

class Inliner {
 public:
  /// Adds the imports that the functions need to the model.
  explicit Inliner(onnx::ModelProto& model) : separator_(unused_separator(model)) {
    std::map<std::string, int64_t> versions;
    for (const auto& import : model.opset_import())
      versions[normal_domain(import.domain())] = import.version();
    for (const auto& function : model.functions()) {
      bool fits = true;
      for (const auto& import : function.opset_import()) {
        const std::string domain = normal_domain(import.domain());
        const auto [entry, is_new] = versions.emplace(domain, import.version());
        if (is_new) *model.add_opset_import() = import;
        fits = fits && (entry->second == import.version() ||
                        means_the_same_at(function, domain, import.version(), entry->second));
      }
      if (fits) inlinable_[key_of(function)] = &function;
    }
  }

  void expand(onnx::GraphProto& graph) {
    Nodes calling;
    calling.Swap(graph.mutable_node());
    for (onnx::NodeProto& node : calling) append(std::move(node), graph);
  }

 private:
  void append(onnx::NodeProto node, onnx::GraphProto& graph) {
    if (const auto found = inlinable_.find(key_of(node)); found != inlinable_.end())
      return append_body(node, *found->second, graph);
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) expand(*attribute.mutable_g());
    }
    *graph.add_node() = std::move(node);
  }

  void append_body(const onnx::NodeProto& call, const onnx::FunctionProto& function,
                   onnx::GraphProto& graph) {
    const Binding binding(call, function, text("{}{}", separator_, ++calls_));
    for (onnx::NodeProto node : function.node()) {
      binding.apply(node);
      append(std::move(node), graph);
    }
    for (const auto& value : function.value_info())
      (*graph.add_value_info() = value).set_name(binding.actual(value.name()));
    // A function may return one of its inputs, or one value twice.
    for (int index = 0; index < call.output_size(); ++index) {
      const std::string result = binding.actual(function.output(index));
      if (call.output(index).empty() || call.output(index) == result) continue;
      onnx::NodeProto& alias = *graph.add_node();
      alias.set_op_type("Identity");
      alias.add_input(result);
      alias.add_output(call.output(index));
    }
  }

  std::string separator_;
  std::map<FunctionKey, const onnx::FunctionProto*> inlinable_;
  int64_t calls_ = 0;
};

void drop_uncalled_functions(onnx::ModelProto& model) {
  std::map<FunctionKey, const onnx::FunctionProto*> uncalled;
  for (const auto& function : model.functions()) uncalled[key_of(function)] = &function;
  for (std::vector<const Nodes*> pending{&model.graph().node()}; !pending.empty();) {
    const Nodes& nodes = *pending.back();
    pending.pop_back();
    for_each_node(nodes, [&](const onnx::NodeProto& node) {
      if (const auto called = uncalled.extract(key_of(node)))
        pending.push_back(&called.mapped()->node());
    });
  }
  auto& functions = *model.mutable_functions();
  const auto is_uncalled = [&](const auto& function) {
    return uncalled.contains(key_of(function));
  };
  functions.erase(std::remove_if(functions.begin(), functions.end(), is_uncalled), functions.end());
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
  std::set<std::string> function_domains;
  for (const auto& function : proto.functions()) function_domains.insert(function.domain());
  Inliner(proto).expand(*proto.mutable_graph());
  drop_uncalled_functions(proto);
  drop_unused_imports(proto, std::move(function_domains));
}

}  // namespace onnx_opt
