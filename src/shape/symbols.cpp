#include "shape/symbols.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace onnx_opt {
namespace {

/// Sibling branches may name their values alike, so a value is known by this and its name.
std::string path_of(const Graph& graph) {
  const Node* owner = graph.owner();
  if (!owner) return "";
  const std::vector<Graph*> siblings = owner->subgraphs();
  const auto first_result = std::ranges::find_if(owner->outputs(), std::identity());
  return text("{}{}\n{}\n", path_of(owner->graph()),
              first_result == owner->outputs().end() ? owner->name : (*first_result)->name,
              std::ranges::find(siblings, &graph) - siblings.begin());
}

std::string identifier_from(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return !std::isalnum(c); }, '_');
  return std::isdigit(static_cast<unsigned char>(name[0])) ? "_" + name : name;
}

std::string axis_slot(size_t axis) { return text("_dim{}", axis); }

}  // namespace

int nesting_depth(const Graph& graph) {
  return graph.owner() ? 1 + nesting_depth(graph.owner()->graph()) : 0;
}

bool is_axis_name(std::string_view name) { return !name.empty() && name != "?" && name != "-1"; }

std::optional<int64_t> fixed_size(const DeclaredAxis& axis) {
  return axis.size && *axis.size >= 0 ? axis.size : std::nullopt;
}

SymbolTable::SymbolTable(const Graph& main_graph) {
  for (const Port& port : main_graph.inputs()) {
    for (const DeclaredAxis& axis : port.axes.value_or(std::vector<DeclaredAxis>())) {
      names_.insert(axis.name);
    }
  }
  std::unordered_set<std::string> claimed;
  for (const Port& port : main_graph.inputs()) {
    for (size_t index = 0; port.axes && index < port.axes->size(); ++index) {
      const DeclaredAxis& axis = (*port.axes)[index];
      if (fixed_size(axis)) continue;
      // The first axis with a name prints as that name, and its namesakes get a number.
      std::string name = is_axis_name(axis.name) ? axis.name : "";
      const std::string declared = name;
      if (!name.empty() && !claimed.insert(name).second) name = unused_name(name);
      find_or_add(*port.value, axis_slot(index), name, {.low = 0}).declared_name = declared;
    }
  }
  input_axes_ = std::ssize(entries_);
}

SymbolTable::~SymbolTable() {
  for (const Entry& entry : entries_) as_atom(entry.symbol)->nonnegative.clear();
}

Dim SymbolTable::axis(const Value& value, size_t axis) {
  return find_or_add(value, axis_slot(axis), "", {.low = 0}).symbol;
}

Dim SymbolTable::element(const Value& value, size_t index) {
  return find_or_add(value, text("_at{}", index), "", {}).symbol;
}

Dims SymbolTable::input_axes() const {
  Dims axes;
  for (const Entry& entry : std::span(entries_).first(input_axes_)) axes.push_back(entry.symbol);
  return axes;
}

const std::string& SymbolTable::declared_name(const Atom& symbol) const {
  return entries_.at(symbol.number).declared_name;
}

bool SymbolTable::is_local_to(const Dim& dim, const Graph& graph) const {
  if (dim.is_constant()) return false;
  const std::string path = path_of(graph);
  return std::ranges::any_of(symbols_of(dim), [&](const AtomPtr& symbol) {
    return entries_.at(symbol->number).graph_path.starts_with(path);
  });
}

SymbolTable::Entry& SymbolTable::find_or_add(const Value& value, const std::string& slot,
                                             const std::string& name, Bounds bounds) {
  std::string path = path_of(value.graph());
  const auto [found, is_new] = entry_of_slot_.emplace(path + value.name + slot, entries_.size());
  if (is_new) {
    std::string printed = name.empty() ? unused_name(identifier_from(value.name + slot)) : name;
    entries_.push_back({.symbol = make_symbol(std::ssize(entries_), std::move(printed), bounds),
                        .graph_path = std::move(path)});
  }
  return entries_[found->second];
}

std::string SymbolTable::unused_name(const std::string& stem) {
  std::string name = stem;
  while (!names_.insert(name).second)
    name = text("{}_{}", stem, ++last_number_.try_emplace(stem, 1).first->second);
  return name;
}

}  // namespace onnx_opt
