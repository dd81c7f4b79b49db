#include "os/windows/handles.hpp"

#include <fcntl.h>

#include <cerrno>
#include <system_error>

namespace onnx_opt {

bool succeeded(bool result) {
  if (result) return true;
  const std::error_condition cause =
      std::system_category().default_error_condition(static_cast<int>(GetLastError()));
  errno = cause.category() == std::generic_category() ? cause.value() : EIO;
  return false;
}

Descriptor descriptor_for(HANDLE handle) {
  if (!succeeded(handle != INVALID_HANDLE_VALUE)) return Descriptor();
  Descriptor file(_open_osfhandle(reinterpret_cast<intptr_t>(handle), _O_BINARY | _O_NOINHERIT));
  if (!file) CloseHandle(handle);
  return file;
}

}  // namespace onnx_opt
