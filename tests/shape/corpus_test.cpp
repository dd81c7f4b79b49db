#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <set>

#include "io/model_file.hpp"
#include "io/tensor_files.hpp"
#include "ir/dim_terms.hpp"
#include "shape/analysis.hpp"
#include "tests/shape/claims.hpp"

namespace onnx_opt::testing {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> entries_of(const fs::path& folder) {
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

/// Whether a size is made of input axes by sums, products and strides alone.
bool is_plain(const Dim& size, const Graph& graph) {
  const auto is_plain_atom = [&](const AtomPtr& atom) {
    if (atom->kind == Atom::Kind::FloorDiv) {
      return atom->operands[1].is_constant() && is_plain(atom->operands[0], graph);
    }
    return atom->kind == Atom::Kind::Symbol &&
           std::ranges::any_of(graph.inputs(), [&](const Port& port) {
             return std::ranges::count(port.value->shape.value(), dim_of(atom)) > 0;
           });
  };
  return std::ranges::all_of(terms_of(size), [&](const Term& term) {
    return std::ranges::all_of(term.factors, is_plain_atom);
  });
}

TEST_CASE("what is proved of the corpus holds on its feeds", "[shape]") {
  for (const fs::path& folder : entries_of("testdata/corpus")) {
    if (!fs::exists(folder / "model.onnx")) continue;
    DYNAMIC_SECTION(folder.filename().string()) {
      Model model = read_model((folder / "model.onnx").string());
      ShapeAnalysis shapes(model);
      shapes.run();
      for (const fs::path& file : entries_of(folder)) {
        if (file.extension() != ".npz") continue;
        const std::string complaint = first_false_claim(model, read_tensors(file.string()));
        CAPTURE(file, complaint);
        CHECK(complaint.empty());
      }
      // Attention fusion has to read these.
      for (const Node* node : all_nodes(model.graph())) {
        if (!node->is("MatMul|Softmax")) continue;
        for (const Value* value : {node->input(0), node->inputs().back(), node->output()}) {
          REQUIRE(value->shape);
          CAPTURE(value->name, dims_text(*value->shape));
          const auto plain = [&](const Dim& size) { return is_plain(size, model.graph()); };
          REQUIRE(std::ranges::all_of(*value->shape, plain));
        }
      }
    }
  }
}

}  // namespace
}  // namespace onnx_opt::testing
