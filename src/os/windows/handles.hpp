#pragma once

// The manifest makes UTF-8 this process's code page, so the functions that end in A take our text.

#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <io.h>
#include <windows.h>

#include <memory>

#include "os/descriptor.hpp"

namespace onnx_opt {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

/// Passes `result` on, and if it is false or null, copies the last error to errno.
bool succeeded(bool result);

/// Takes the handle over. An invalid one gives an empty Descriptor, and sets errno.
Descriptor descriptor_for(HANDLE handle);

inline HANDLE handle_of(int descriptor) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
}
inline HANDLE handle_of(const Descriptor& file) { return handle_of(file.number()); }

}  // namespace onnx_opt
