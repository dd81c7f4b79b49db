#include "os/standard_streams.hpp"

#include <cstdlib>
#include <optional>
#include <tuple>

#include "os/files.hpp"
#include "os/windows/handles.hpp"

namespace onnx_opt {
namespace {

HANDLE handle_of(std::FILE* stream) { return onnx_opt::handle_of(_fileno(stream)); }

std::optional<std::tuple<DWORD, DWORD, DWORD>> identity_of(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION about{};
  if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &about))
    return std::nullopt;
  return std::tuple(about.dwVolumeSerialNumber, about.nFileIndexHigh, about.nFileIndexLow);
}

}  // namespace

void prepare_standard_streams() {
  // The console is the shell's too, so it gets its code page back.
  static const UINT earlier = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8)) std::atexit([] { SetConsoleOutputCP(earlier); });
  for (std::FILE* stream : {stdout, stderr}) {
    DWORD mode = 0;
    if (GetConsoleMode(handle_of(stream), &mode))
      SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
}

bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) && (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

int terminal_columns(std::FILE* stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!GetConsoleScreenBufferInfo(handle_of(stream), &screen)) return 0;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

bool writes_to(std::FILE* stream, const std::string& path) {
  const auto opened = identity_of(handle_of(stream));
  if (!opened || files::is_stream(path)) return false;
  const Descriptor named = files::open_to_read(path);
  return named && identity_of(onnx_opt::handle_of(named)) == opened;
}

}  // namespace onnx_opt
