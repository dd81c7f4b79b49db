#include "os/processors.hpp"

#include <algorithm>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

namespace onnx_opt {

int available_cores() {
#ifdef __linux__
  // Unlike hardware_concurrency(), this follows taskset and a container's CPU set.
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace onnx_opt
