#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnx_opt {

/// A library that stays loaded for the rest of the process.
class SharedLibrary {
 public:
  /// A name without a slash is looked for on the loader's path. Throws Error with the loader's
  /// words.
  explicit SharedLibrary(const std::string& name);

  /// Null if the library lacks it.
  template <class Function>
  Function* find(const std::string& symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const std::string& symbol) const;

  void* handle_;
};

/// What this system calls the file of a library: with its version first, where it has such a name.
std::vector<std::string> library_file_names(std::string_view name, int major_version);

}  // namespace onnx_opt
