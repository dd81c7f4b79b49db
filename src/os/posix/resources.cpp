#include "os/resources.hpp"

#include <sys/resource.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace onnx_opt {

void tune_allocator() {
#ifdef M_MXFAST
  // glibc's fast bins scatter the nodes of a large graph over the heap, which slows every pass.
  mallopt(M_MXFAST, 0);
  // Left to itself, glibc comes to serve weights from the heap, where a small allocation in each
  // freed block keeps the next weight from fitting. Setting one threshold freezes the other too.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
#endif
}

int64_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return int64_t{usage.ru_maxrss} * 1024;
#endif
}

}  // namespace onnx_opt
