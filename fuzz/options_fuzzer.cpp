// Any text is either refused with an Error, or read as the value of an option.

#include <cstdint>

#include "api/growth_limit.hpp"
#include "api/requirements.hpp"
#include "api/shape_options.hpp"
#include "base/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnx_opt;
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  const auto accepts = [&](const auto& parse) {
    try {
      parse(source);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  accepts(parse_input_shapes);
  accepts(parse_axis_sizes);
  accepts(parse_requirement);
  accepts([](std::string_view limit) { return parse_growth_limit(limit).allowance(1 << 30); });
  return 0;
}
