#include "os/resources.hpp"

#include "os/windows/handles.hpp"
// After windows.h, which it needs.
#include <psapi.h>

namespace onnx_opt {

void tune_allocator() {}

int64_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return static_cast<int64_t>(counters.PeakWorkingSetSize);
}

}  // namespace onnx_opt
