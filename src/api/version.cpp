#include "api/version.hpp"

#include "base/text.hpp"
#include "exec/instruction_set.hpp"
#include "schema/operators.hpp"

namespace onnx_opt {

std::string version_number() { return ONNX_OPT_VERSION; }

std::string version_text() {
  return text("onnx-opt {} (opsets up to {}; kernels for {})", version_number(), newest_opset(),
              instruction_set_name());
}

}  // namespace onnx_opt
