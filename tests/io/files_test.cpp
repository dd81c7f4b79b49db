#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <numeric>

#include "base/error.hpp"
#include "io/model_file.hpp"
#include "io/npy.hpp"
#include "io/spill_store.hpp"
#include "io/tensor_files.hpp"
#include "os/output_file.hpp"
#include "schema/text_format.hpp"
#include "tests/io/scratch_folder.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;
using Names = std::set<std::string>;

Tensor ramp(int64_t size, double first = 0) {
  std::vector<double> values(size);
  std::iota(values.begin(), values.end(), first);
  return Tensor::from_doubles(DType::Float, {size}, values);
}

/// x + weight, where a subgraph holds a second weight.
Model model_with(const Tensor& weight) {
  Model model = parse_model(R"(
    g (float[N] x, bool c) => (float[N] y) <float w = {0}> {
      t = Add(x, w)
      y = If(c) <then_branch = a () => (float[N] p) <float v = {0}> { p = Mul(t, v) },
                 else_branch = b () => (float[N] q) { q = Neg(t) }>
    })");
  for (const Node* node : all_nodes(model.graph())) {
    if (node->is("Add|Mul")) node->input(1)->constant = weight;
  }
  return model;
}

std::vector<Tensor> weights_of(const Model& model) {
  std::vector<Tensor> weights;
  for (const Node* node : all_nodes(model.graph())) {
    if (node->is("Add|Mul")) weights.push_back(node->input(1)->constant);
  }
  return weights;
}

std::string npy_file(const std::string& dictionary, const std::string& data) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(dictionary.size()) + '\0' +
         dictionary + data;
}

}  // namespace

TEST_CASE("weights are mapped, inline or external, and small ones are copied") {
  for (const bool external : {false, true}) {
    for (const int64_t size : {1, 300, 5000, 2'000'000}) {
      CAPTURE(external, size);
      const ScratchFolder folder;
      const Model model = model_with(ramp(size));
      const WrittenModel written = write_model(model, folder / "optimized.onnx", {external});
      CHECK(written.size.external_data == (external && size > 1));
      CHECK(written_size(model, {external}).bytes == written.size.bytes);

      StoredSize stored;
      const Model read = read_model(folder / "optimized.onnx", &stored);
      CHECK(stored.bytes == written.size.bytes);
      CHECK(stored.external_data == written.size.external_data);
      CHECK(weights_of(read) == weights_of(model));
      for (const Tensor& weight : weights_of(read)) {
        CHECK(weight.is_mapped() == (size >= 5000));
        weight.release_pages();
      }
      CHECK(weights_of(read) == weights_of(model));
    }
  }
}

TEST_CASE("writing what was read gives the same bytes") {
  const ScratchFolder folder;
  write_model(model_with(ramp(5000)), folder / "a.onnx");
  write_model(read_model(folder / "a.onnx"), folder / "b.onnx");
  CHECK(folder.content("a.onnx") == folder.content("b.onnx"));
}

TEST_CASE("a model past 2 GiB would use external data") {
  // Never read, so never resident.
  const Tensor weight = Tensor::allocate(DType::Float, {int64_t{1} << 28});
  CHECK(written_size(model_with(weight)).external_data);
}

TEST_CASE("a data file is reused if its content is the same, and otherwise left alone") {
  const ScratchFolder folder;
  const auto write = [&](double first) {
    return write_model(model_with(ramp(5000, first)), folder / "m.onnx", {true}).data_file;
  };
  CHECK(write(0) == folder / "m.onnx.data");
  const std::string content = folder.content("m.onnx.data");
  CHECK(write(0) == folder / "m.onnx.data");

  const std::string hashed = write(1);
  CHECK(hashed != folder / "m.onnx.data");
  CHECK(write(1) == hashed);
  CHECK(folder.content("m.onnx.data") == content);
  CHECK(folder.names().size() == 3);

  write_file(hashed, "something else");
  CHECK(write(1) != hashed);
  CHECK(weights_of(read_model(folder / "m.onnx"))[0] == ramp(5000, 1));
}

TEST_CASE("every truncation of a model is refused") {
  const ScratchFolder folder;
  write_model(model_with(ramp(4)), folder / "m.onnx");
  const std::string whole = folder.content("m.onnx");
  for (size_t size = 0; size < whole.size(); ++size) {
    write_file(folder / "cut.onnx", whole.substr(0, size));
    CHECK_THROWS_AS(read_model(folder / "cut.onnx"), Error);
  }
}

