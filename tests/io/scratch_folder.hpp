#pragma once

#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>

#include "os/mapped_file.hpp"

namespace onnx_opt {

/// An empty folder that lasts as long as this object.
class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "onnx-opt-test-XXXXXX") {
    if (!mkdtemp(path_.data())) throw std::runtime_error("cannot make a temporary folder");
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  std::string content(const std::string& name) const {
    return std::string(chars_of(MappedFile::open(*this / name)->bytes()));
  }
  std::set<std::string> names() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(path_))
      names.insert(entry.path().filename());
    return names;
  }

 private:
  std::string path_;
};

}  // namespace onnx_opt
