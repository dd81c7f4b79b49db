// Any bytes are either refused with an Error, or read as a model that can be written and read back.

#include "base/error.hpp"
#include "fuzz/input_file.hpp"
#include "io/model_file.hpp"
#include "schema/checker.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnx_opt;
  Model model;
  try {
    model = read_model(input_file(data, size));
    require_well_formed(model);
  } catch (const Error&) {
    return 0;
  }
  settle_names(model);
  const std::string output = scratch_path("output.onnx");
  const uint64_t written = write_model(model, output).size.bytes;
  if (written != written_size(model).bytes) std::abort();
  if (count_operators(read_model(output)) != count_operators(model)) std::abort();
  return 0;
}
