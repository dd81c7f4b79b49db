#include "exec/in_place.hpp"

#include "exec/program.hpp"

namespace onnx_opt {

Tensor output_in_place(KernelCall& call, Positions candidates, DType type, const Ints& dims) {
  for (size_t index = 0; index < call.input_count(); ++index) {
    if (!candidates.contains(index) || !call.step().inputs[index].expiring) continue;
    const Tensor& input = call.input(index);
    if (input.dtype() != type || input.dims() != dims) continue;
    call.set_output(0, input);
    return input;
  }
  return call.output(0, type, dims);
}

}  // namespace onnx_opt
