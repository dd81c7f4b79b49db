#include "io/tensor_files.hpp"

#include <zip.h>

#include <array>
#include <filesystem>

#include "io/npy.hpp"
#include "io/proto.hpp"
#include "os/output_file.hpp"

namespace onnx_opt {
namespace {

namespace fs = std::filesystem;

template <auto Release>
struct Releaser {
  void operator()(auto* handle) const { Release(handle); }
};
using Archive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using Source = std::unique_ptr<zip_source_t, Releaser<zip_source_free>>;
using Entry = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;

constexpr std::string_view kNpySuffix = ".npy";

/// Null on failure. The archive takes a reference of its own to the source.
Archive open_archive(const Source& source, int flags) {
  Archive archive(source ? zip_open_from_source(source.get(), flags, nullptr) : nullptr);
  if (archive) zip_source_keep(source.get());
  return archive;
}

/// Grows with what is really there, whatever size the archive claims.
std::string read_entry(zip_t* archive, zip_uint64_t index) {
  const Entry entry(zip_fopen_index(archive, index, 0));
  if (!entry) fail("{}", zip_strerror(archive));
  std::string content;
  std::array<char, 64 << 10> buffer;
  while (const zip_int64_t count = zip_fread(entry.get(), buffer.data(), buffer.size())) {
    if (count < 0) fail("it is damaged ({}). Save it again", zip_file_strerror(entry.get()));
    content.append(buffer.data(), count);
  }
  return content;
}

NamedTensors parse_npz(Bytes file) {
  const Source source(zip_source_buffer_create(file.data(), file.size(), 0, nullptr));
  const Archive archive = open_archive(source, ZIP_RDONLY);
  if (!archive) fail("it is a truncated or damaged archive. Save it again with np.savez");
  NamedTensors tensors;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* entry_name = zip_get_name(archive.get(), index, ZIP_FL_ENC_RAW);
    std::string name = entry_name ? entry_name : "";
    if (name.ends_with(kNpySuffix)) name.resize(name.size() - kNpySuffix.size());
    try {
      tensors.push_back({name, parse_npy(bytes_of(read_entry(archive.get(), index)))});
    } catch (const Error& error) {
      fail("entry '{}': {}", name, error.what());
    }
  }
  return tensors;
}

void write_npz(const std::string& path, const NamedTensors& tensors) {
  OutputFile file(path);
  const auto require = [&](bool success) {
    if (!success) fail("cannot write {}: the archive could not be built", path);
  };
  // The archive reads the entries only when it is closed.
  std::vector<std::string> entries;
  for (const NamedTensor& named : tensors) entries.push_back(to_npy(named.tensor));

  const Source memory(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  Archive archive = open_archive(memory, ZIP_TRUNCATE);
  require(archive != nullptr);
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Source entry(zip_source_buffer(archive.get(), entries[i].data(), entries[i].size(), 0));
    const std::string name = tensors[i].name + std::string(kNpySuffix);
    const zip_int64_t index =
        zip_file_add(archive.get(), name.c_str(), entry.get(), ZIP_FL_OVERWRITE);
    require(index >= 0);
    zip_source_keep(entry.get());
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    constexpr zip_uint16_t kFirstOfJanuary1980 = 0x21;  // So that equal tensors give equal files.
    zip_file_set_dostime(archive.get(), index, 0, kFirstOfJanuary1980, 0);
  }
  require(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();

  require(zip_source_open(memory.get()) == 0);
  std::string buffer(1 << 20, '\0');
  while (const zip_int64_t count = zip_source_read(memory.get(), buffer.data(), buffer.size())) {
    require(count > 0);
    file.write(bytes_of(buffer).first(count));
  }
  file.commit();
}

NamedTensor parse_tensor_proto(Bytes file, const std::string& path) {
  onnx::TensorProto proto;
  if (!parse_message(file, proto) || proto.data_type() == 0) {
    fail(
        "it is not an .npz archive, a NumPy array or an ONNX tensor. Save feeds with "
        "np.savez(path, name=array)");
  }
  DataFiles data_files(path, Links::Inside);
  return {proto.name(), TensorTable(&data_files).load(proto).aligned()};
}

NamedTensors read_file(const std::string& path) {
  try {
    const auto file = MappedFile::open(path);
    const std::string_view content = chars_of(file->bytes());
    if (content.starts_with("PK")) return parse_npz(file->bytes());
    if (content.starts_with("\x93NUMPY")) return {{"", parse_npy(file->bytes())}};
    return {parse_tensor_proto(file->bytes(), path)};
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

std::string numbered_file(const std::string& folder, std::string_view stem, size_t index) {
  return (fs::path(folder) / text("{}_{}.pb", stem, index)).string();
}

}  // namespace

NamedTensors read_tensors(const std::string& path, std::string_view stem) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return read_file(path);
  NamedTensors tensors;
  for (size_t index = 0; fs::exists(numbered_file(path, stem, index), error); ++index) {
    for (NamedTensor& named : read_file(numbered_file(path, stem, index)))
      tensors.push_back(std::move(named));
  }
  // The test data of a model without inputs has outputs only, or nothing.
  if (tensors.empty() && !fs::is_empty(path, error) &&
      !fs::exists(numbered_file(path, "output", 0), error)) {
    fail("cannot read {}: the folder has no {}_0.pb. Name a folder that does, or an .npz file",
         path, stem);
  }
  return tensors;
}

void write_tensors(const std::string& path, const NamedTensors& tensors, std::string_view stem) {
  if (path.ends_with(".npz")) return write_npz(path, tensors);
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("cannot write {}: {}. Name a folder or an .npz file", path, error.message());
  for (size_t index = 0; index < tensors.size(); ++index) {
    onnx::TensorProto proto;
    proto.set_name(tensors[index].name);
    copy_to_proto(tensors[index].tensor, proto);
    std::string content;
    if (!proto.SerializeToString(&content))
      fail("cannot write {}: '{}' is over 2 GiB. Name an .npz file", path, proto.name());
    write_file(numbered_file(path, stem, index), content);
  }
}

}  // namespace onnx_opt
