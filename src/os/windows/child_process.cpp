#include <array>
#include <chrono>
#include <cstdlib>

#include "base/text.hpp"
#include "os/child_life.hpp"
#include "os/files.hpp"
#include "os/windows/handles.hpp"

namespace onnx_opt {
namespace {

/// Followed by the child's three handles and its folder.
constexpr std::string_view kChildOption = "--child-process";
constexpr DWORD kLongestPath = 32768;

struct Pipe {
  Descriptor reading;
  Descriptor writing;
};

Pipe open_pipe() {
  constexpr DWORD kBufferSize = 1 << 20;
  HANDLE reading = nullptr;
  HANDLE writing = nullptr;
  require_started(succeeded(CreatePipe(&reading, &writing, nullptr, kBufferSize)));
  return {descriptor_for(reading), descriptor_for(writing)};
}

/// A copy that programs inherit if they start while it lasts.
Handle heritable(const Descriptor& file) {
  HANDLE copy = nullptr;
  require_started(
      succeeded(DuplicateHandle(GetCurrentProcess(), handle_of(file), GetCurrentProcess(), &copy, 0,
                                /*bInheritHandle=*/TRUE, DUPLICATE_SAME_ACCESS)));
  return Handle(copy);
}

std::string as_argument(const Handle& handle) {
  return std::to_string(reinterpret_cast<intptr_t>(handle.get()));
}

Descriptor inherited(const std::string& argument) {
  return descriptor_for(reinterpret_cast<HANDLE>(std::stoll(argument)));
}

std::string this_program() {
  std::string path(kLongestPath, '\0');
  path.resize(GetModuleFileNameA(nullptr, path.data(), kLongestPath));
  return path;
}

/// Left to itself, Windows would look in the working folder first, which may be a download.
std::optional<std::string> find_program(const std::string& name) {
  const char* folders = std::getenv("PATH");
  std::string path(kLongestPath, '\0');
  path.resize(SearchPathA(folders ? folders : ";", name.c_str(), ".exe", kLongestPath, path.data(),
                          nullptr));
  return path.empty() ? std::nullopt : std::optional(path);
}

/// No word of `command` may hold a double quote or end in a backslash. Null on failure.
Handle start(const std::vector<std::string>& command, const Descriptor& output,
             const Descriptor& errors) {
  const Handle its_output = heritable(output);
  const Handle its_errors = heritable(errors);
  STARTUPINFOA setup{.cb = sizeof setup,
                     .dwFlags = STARTF_USESTDHANDLES,
                     .hStdOutput = its_output.get(),
                     .hStdError = its_errors.get()};
  std::string line = text(R"("{}")", join(command, R"(" ")"));
  PROCESS_INFORMATION started{};
  // Without a console it gets no Ctrl-C, and so ends only after its parent.
  if (!succeeded(CreateProcessA(command.front().c_str(), line.data(), nullptr, nullptr,
                                /*bInheritHandles=*/TRUE, DETACHED_PROCESS, nullptr, nullptr,
                                &setup, &started)))
    return nullptr;
  CloseHandle(started.hThread);
  return Handle(started.hProcess);
}

DWORD wait_for(const Handle& process) {
  DWORD status = 0;
  WaitForSingleObject(process.get(), INFINITE);
  GetExitCodeProcess(process.get(), &status);
  return status;
}

}  // namespace

const PythonNames kPythonNames{"python", "Scripts/python.exe", "python.exe"};

void Channel::send(Bytes bytes) const {
  if (!output_.write_all(bytes)) throw ChannelClosed();
}

bool Channel::stirs_within(double seconds) const {
  // An anonymous pipe cannot be waited on.
  const auto start = std::chrono::steady_clock::now();
  DWORD waiting = 0;
  while (PeekNamedPipe(handle_of(input_), nullptr, 0, nullptr, &waiting, nullptr) && waiting == 0) {
    if (std::chrono::steady_clock::now() - start > std::chrono::duration<double>(seconds))
      return false;
    Sleep(1);
  }
  return true;
}

ChildProcess::ChildProcess(ChildWork /*work*/, const std::string& folder) : log_(open_log()) {
  Pipe down = open_pipe();
  Pipe up = open_pipe();
  Pipe lifeline = open_pipe();
  const std::array ends{heritable(down.reading), heritable(up.writing),
                        heritable(lifeline.reading)};
  Handle process = start({this_program(), std::string(kChildOption), as_argument(ends[0]),
                          as_argument(ends[1]), as_argument(ends[2]), folder},
                         log_, log_);
  require_started(process != nullptr);
  process_ = reinterpret_cast<intptr_t>(process.release());
  channel_ = {std::move(up.reading), std::move(down.writing)};
  lifeline_ = std::move(lifeline.writing);
}

std::string ChildProcess::stop() {
  const Handle process(reinterpret_cast<HANDLE>(std::exchange(process_, 0)));
  if (!process) return "";
  TerminateProcess(process.get(), EXIT_FAILURE);
  return text("exit status {:#x}", wait_for(process));
}

void work_if_child(ChildWork work, std::span<const std::string> arguments) {
  if (arguments.size() != 5 || arguments[0] != kChildOption) return;
  const Descriptor lifeline = inherited(arguments[3]);
  // Typed by a user, the option must not remove the folder that follows it.
  if (!lifeline || GetFileType(handle_of(lifeline)) != FILE_TYPE_PIPE) return;
  // A crash is to be reported by the parent, not in a window.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  live_as_child(work, {inherited(arguments[1]), inherited(arguments[2])}, lifeline, arguments[4]);
}

std::optional<std::string> last_line_printed_by(std::vector<std::string> command) {
  const std::optional<std::string> program = find_program(command.front());
  if (!program) return std::nullopt;
  command.front() = *program;
  const Descriptor log = open_log();
  const Handle process = start(command, log, files::open_stream("NUL"));
  if (!process || wait_for(process) != 0) return std::nullopt;
  return last_line_of(log);
}

}  // namespace onnx_opt
