#include "os/standard_streams.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace onnx_opt {

void prepare_standard_streams() {
  const auto is_closed = [](int number) { return fcntl(number, F_GETFD) < 0; };
  // Each open() takes the lowest free number. A folder refuses output, as the closed stream did.
  if (is_closed(STDIN_FILENO)) open("/dev/null", O_RDONLY);
  if (is_closed(STDOUT_FILENO)) open("/", O_RDONLY);
  if (is_closed(STDERR_FILENO)) open("/dev/null", O_WRONLY);
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

int terminal_columns(std::FILE* stream) {
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

bool writes_to(std::FILE* stream, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(fileno(stream), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino && !S_ISCHR(named.st_mode);
}

}  // namespace onnx_opt
