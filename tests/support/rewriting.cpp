#include "tests/support/rewriting.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "base/error.hpp"
#include "exec/session.hpp"
#include "ir/cloner.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt::testing {
namespace {

class Feeder {
 public:
  Feeder(AxisSizes sizes, unsigned seed) : sizes_(std::move(sizes)), seed_(seed), random_(seed) {}

  Tensor tensor_for(const Port& port, double spread) {
    Ints dims;
    for (const DeclaredAxis& axis : port.axes.value())
      dims.push_back(axis.size ? *axis.size : size_of(axis.name));
    std::normal_distribution<double> normal(0, spread);
    std::vector<double> values(element_count(dims));
    for (double& value : values)
      value = is_float(port.dtype) ? normal(random_) : static_cast<double>(random_() % 2);
    return Tensor::from_doubles(port.dtype, dims, values);
  }

 private:
  int64_t size_of(const std::string& axis) {
    const auto found = std::ranges::find(sizes_, axis, &AxisSizes::value_type::first);
    if (found != sizes_.end()) return found->second;
    return sizes_.emplace_back(axis, 2 + seed_ + chosen_++).second;
  }

  AxisSizes sizes_;
  unsigned seed_;
  int64_t chosen_ = 0;
  std::mt19937 random_;
};

Model with_random_weights(const Model& parsed) {
  Model model;
  model.ir_version = parsed.ir_version;
  model.extras = parsed.extras;
  model.scope().opsets = parsed.scope().opsets;
  Graph& graph = model.graph();
  graph.name = parsed.graph().name;
  Feeder feeder({}, 100);
  Cloner cloner;
  for (const Port& port : parsed.graph().inputs()) {
    cloner.map(*port.value, port.name.starts_with("w_")
                                ? *graph.add_constant(port.name, feeder.tensor_for(port, 0.5))
                                : *graph.add_input(port));
  }
  for (const Value* constant : parsed.graph().constants()) cloner.copy_constant(*constant, graph);
  for (const Node* node : parsed.graph().nodes()) cloner.copy_node(*node, graph);
  for (Port port : parsed.graph().outputs()) {
    port.value = cloner.find(port.value);
    graph.add_output(port);
  }
  return model;
}

NamedTensors feeds_for(const Model& model, const Setup& setup, unsigned run) {
  Feeder feeder(setup.sizes[run], run);
  NamedTensors feeds = setup.feeds;
  for (const Port& port : model.graph().inputs()) {
    if (std::ranges::count(feeds, port.name, &NamedTensor::name) == 0)
      feeds.push_back({port.name, feeder.tensor_for(port, 1)});
  }
  return feeds;
}

void require_close(const NamedTensor& expected, const NamedTensor& actual) {
  const Tensor &want = expected.tensor, &got = actual.tensor;
  if (expected.name != actual.name || want.dtype() != got.dtype() || want.dims() != got.dims()) {
    fail("output {} {}{} became {} {}{}", expected.name, dtype_name(want.dtype()),
         list_text(want.dims()), actual.name, dtype_name(got.dtype()), list_text(got.dims()));
  }
  if (want == got) return;
  const double tolerance = !is_float(want.dtype()) ? 0 : bit_width(want.dtype()) < 32 ? 2e-2 : 1e-4;
  for (int64_t index = 0; index < want.size(); ++index) {
    const double a = want.double_at(index), b = got.double_at(index);
    const bool close = std::isfinite(a) && std::abs(a - b) <= tolerance * (1 + std::abs(a));
    if (!close && a != b && !(std::isnan(a) && std::isnan(b)))
      fail("element {} of output {} changed from {} to {}", index, expected.name, a, b);
  }
}

std::vector<std::string> split_names(std::string_view names) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < names.size(); start += parts.back().size() + 1)
    parts.emplace_back(names.substr(start, names.find(',', start) - start));
  return parts;
}

}  // namespace

std::string Rewritten::ops() const {
  std::vector<std::string> names;
  for (const Node* node : model.graph().nodes()) names.push_back(node->op);
  return join(names, " ");
}

int64_t Rewritten::count(std::string_view full_ops) const {
  return std::ranges::count_if(all_nodes(model.graph()),
                               [&](const Node* node) { return node->is(full_ops); });
}

const Node& Rewritten::node(std::string_view full_ops) const {
  for (const Node* node : all_nodes(model.graph())) {
    if (node->is(full_ops)) return *node;
  }
  fail("there is no {} in: {}", full_ops, ops());
}

int64_t Rewritten::applied(std::string_view rule_or_kind) const {
  return std::ranges::count_if(journal.applied, [&](const AppliedRewrite& entry) {
    return entry.rule == rule_or_kind || entry.kind == rule_or_kind;
  });
}

std::string Rewritten::declined(std::string_view rule) const {
  std::set<std::string> codes;
  for (const MissedRewrite& miss : journal.missed) {
    if (miss.rule == rule) codes.insert(miss.code);
  }
  return join(std::vector(codes.begin(), codes.end()), " ");
}

Rewritten rewrite(std::string_view names, std::string_view graph, const Setup& setup) {
  const Model original = with_random_weights(parse_model(graph, setup.opset));
  PipelineOptions options{.target = setup.target,
                          .only = split_names(names),
                          .max_growth_bytes = setup.max_growth_bytes};
  if (!options.only.empty()) options.only.emplace_back("fold-constants");
  Rewritten result{original.clone(), {}};
  result.journal = run_pipeline(result.model, options);
  for (const std::string& remark : result.journal.remarks) {
    if (remark.starts_with("the rules did not reach a fixed point")) fail("{}", remark);
  }

  for (unsigned run = 0; setup.execute && run < setup.sizes.size(); ++run) {
    const NamedTensors feeds = feeds_for(original, setup, run);
    const NamedTensors expected = Session(original, {.threads = 1}).run(feeds);
    const NamedTensors actual = Session(result.model, {.threads = 1}).run(feeds);
    for (size_t index = 0; index < expected.size(); ++index)
      require_close(expected[index], actual.at(index));
  }
  return result;
}

}  // namespace onnx_opt::testing
