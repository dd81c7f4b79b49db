// Any bytes are either refused with an Error, or read as .npy, .npz or .pb tensors.

#include "base/error.hpp"
#include "fuzz/input_file.hpp"
#include "io/npy.hpp"
#include "io/tensor_files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnx_opt;
  try {
    // From memory too, because AddressSanitizer cannot see a read past the end of a mapped file.
    const Tensor tensor = parse_npy(std::as_bytes(std::span(data, size)));
    if (tensor.dtype() != DType::String && parse_npy(bytes_of(to_npy(tensor))) != tensor)
      std::abort();
    return 0;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it may be of another kind
  }
  try {
    for (const NamedTensor& named : read_tensors(input_file(data, size))) to_npy(named.tensor);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
