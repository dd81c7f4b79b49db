#include "runner/onnxruntime/library_search.hpp"

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/error.hpp"
#include "os/child_process.hpp"
#include "os/shared_library.hpp"

namespace onnx_opt::ort {
namespace {

/// Finds the package without importing it. The working folder, which may be a download, is taken
/// off the path first.
constexpr const char* kPrintPackageFolder =
    "import sys; sys.path = [entry for entry in sys.path if entry]; import importlib.util, os; "
    "package = os.path.dirname(importlib.util.find_spec('onnxruntime').origin); "
    "print(flush=True); sys.stdout.buffer.write(os.fsencode(package))";

std::vector<std::string> interpreters() {
  std::vector<std::string> programs;
  // The Python package sets this to the interpreter that it runs in.
  if (const char* caller = std::getenv("ONNX_OPT_PYTHON")) programs.emplace_back(caller);
  if (const char* folder = std::getenv("VIRTUAL_ENV"))
    programs.push_back(text("{}/{}", folder, kPythonNames.in_virtual_environment));
  programs.emplace_back(kPythonNames.on_path);
  if (const char* folder = std::getenv("CONDA_PREFIX"))
    programs.push_back(text("{}/{}", folder, kPythonNames.in_conda_environment));
  return programs;
}

std::string library_in(const std::string& package) {
  // The version may stand before the suffix or after it.
  const std::filesystem::path plain = runtime_file_names().back();
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(package + "/capi", absent)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(plain.stem().string() + ".") &&
        name.find(plain.extension().string()) != name.npos)
      return entry.path().string();
  }
  fail(
      "the package {} has no libonnxruntime, which wheels ship from 1.19. Install a later one, or "
      "name the library from that release's archive with --runtime-library",
      package);
}

}  // namespace

std::vector<std::string> runtime_file_names() { return library_file_names("onnxruntime", 1); }

std::string library_of_python() {
  for (const std::string& python : interpreters()) {
    if (const auto package = last_line_printed_by({python, "-c", kPrintPackageFolder}))
      return library_in(*package);
  }
  return "";
}

}  // namespace onnx_opt::ort
