#include "runner/onnxruntime/profile_file.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <map>
#include <string>

#include "base/error.hpp"

namespace onnx_opt {
namespace {

std::string kernel(std::string_view op, int start, int length) {
  return text(
      R"({{"name": "{0}_kernel_time", "ts": {1}, "dur": {2}, "args": {{"op_name": "{0}"}}}},)", op,
      start, length);
}

TEST_CASE("a runtime's profile gives each node's own time in its fastest run") {
  const std::string end = R"({"name": "model_run"})";
  const std::string cold = kernel("Relu", 0, 90) + kernel("Sin", 101, 50) + kernel("Sin", 151, 50) +
                           kernel("Loop", 100, 105);
  const std::string warm = kernel("Relu", 300, 9) + kernel("Sin", 311, 10) +
                           kernel("Sin", 321, 10) + kernel("Loop", 310, 27);
  std::map<std::string, int64_t> microseconds;
  for (const KernelTime& time : ort::parse_profile(text("[{0}{2},{1}{2}]", cold, warm, end)))
    microseconds[time.op] = std::llround(time.seconds * 1e6);
  CHECK(microseconds == std::map<std::string, int64_t>{{"Loop", 5}, {"Relu", 9}, {"Sin", 20}});
  CHECK_THROWS_AS(ort::parse_profile("[{"), Error);
}

}  // namespace
}  // namespace onnx_opt
