// Registers custom.Twice, which doubles four floats.

#include <cstddef>
#include <cstdint>

namespace {

struct ApiBase {
  void* const* (*table)(uint32_t version);
};

enum Position : uint8_t {
  kCreateCustomOpDomain = 26,
  kCustomOpDomainAdd = 27,
  kAddCustomOpDomain = 28,
  kGetTensorMutableData = 51,
  kKernelContextGetInput = 90,
  kKernelContextGetOutput = 91,
};

void* const* table;

template <class... Arguments>
void* call(Position position, Arguments... arguments) {
  return reinterpret_cast<void* (*)(Arguments...)>(table[position])(arguments...);
}

float* floats_of(void* tensor) {
  void* data = nullptr;
  call(kGetTensorMutableData, tensor, &data);
  return static_cast<float*>(data);
}

void double_input(void* /*kernel*/, void* context) {
  const int64_t size = 4;
  void* input = nullptr;
  void* output = nullptr;
  call(kKernelContextGetInput, context, size_t{0}, &input);
  call(kKernelContextGetOutput, context, size_t{0}, &size, size_t{1}, &output);
  for (int index = 0; index < size; ++index) floats_of(output)[index] = 2 * floats_of(input)[index];
}

/// An OrtCustomOp, with room for the fields of later versions.
struct Operator {
  uint32_t version = 8;
  void* (*create)(void*, void*, void*) = [](void* self, void*, void*) { return self; };
  const char* (*name)(void*) = [](void*) { return "Twice"; };
  const char* (*provider)(void*) = [](void*) { return "CPUExecutionProvider"; };
  int (*input_type)(void*, size_t) = [](void*, size_t) { return 1; };
  size_t (*input_count)(void*) = [](void*) { return size_t{1}; };
  int (*output_type)(void*, size_t) = input_type;
  size_t (*output_count)(void*) = input_count;
  void (*compute)(void*, void*) = double_input;
  void (*destroy)(void*) = [](void*) {};
  int (*input_kind)(void*, size_t) = [](void*, size_t) { return 0; };
  int (*output_kind)(void*, size_t) = input_kind;
  void* later[32] = {};
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void* RegisterCustomOps(void* options, const ApiBase* base) {
  static const Operator twice;
  table = base->table(17);
  void* domain = nullptr;
  call(kCreateCustomOpDomain, "custom", &domain);
  call(kCustomOpDomainAdd, domain, &twice);
  return call(kAddCustomOpDomain, options, domain);
}
