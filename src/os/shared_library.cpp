#include "os/shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace onnx_opt {

SharedLibrary::SharedLibrary(const std::string& name)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) fail("{}", dlerror());
}

void* SharedLibrary::address_of(const std::string& symbol) const {
  return dlsym(handle_, symbol.c_str());
}

}  // namespace onnx_opt
