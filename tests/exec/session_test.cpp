#include "exec/session.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstring>
#include <map>

#include "base/error.hpp"
#include "exec/buffer_pool.hpp"
#include "exec/evaluate.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;
using Numbers = std::vector<double>;

Tensor floats(const Numbers& values) {
  return Tensor::from_doubles(DType::Float, {std::ssize(values)}, values);
}

Numbers result_of(Session& session, const Numbers& x) {
  return session.run({{"x", floats(x)}}).at(0).tensor.to_doubles();
}

/// Stands in for a file: its floats are unaligned, and it counts the calls to release().
class FakeFile : public Storage {
 public:
  explicit FakeFile(const Tensor& content) : bytes_(content.bytes().size() + 1) {
    std::memcpy(&bytes_[1], content.bytes().data(), content.bytes().size());
  }
  const std::byte* data() const { return &bytes_[1]; }
  bool is_mapped() const override { return true; }
  void release(std::span<const std::byte> /*bytes*/) const override { ++releases; }

  mutable int releases = 0;

 private:
  std::vector<std::byte> bytes_;
};

std::shared_ptr<FakeFile> move_to_file(Tensor& tensor) {
  auto file = std::make_shared<FakeFile>(tensor);
  tensor = Tensor(tensor.dtype(), tensor.dims(), file, file->data());
  return file;
}

constexpr std::string_view kNegatedWeight = R"(
  g (float[N] x) => (float[N] y) <float[2] w = {1, 2}> {
    negated = Neg(w)
    positive = Relu(x)
    y = Add(positive, negated)
  })";

TEST_CASE("feeds are checked against the declared inputs") {
  const Model model = parse_model("g (float[2] x) => (float[2] y) { y = Neg(x) }");
  Session session(model);
  CHECK_THROWS_WITH(session.run({}), "input 'x' is missing");
  CHECK_THROWS_WITH(session.run({{"x", Tensor::list({1, 2})}}),
                    ContainsSubstring("must be float32"));
  CHECK_THROWS_WITH(session.run({{"x", Tensor::scalar(DType::Float, 1)}}),
                    ContainsSubstring("rank 1"));
  CHECK_THROWS_WITH(result_of(session, {1, 2, 3}), ContainsSubstring("must have size 2"));
  CHECK(result_of(session, {1, 2}) == Numbers{-1, -2});
}

TEST_CASE("a failed run names its node and leaves the session usable") {
  const Model model = parse_model(kNegatedWeight);
  Session session(model);
  CHECK_THROWS_WITH(result_of(session, {1, 2, 3}),
                    "Add node 'y': shapes [3] and [2] do not broadcast");
  CHECK(session.next()->is("Add"));
  CHECK(result_of(session, {5, -5}) == Numbers{4, -2});
}

TEST_CASE("a node over constants waits for its reader, and is kept only with the weights") {
  const Model model = parse_model(kNegatedWeight);
  for (const bool keep_weights : {true, false}) {
    Session session(model, {.keep_weights = keep_weights});
    std::vector<std::string> order;
    std::vector<Tensor> negated;
    const auto observe = [&](const Node& node, std::span<const Tensor> results, double) {
      order.push_back(node.op);
      if (node.is("Neg")) negated.push_back(results[0]);
    };
    session.run({{"x", floats({1, 2})}}, observe);
    CHECK(order == std::vector<std::string>{"Relu", "Neg", "Add"});
    session.run({{"x", floats({3, 4})}}, observe);
    CHECK((negated[0].storage() == negated[1].storage()) == keep_weights);
  }
}

TEST_CASE("a value is dropped after its last reader") {
  const Model model =
      parse_model("g (float[N] x) => (float[N] y) { a = Neg(x) b = Neg(a) y = Neg(b) }");
  Session session(model);
  session.start({{"x", floats({1})}});
  const std::weak_ptr<const Storage> a = session.step().at(0).storage();
  CHECK_FALSE(a.expired());
  session.step();
  CHECK(a.expired());
  CHECK_THROWS_WITH(session.finish(), "the run is not complete");
}

