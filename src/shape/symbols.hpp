#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/dim_terms.hpp"
#include "ir/graph.hpp"

namespace onnx_opt {

/// Makes the symbols of one model. Asking again for the same axis gives the same symbol.
class SymbolTable {
 public:
  /// Makes a symbol for each dynamic input axis first, so that these are the oldest.
  explicit SymbolTable(const Graph& main_graph);
  SymbolTable(const SymbolTable&) = delete;
  SymbolTable& operator=(const SymbolTable&) = delete;
  ~SymbolTable();

  /// An axis of `value` about which nothing is known.
  Dim axis(const Value& value, size_t axis);
  /// An element of `value` about which nothing is known, not even its sign.
  Dim element(const Value& value, size_t index);

  Dims input_axes() const;
  bool is_input_axis(const Atom& symbol) const { return symbol.number < input_axes_; }
  /// The name that the file gives to an input axis; empty for all other symbols.
  const std::string& declared_name(const Atom& symbol) const;
  /// Whether `dim` has a symbol that stands for a value of `graph` or of a graph inside it.
  bool is_local_to(const Dim& dim, const Graph& graph) const;

 private:
  struct Entry {
    Dim symbol;
    /// Empty in the main graph. Graphs come and go, so they are known by name, not by address.
    std::string graph_path;
    std::string declared_name;
  };

  Entry& find_or_add(const Value& value, const std::string& slot, const std::string& name,
                     Bounds bounds);
  std::string unused_name(const std::string& stem);

  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> entry_of_slot_;
  std::unordered_set<std::string> names_;
  std::unordered_map<std::string, int> last_number_;
  int64_t input_axes_ = 0;
};

/// How many graphs enclose this one.
int nesting_depth(const Graph& graph);
/// False for "", "?" and "-1", which exporters write for any size.
bool is_axis_name(std::string_view name);
/// The size that the file fixes for an axis, if it does.
std::optional<int64_t> fixed_size(const DeclaredAxis& axis);

}  // namespace onnx_opt
