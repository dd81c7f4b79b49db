#include "runner/onnxruntime/library_search.hpp"

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/error.hpp"
#include "os/child_process.hpp"

namespace onnx_opt::ort {
namespace {

/// Finds the package without importing it. The working folder, which may be a download, is taken
/// off the path first.
constexpr const char* kPrintPackageFolder =
    "import sys; sys.path = [entry for entry in sys.path if entry]; import importlib.util; "
    "print(); print(importlib.util.find_spec('onnxruntime').origin.rpartition('/')[0])";

std::vector<std::string> interpreters() {
  std::vector<std::string> programs;
  // The Python package sets this to the interpreter that it runs in.
  if (const char* caller = std::getenv("ONNX_OPT_PYTHON")) programs.emplace_back(caller);
  if (const char* folder = std::getenv("VIRTUAL_ENV"))
    programs.push_back(text("{}/bin/python", folder));
  programs.emplace_back("python3");
  if (const char* folder = std::getenv("CONDA_PREFIX"))
    programs.push_back(text("{}/bin/python", folder));
  return programs;
}

std::string library_in(const std::string& package) {
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(package + "/capi", absent)) {
    if (entry.path().filename().native().starts_with("libonnxruntime.so")) return entry.path();
  }
  fail(
      "the package {} has no libonnxruntime, which wheels ship from 1.19. Install a later one, or "
      "name the library from that release's archive with --runtime-library",
      package);
}

}  // namespace

std::string library_of_python() {
  for (const std::string& python : interpreters()) {
    const auto printed = output_of({python, "-c", kPrintPackageFolder});
    if (printed) return library_in(printed->substr(printed->rfind('\n') + 1));
  }
  return "";
}

}  // namespace onnx_opt::ort
