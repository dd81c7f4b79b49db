#include "os/files.hpp"

#include <array>
#include <cerrno>
#include <filesystem>

#include "os/windows/handles.hpp"

namespace onnx_opt::files {
namespace {

void (*clean_up_at_end)() = nullptr;

BOOL WINAPI clean_up_and_die(DWORD /*event*/) {
  clean_up_at_end();
  return FALSE;
}

LONG WINAPI report_lost_input(EXCEPTION_POINTERS* fault) {
  if (fault->ExceptionRecord->ExceptionCode != EXCEPTION_IN_PAGE_ERROR)
    return EXCEPTION_CONTINUE_SEARCH;
  clean_up_at_end();
  _write(2, kLostInputMessage.data(), kLostInputMessage.size());
  _exit(2);
}

/// Shared in every way, so that the file can be renamed and removed while it is open.
Descriptor open_file(const std::string& path, DWORD access, DWORD creation,
                     DWORD flags = FILE_ATTRIBUTE_NORMAL) {
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return descriptor_for(CreateFileW(std::filesystem::path(path).c_str(), access, kShared, nullptr,
                                    creation, flags, nullptr));
}

bool move_file(const std::string& from, const std::string& to, DWORD flags = 0) {
  return succeeded(MoveFileExW(std::filesystem::path(from).c_str(),
                               std::filesystem::path(to).c_str(), flags | MOVEFILE_WRITE_THROUGH));
}

}  // namespace

Descriptor open_to_read(const std::string& path) {
  // The flag lets a folder be opened, so that the caller can say that it is one.
  return open_file(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

bool is_stream(const std::string& path) {
  // NUL and CON become \\.\NUL and \\.\CON, and pipes are named \\.\pipe\NAME.
  std::array<char, MAX_PATH> full{};
  GetFullPathNameA(path.c_str(), full.size(), full.data(), nullptr);
  const std::string_view name(full.data());
  return name.starts_with(R"(\\.\)") && name.find(':') == name.npos;
}

Descriptor open_stream(const std::string& path) {
  return open_file(path, GENERIC_WRITE, OPEN_EXISTING);
}

Descriptor create(const std::string& path) { return open_file(path, GENERIC_WRITE, CREATE_NEW); }

Descriptor create_scratch(const std::string& path) {
  return open_file(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW,
                   FILE_ATTRIBUTE_HIDDEN | FILE_FLAG_DELETE_ON_CLOSE);
}

Descriptor create_nameless(const std::string& /*folder*/) { return Descriptor(); }

bool give_name(const Descriptor& /*file*/, const std::string& /*path*/) {
  errno = ENOSYS;
  return false;
}

/// It takes the rights of the folder above it, and each user has a temporary folder of their own.
bool create_private_folder(const std::string& path) {
  return succeeded(CreateDirectoryW(std::filesystem::path(path).c_str(), nullptr));
}

std::vector<std::string> temporary_folders() {
  std::array<char, MAX_PATH + 1> folder{};
  GetTempPathA(folder.size(), folder.data());
  return {folder.data()};
}

void set_permissions(const Descriptor& /*file*/, unsigned /*bits*/) {}

bool sync(const Descriptor& file) {
  return succeeded(FlushFileBuffers(handle_of(file)) || GetLastError() == ERROR_INVALID_FUNCTION);
}

/// MOVEFILE_WRITE_THROUGH has done it.
bool sync_folder(const std::string& /*path*/) { return true; }

bool replace(const std::string& from, const std::string& to) {
  if (move_file(from, to, MOVEFILE_REPLACE_EXISTING)) return true;
  if (errno != EACCES) return false;
  // A file that is open or mapped cannot be replaced, but it can be renamed.
  const std::string aside = from + ".old";
  if (!move_file(to, aside)) return false;
  if (!move_file(from, to)) {
    const int cause = errno;
    move_file(aside, to);
    errno = cause;
    return false;
  }
  open_file(aside, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE);
  return true;
}

/// Windows frees no part of a file while another part is mapped.
void free_blocks(const Descriptor& /*file*/, uint64_t /*offset*/, uint64_t /*size*/) {}

/// The C runtime allows 8,192 descriptors, and that cannot be raised.
void allow_open_files(size_t /*count*/) {}

const std::byte* map(const Descriptor& file, uint64_t offset, size_t size) {
  const Handle section(CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
  if (!succeeded(section != nullptr)) return nullptr;
  const void* start =
      MapViewOfFile(section.get(), FILE_MAP_READ, offset >> 32, static_cast<DWORD>(offset), size);
  succeeded(start != nullptr);
  return static_cast<const std::byte*>(start);
}

void unmap(Bytes mapping) { UnmapViewOfFile(mapping.data()); }

/// Unlocking pages that are not locked takes them out of the working set.
void evict(Bytes pages) { VirtualUnlock(const_cast<std::byte*>(pages.data()), pages.size()); }

size_t mapping_unit() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwAllocationGranularity;
}

void on_sudden_end(void (*clean_up)()) {
  clean_up_at_end = clean_up;
  SetConsoleCtrlHandler(clean_up_and_die, TRUE);
  AddVectoredExceptionHandler(/*First=*/0, report_lost_input);
}

}  // namespace onnx_opt::files
