#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "os/scratch.hpp"

namespace onnx_opt {

/// An empty folder that lasts as long as this object.
class ScratchFolder {
 public:
  const std::string& path() const { return folder_.path(); }
  std::string operator/(const std::string& name) const { return path() + "/" + name; }
  std::string content(const std::string& name) const {
    return std::string(chars_of(MappedFile::open(*this / name)->bytes()));
  }
  std::set<std::string> names() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(path()))
      names.insert(entry.path().filename().string());
    return names;
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace onnx_opt