TEST_CASE("an output file appears only when it is committed") {
  const ScratchFolder folder;
  write_file(folder / "f", "earlier");
  OutputFile(folder / "f").write(bytes_of("abandoned"));
  require_writable(folder / "g");
  CHECK_FALSE(OutputFile(folder / "f").commit_as_new());
  CHECK(folder.content("f") == "earlier");
  CHECK(folder.names() == Names{"f"});

  CHECK_THROWS_WITH(require_writable(folder / "no/f"), ContainsSubstring("Create the folder"));
  CHECK_THROWS_WITH(require_writable(folder.path()), ContainsSubstring("Name a file"));
}

#ifndef _WIN32
TEST_CASE("replacing a file keeps its permissions, and replacing a link spares its target") {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  write_file(folder / "blob", "earlier");
  const fs::perms only_owner = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder / "blob", only_owner);
  fs::create_symlink("blob", folder / "link");
  write_file(folder / "link", "later");
  CHECK(folder.content("blob") == "earlier");
  CHECK(folder.content("link") == "later");
  CHECK(fs::status(folder / "link").permissions() == only_owner);
}
#endif

TEST_CASE("the spill store maps large tensors once its allowance is used") {
  const ScratchFolder folder;
  std::vector<Tensor> stored;
  {
    SpillStore store(folder.path(), 500'000);
    for (const int64_t size : {100'000, 10, 100'001, 100'002, 100'003})
      stored.push_back(store.store(ramp(size)));
  }
#ifndef _WIN32
  CHECK(folder.names().empty());
#endif
  CHECK_FALSE(stored[0].is_mapped());
  CHECK_FALSE(stored[1].is_mapped());
  CHECK(stored[2].is_mapped());
  stored.erase(stored.begin() + 3);
  for (const Tensor& tensor : stored) CHECK(tensor == ramp(tensor.size()));
  stored.clear();
  CHECK(folder.names().empty());
}

TEST_CASE("tensors survive both kinds of tensor file") {
  const NamedTensors tensors{{"a/b:0", ramp(6).reshaped({2, 3})},
                             {"scalar", Tensor::scalar(DType::Int64, -3)},
                             {"empty", Tensor::zeros(DType::Float16, {0, 4})},
                             {"flag", Tensor::scalar(DType::Bool, 1)},
                             {"words", Tensor::from_strings({3}, {"", "größe", "𝛑 日本"})}};
  const ScratchFolder folder;
  for (const std::string name : {"t.npz", "new/folder"}) {
    write_tensors(folder / name, tensors);
    const NamedTensors read = read_tensors(folder / name, "output");
    REQUIRE(read.size() == tensors.size());
    for (size_t index = 0; index < read.size(); ++index) {
      CHECK(read[index].name == tensors[index].name);
      CHECK(read[index].tensor == tensors[index].tensor);
    }
  }
  CHECK_THROWS_WITH(read_tensors(folder / "new"), ContainsSubstring("no input_0.pb"));
}

TEST_CASE("a type that NumPy lacks is widened") {
  CHECK(parse_npy(bytes_of(to_npy(Tensor::scalar(DType::BFloat16, 1.5)))) ==
        Tensor::scalar(DType::Float, 1.5));
}

TEST_CASE("npy arrays are read in any axis and byte order") {
  const std::string file = npy_file("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                                    std::string("\0\1\0\4\0\2\0\5\0\3\0\6", 12));
  CHECK(parse_npy(bytes_of(file)) ==
        Tensor::from_ints(DType::Int16, {2, 3}, Ints{1, 2, 3, 4, 5, 6}));
}

TEST_CASE("bad npy arrays are refused with their cause") {
  const std::pair<std::string, std::string> cases[] = {
      {"'descr': '|O', 'shape': (1,)", "pickled"},
      {"'descr': [('a', '<f4')], 'shape': (1,)", "structured"},
      {"'descr': '<M8[s]', 'shape': (1,)", "no ONNX counterpart"},
      {"'descr': '<f4', 'shape': (1000000000000,)", "do not fit"},
      {"'descr': '<f4', 'shape': (-1,)", "damaged"},
      {"'descr': '<f4', 'shape': (1,", "damaged"},
      {"'descr': '<f4'", "damaged"}};
  for (const auto& [entries, cause] : cases) {
    const std::string file = npy_file("{'fortran_order': False, " + entries + "}", "1234");
    CHECK_THROWS_WITH(parse_npy(bytes_of(file)), ContainsSubstring(cause));
  }
}

}  // namespace onnx_opt
