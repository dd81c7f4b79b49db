#pragma once

#include "exec/kernel.hpp"

namespace onnx_opt {

/// Output 0, written over one of the `candidates` among the inputs if that has this type and these
/// dims and nothing will read it again; otherwise newly allocated. The kernel must read each
/// element of a candidate before it writes the result's at that place, and may no longer throw.
Tensor output_in_place(KernelCall& call, Positions candidates, DType type, const Ints& dims);

/// The elements of output 0, which has the dims of input 0 and may be written over it.
template <class T>
T* elements_in_place(KernelCall& call) {
  Tensor result = output_in_place(call, {0}, kDTypeOf<T>, call.input(0).dims());
  return result.mutable_values<T>().data();
}

}  // namespace onnx_opt
