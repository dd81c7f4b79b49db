#include "os/processors.hpp"

#include <algorithm>
#include <bit>

#include "os/windows/handles.hpp"

namespace onnx_opt {

int available_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR installed = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &installed);
  return std::max(1, std::popcount(allowed));
}

}  // namespace onnx_opt
