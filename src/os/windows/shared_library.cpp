#include "os/shared_library.hpp"

#include <filesystem>
#include <system_error>

#include "base/error.hpp"
#include "os/windows/handles.hpp"

namespace onnx_opt {

SharedLibrary::SharedLibrary(const std::string& name) {
  // This takes the working folder, which may be a download, out of the search.
  SetDllDirectoryW(L"");
  const std::filesystem::path path = std::filesystem::path(name).make_preferred();
  const DWORD with_its_neighbours = path.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0;
  handle_ = LoadLibraryExW(path.c_str(), nullptr, with_its_neighbours);
  if (!handle_) {
    const auto cause = static_cast<int>(GetLastError());
    fail("{}: {}", name, std::system_category().message(cause));
  }
}

void* SharedLibrary::address_of(const std::string& symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol.c_str()));
}

std::vector<std::string> library_file_names(std::string_view name, int /*major_version*/) {
  return {text("{}.dll", name)};
}

}  // namespace onnx_opt
