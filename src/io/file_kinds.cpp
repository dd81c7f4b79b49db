#include "io/file_kinds.hpp"

#include <algorithm>
#include <cctype>
#include <string>

namespace onnx_opt {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view kPyTorch =
    "it is a PyTorch checkpoint or another pickle, not an ONNX model. Export the model with "
    "torch.onnx.export";
constexpr std::string_view kSafetensors =
    "it is a safetensors file, which holds weights but no graph. Export the model to ONNX, for "
    "example with 'optimum-cli export onnx'";
constexpr std::string_view kArchive = "it is an archive. Unpack it and give the .onnx file inside";

constexpr Signature kSignatures[] = {
    {4, "ORTM",
     "it is in ONNX Runtime's .ort format, which cannot be optimized. Give the .onnx file that it "
     "was made from"},
    {4, "TFL3", "it is a TensorFlow Lite model. Convert it to ONNX, for example with tf2onnx"},
    {0, "GGUF", "it is a GGUF file, not an ONNX model. Export the original model to ONNX"},
    {0, "\x89HDF", "it is an HDF5 (Keras) file. Convert it to ONNX, for example with tf2onnx"},
    {0, "\x93NUMPY", "it is a NumPy array, not an ONNX model. Feeds go after --inputs"},
    {8, "{\"", kSafetensors},
    {0, "\x80\x02", kPyTorch},
    {0, "\x80\x03", kPyTorch},
    {0, "\x80\x04", kPyTorch},
    {0, "\x80\x05", kPyTorch},
    {0, "\x1f\x8b", kArchive},
    {0, "\x28\xb5\x2f\xfd", kArchive},
    {257, "ustar", kArchive},
};

bool contains(std::string_view chars, std::string_view part) {
  return chars.find(part) != std::string_view::npos;
}

std::string_view describe_zip(std::string_view head) {
  if (contains(head, ".pkl")) return kPyTorch;
  if (contains(head, ".npy"))
    return "it is a NumPy archive, not an ONNX model. Feeds go after --inputs";
  return kArchive;
}

std::optional<std::string_view> describe_text(std::string head) {
  for (char& c : head) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (contains(head, "<html") || contains(head, "<!doctype html")) {
    return "it is an HTML page, not a model. Download the raw file (on Hugging Face, the link "
           "with /resolve/ in place of /blob/)";
  }
  if (contains(head, "<net ")) {
    return "it is an OpenVINO XML model, not an ONNX one. Give the .onnx file that it was made "
           "from";
  }
  const bool printable = std::ranges::all_of(
      head, [](unsigned char c) { return c >= ' ' || c == '\n' || c == '\r' || c == '\t'; });
  if (!printable) return std::nullopt;
  if (contains(head, "ir_version"))
    return "it is a model in one of ONNX's text forms. Save it in binary form with onnx.save";
  return "it is a text file, not an ONNX model. Check the path, or the download that made it";
}

}  // namespace

bool is_lfs_pointer(Bytes file) {
  constexpr size_t kLargestPointer = 1024;
  return file.size() <= kLargestPointer && chars_of(file).starts_with("version https://git-lfs");
}

std::optional<std::string_view> describe_foreign_file(Bytes file) {
  if (file.empty()) return "it is empty. Export or download the model again";
  if (is_lfs_pointer(file))
    return "it is a Git LFS pointer, not the model itself. Run 'git lfs pull' to fetch the model";

  const std::string_view head = chars_of(file).substr(0, 1024);
  // An ONNX file starts with its IR version; what follows could look like anything.
  const bool starts_like_onnx = head.size() > 1 && head[0] == '\x08' && head[1] > 0 && head[1] < 32;
  if (starts_like_onnx && !contains(head.substr(0, 10), "\0\0\0\0{\""sv)) return std::nullopt;

  if (head.starts_with("PK\x03\x04")) return describe_zip(head);
  for (const Signature& signature : kSignatures) {
    if (head.size() > signature.offset &&
        head.substr(signature.offset).starts_with(signature.magic))
      return signature.description;
  }
  return describe_text(std::string(head));
}

}  // namespace onnx_opt
