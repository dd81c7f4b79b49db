#include "exec/instruction_set.hpp"

namespace onnx_opt {

std::string_view instruction_set_name() { return "portable"; }

}  // namespace onnx_opt
