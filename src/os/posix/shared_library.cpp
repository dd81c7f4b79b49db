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

std::vector<std::string> library_file_names(std::string_view name, int major_version) {
#ifdef __APPLE__
  return {text("lib{}.{}.dylib", name, major_version), text("lib{}.dylib", name)};
#else
  return {text("lib{}.so.{}", name, major_version), text("lib{}.so", name)};
#endif
}

}  // namespace onnx_opt
