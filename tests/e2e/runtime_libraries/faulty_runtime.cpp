// Stands in for libonnxruntime. It passes every call on to $REAL_RUNTIME, except that a model whose
// file holds the word $FAULTY_WORD meets $FAULT: "crash" or "hang" when it runs, "crash-on-load".

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

struct ApiBase {
  void* const* (*table)(uint32_t version);
  const char* (*release)();
};

constexpr size_t kCreateSession = 7;
constexpr size_t kRun = 9;

ApiBase real;
void* const* real_table;
std::array<void*, 229> table;
bool is_faulty = false;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

void crash() {
  std::fputs("the last words\n", stderr);
  std::abort();
}

/// Each hang costs the test ten seconds, so those after the first are crashes.
void hang() {
  if (access("hanging", F_OK) == 0) crash();
  std::fclose(std::fopen("hanging", "w"));
  for (;;) pause();
}

void* create_session(void* environment, const char* path, void* options, void** session) {
  std::string content(1 << 20, '\0');
  std::FILE* file = std::fopen(path, "rb");
  content.resize(std::fread(content.data(), 1, content.size(), file));
  std::fclose(file);
  is_faulty = content.find(variable("FAULTY_WORD")) != std::string::npos;
  if (is_faulty && variable("FAULT") == "crash-on-load") crash();
  auto* const passed_on = reinterpret_cast<decltype(&create_session)>(real_table[kCreateSession]);
  return passed_on(environment, path, options, session);
}

void* run(void* session, void* options, void* input_names, void* inputs, size_t input_count,
          void* output_names, size_t output_count, void* outputs) {
  if (is_faulty && variable("FAULT") == "crash") crash();
  if (is_faulty && variable("FAULT") == "hang") hang();
  return reinterpret_cast<decltype(&run)>(real_table[kRun])(
      session, options, input_names, inputs, input_count, output_names, output_count, outputs);
}

void* const* faulty_table(uint32_t version) {
  real_table = real.table(version);
  std::copy_n(real_table, table.size(), table.begin());
  table[kCreateSession] = reinterpret_cast<void*>(create_session);
  table[kRun] = reinterpret_cast<void*>(run);
  return table.data();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const ApiBase* OrtGetApiBase() {
  void* library = dlopen(variable("REAL_RUNTIME").c_str(), RTLD_NOW);
  real = *reinterpret_cast<const ApiBase* (*)()>(dlsym(library, "OrtGetApiBase"))();
  static const ApiBase base{faulty_table, real.release};
  return &base;
}
