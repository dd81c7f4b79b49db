#pragma once

// The operations on files that each system does in its own way. They report failure through errno.

#include <cstdint>
#include <string>
#include <vector>

#include "os/descriptor.hpp"

namespace onnx_opt::files {

/// Does not wait for the writer of a named pipe. While it is open, the file can still be replaced.
Descriptor open_to_read(const std::string& path);
/// Whether `path` is a device, a pipe or a standard stream.
bool is_stream(const std::string& path);
Descriptor open_stream(const std::string& path);
/// Fails if the name is taken.
Descriptor create(const std::string& path);
/// Makes a file for this user alone, which vanishes once it is closed, and has no name if possible.
Descriptor create_scratch(const std::string& path);
/// A file without a name vanishes even when the process is killed outright. Only Linux has such
/// files that can be named later, and not on every file system.
Descriptor create_nameless(const std::string& folder);
/// Names such a file. Fails if the name is taken.
bool give_name(const Descriptor& file, const std::string& path);
/// For this user alone. Fails if the name is taken.
bool create_private_folder(const std::string& path);

/// Where temporary files may go, best first.
std::vector<std::string> temporary_folders();

/// The bits that chmod takes; ignored where files have none.
void set_permissions(const Descriptor& file, unsigned bits);
/// Both succeed where the file system cannot sync, since nothing more can be done.
bool sync(const Descriptor& file);
bool sync_folder(const std::string& path);
/// Works even if `to` is mapped into memory, and leaves `to` as it was on failure.
bool replace(const std::string& from, const std::string& to);
/// Gives that part of the file back to the disk, where the system can.
void free_blocks(const Descriptor& file, uint64_t offset, uint64_t size);
/// Raises this process's limit, if `count` files are near it.
void allow_open_files(size_t count);

/// Null on failure.
const std::byte* map(const Descriptor& file, uint64_t offset, size_t size);
void unmap(Bytes mapping);
/// Takes whole pages of a mapping out of memory; they stay readable.
void evict(Bytes pages);
/// What the offset of a mapping must be a multiple of.
size_t mapping_unit();

/// Has `clean_up` called before the process ends by the user's wish, or because a mapped file has
/// become unreadable. It may do only what a signal handler may.
void on_sudden_end(void (*clean_up)());

inline constexpr std::string_view kLostInputMessage =
    "error: an input file shrank or became unreadable during the run. Run again once nothing "
    "else writes to it\n";

}  // namespace onnx_opt::files
