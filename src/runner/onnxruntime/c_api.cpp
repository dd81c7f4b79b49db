#include "runner/onnxruntime/c_api.hpp"

#include <algorithm>
#include <string_view>

#include "base/error.hpp"
#include "runner/onnxruntime/library_search.hpp"

namespace onnx_opt::ort {
namespace {

/// That of release 1.17.
constexpr uint32_t kTableVersion = 17;
constexpr int kNotImplemented = 9;

struct ApiBase {
  void* const* (*table)(uint32_t version);
  const char* (*release)();
};

/// The length of "void onnxruntime::f(int) const " if `rest` starts with such a signature.
size_t signature_length(std::string_view rest) {
  const size_t open = rest.find('(');
  if (open == rest.npos || rest.substr(0, open).find("onnxruntime::") == rest.npos) return 0;
  size_t end = open + 1;
  for (int depth = 1; depth > 0 && end < rest.size(); ++end)
    depth += (rest[end] == '(') - (rest[end] == ')');
  if (rest.substr(end).starts_with(" const ")) end += std::string_view(" const").size();
  if (rest.substr(end).starts_with(" [with "))
    end = std::min(rest.find("] ", end), rest.size() - 1) + 1;
  return std::min(end + 1, rest.size());
}

/// One line, without our temporary file's name or the places in the runtime's source.
std::string tidied(std::string message) {
  constexpr std::string_view kFailed = " failed:";
  const size_t failed = message.find(kFailed);
  if (message.starts_with("Load model from ") && failed != message.npos)
    message.erase(0, failed + kFailed.size());
  std::ranges::replace(message, '\n', ' ');
  for (size_t start = 0; (start = message.find("/onnxruntime_src/")) != message.npos;) {
    const size_t end = std::min(message.find(' ', start), message.size() - 1) + 1;
    message.erase(start, end - start + signature_length(std::string_view(message).substr(end)));
  }
  message.erase(message.find_last_not_of(" .") + 1);
  return message;
}

}  // namespace

Api::Api(const SharedLibrary& library) : library_(library) {
  auto* const get_base = library.find<const ApiBase*()>("OrtGetApiBase");
  if (!get_base) fail("it is not ONNX Runtime's library. Name a {}", runtime_file_names().back());
  release_ = get_base()->release();
  table_ = get_base()->table(kTableVersion);
  if (!table_) fail("it is release {}. Install 1.{} or later", release_, kTableVersion);
}

void Api::check(Status* status) const {
  if (!status) return;
  const Owned<Status> owned(status, (*this)[kReleaseStatus]);
  const std::string message = tidied((*this)[kGetErrorMessage](status));
  if (message.find("is not a registered function/op") != message.npos)
    fail<Unsupported>("{}; --runtime-op-library registers custom operators", message);
  if ((*this)[kGetErrorCode](status) == kNotImplemented) throw Unsupported(message);
  throw Error(message);
}

}  // namespace onnx_opt::ort