TEST_CASE("a result is written over an input only if nothing else can see that") {
  const Numbers x = {-4, -3, -2, -1, 1, 2, 3, 4};
  const auto is_in_place = [&](std::string_view nodes, const Numbers& expected) {
    const Model model = parse_model(text("g (float[N] x) => (float[N] y) {{ {} }}", nodes));
    const Tensor feed = floats(x);
    std::map<std::string, const std::byte*> places;
    const NamedTensors outputs = Session(model).run(
        {{"x", feed}}, [&](const Node& node, std::span<const Tensor> results, double) {
          places[node.output()->name] = results[0].bytes().data();
        });
    CHECK(outputs.at(0).tensor.to_doubles() == expected);
    CHECK(feed.to_doubles() == x);
    return places.at("a") == places.at("b");
  };
  CHECK(is_in_place("a = Neg(x) b = Relu(a) y = Add(b, b)", {8, 6, 4, 2, 0, 0, 0, 0}));
  CHECK_FALSE(is_in_place("a = Neg(x) b = Relu(a) y = Sub(b, a)", {0, 0, 0, 0, 1, 2, 3, 4}));
  CHECK_FALSE(is_in_place("a = Neg(x) view = Identity(a) b = Relu(a) y = Sub(b, view)",
                          {0, 0, 0, 0, 1, 2, 3, 4}));
  CHECK_FALSE(is_in_place("a = Identity(x) b = Relu(a) y = Neg(b)", {0, 0, 0, 0, -1, -2, -3, -4}));
}

TEST_CASE("a result that the caller keeps is not written over") {
  const Model model = parse_model("g (float[N] x) => (float[N] y) { a = Neg(x) y = Relu(a) }");
  Session session(model);
  session.start({{"x", floats({1})}});
  const Tensor kept = session.step().at(0);
  session.step();
  CHECK(kept.to_doubles() == Numbers{-1});
}

TEST_CASE("a model is refused at once for a node without a kernel") {
  const Model model = parse_model("g (float[N] x) => (float[N] y) { a = custom.Op(x) y = Neg(a) }");
  CHECK_THROWS_WITH(Session(model), ContainsSubstring("no kernel for custom.Op"));
  CHECK_FALSE(can_execute(*model.graph().nodes().at(0)));
  CHECK(can_execute(*model.graph().nodes().at(1)));
}

TEST_CASE("an overwritten result lasts for one run") {
  const Model model = parse_model(kNegatedWeight);
  Session session(model);
  session.start({{"x", floats({0, 0})}});
  session.step();
  const Value& negated = *session.next()->output();
  session.step();
  session.overwrite(negated, floats({7, 8}));
  session.step();
  CHECK(session.finish()[0].tensor.to_doubles() == Numbers{7, 8});
  CHECK(result_of(session, {0, 0}) == Numbers{-1, -2});
}

TEST_CASE("limits stop endless loops and huge tensors") {
  const auto loop = [](std::string_view condition) {
    const Model model = parse_model(text(R"(
      g (float[N] x) => (float[N] y) <int64 trips = {{1000000000}}, bool yes = {{1}}> {{
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[N] a) => (bool on, float[N] n) {{
          on = {}
          n = Add(a, x) }}>
      }})",
                                         condition));
    Session session(model, {.max_loop_trips = 50});
    return result_of(session, {1});
  };
  CHECK_THROWS_WITH(loop("Identity(c)"), ContainsSubstring("would not end within 50 trips"));
  CHECK_THROWS_WITH(loop("Identity(yes)"), ContainsSubstring("would not end within 50 trips"));
  CHECK_THROWS_WITH(loop("Less(i, trips)"), ContainsSubstring("did not end within 50 trips"));
  CHECK(loop("Not(c)") == Numbers{2});

  const Model large =
      parse_model("g (float[N] x) => (float[M] y) <int64[1] n = {1000}> { y = Tile(x, n) }");
  Session tiling(large, {.max_tensor_bytes = 4000});
  CHECK(result_of(tiling, {1}).size() == 1000);
  CHECK_THROWS_WITH(result_of(tiling, {1, 2}), ContainsSubstring("over the limit of 4000 bytes"));
}

TEST_CASE("sequences and optionals are fed and returned as their parts") {
  const Model model = parse_model(R"(
    g (seq(float[N]) s, float[N] x) => (seq(float[N]) y, optional(float[N]) none, float[N] z) {
      y = SequenceInsert(s, x)
      none = Optional<type = float[N]>()
      z = Neg(x)
    })");
  Session session(model);
  std::vector<std::pair<std::string, Numbers>> results;
  for (const auto& [name, tensor] : session.run({{"s[0]", floats({1, 2})}, {"x", floats({3})}})) {
    results.emplace_back(name, tensor.to_doubles());
  }
  CHECK(results ==
        decltype(results){{"y", {2}}, {"none", {0}}, {"z", {-3}}, {"y[0]", {1, 2}}, {"y[1]", {3}}});
  CHECK_THROWS_WITH(result_of(session, {1}), ContainsSubstring("feed 's[0]'"));
}

TEST_CASE("random draws follow the seed and the result's name") {
  const Model model = parse_model(
      "g (float[N] x) => (float[N] y, float[N] z) { y = RandomNormalLike(x) z = "
      "RandomNormalLike(x) }");
  const auto draw = [&](uint64_t seed) {
    return Session(model, {.seed = seed}).run({{"x", floats(Numbers(8))}});
  };
  CHECK(draw(1)[0].tensor == draw(1)[0].tensor);
  CHECK(draw(1)[0].tensor != draw(2)[0].tensor);
  CHECK(draw(1)[0].tensor != draw(1)[1].tensor);
}

TEST_CASE("mapped weights may be unaligned, and are released after use") {
  const Model model = parse_model(kNegatedWeight);
  const auto file = move_to_file(model.graph().constants()[0]->constant);
  Session session(model, {.keep_weights = false});
  CHECK(result_of(session, {0, 0}) == Numbers{-1, -2});
  CHECK(file->releases > 0);
}

TEST_CASE("Gather reads a mapped table where it lies") {
  const Model model =
      parse_model("g (float[N] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }");
  Tensor table = floats({4, 5, 6});
  const auto file = move_to_file(table);
  const Tensor row =
      evaluate(*model.graph().nodes()[0], std::vector{table, Tensor::list({1})}, 0)[0];
  CHECK(row.storage() == file);
  CHECK(row.to_doubles() == Numbers{5});
}

TEST_CASE("evaluate measures its budget against the results, not against widened operands") {
  const Model model = parse_model("g (int8[N] x) => (int8[N] y) { y = Add(x, x) }");
  const Node& add = *model.graph().nodes()[0];
  const Tensor x = Tensor::from_ints(DType::Int8, {2}, Ints{100, -3});
  CHECK(evaluate(add, std::vector{x, x}, 2)[0].to_ints() == Ints{-56, -6});
  CHECK_THROWS_WITH(evaluate(add, std::vector{x, x}, 1), ContainsSubstring("over the limit"));
}

TEST_CASE("a long chain of nodes over a constant runs without recursion") {
  Model model;
  model.scope().set_opset("", 18);
  Value* value = model.graph().add_constant("w", floats({3}));
  for (int index = 0; index < 50'001; ++index) {
    const std::string name = std::to_string(index);
    value = model.graph().add_node("Neg", {value}, {&name, 1})->output();
  }
  Value* x = model.graph().add_input({.name = "x", .dtype = DType::Float});
  const std::string name = "y";
  model.graph().add_output({name, model.graph().add_node("Add", {x, value}, {&name, 1})->output()});
  Session session(model);
  CHECK(result_of(session, {1}) == Numbers{-2});
}

TEST_CASE("a pooled buffer is reused once free, and may outlive its pool") {
  Tensor survivor;
  {
    BufferPool pool(1 << 20, 1 << 20);
    Tensor first = pool.allocate(DType::Float, {4096});
    const std::byte* address = first.bytes().data();
    CHECK(pool.allocate(DType::Float, {4096}).bytes().data() != address);
    first = {};
    survivor = pool.allocate(DType::Int32, {4000});
    CHECK(survivor.bytes().data() == address);
  }
  survivor.mutable_values<int32_t>()[3999] = 7;
  CHECK(survivor.int_at(3999) == 7);
}

}  // namespace
}  // namespace onnx_opt
