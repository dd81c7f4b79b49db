#pragma once

// The part of ONNX Runtime's C interface that we call. Its functions are reached through a table
// that releases only append to, so an entry's position and signature are all that is needed.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <type_traits>

#include "os/shared_library.hpp"

namespace onnx_opt::ort {

struct Allocator;
struct Environment;
struct Options;
struct Session;
struct ShapeInfo;
struct Status;
struct Value;

/// The runtime takes paths in the system's own characters, which on Windows are wide.
using Path = std::filesystem::path;
using PathText = const Path::value_type*;

enum class ValueKind : int { Unknown = 0, Tensor = 1, Sequence = 2, Map = 3 };

template <class Signature>
struct Entry {
  size_t position;
};
/// An entry that can fail.
template <class... Parameters>
using Call = Entry<Status*(Parameters...)>;
using Texts = const char* const*;

inline constexpr Entry<int(const Status*)> kGetErrorCode{1};
inline constexpr Entry<const char*(const Status*)> kGetErrorMessage{2};
inline constexpr Call<int, const char*, Environment**> kCreateEnv{3};
inline constexpr Call<const Environment*> kDisableTelemetryEvents{6};
inline constexpr Call<const Environment*, PathText, const Options*, Session**> kCreateSession{7};
inline constexpr Call<Session*, const void*, Texts, const Value* const*, size_t, Texts, size_t,
                      Value**>
    kRun{9};
inline constexpr Call<Options**> kCreateSessionOptions{10};
inline constexpr Call<Options*, PathText> kEnableProfiling{14};
inline constexpr Call<Options*, int> kSetSessionGraphOptimizationLevel{23};
inline constexpr Call<Options*, int> kSetIntraOpNumThreads{24};
inline constexpr Call<Allocator*, const int64_t*, size_t, int, Value**> kCreateTensorAsOrtValue{48};
inline constexpr Call<Value*, void**> kGetTensorMutableData{51};
inline constexpr Call<Value*, Texts, size_t> kFillStringTensor{52};
inline constexpr Call<const Value*, size_t*> kGetStringTensorDataLength{53};
inline constexpr Call<const Value*, void*, size_t, size_t*, size_t> kGetStringTensorContent{54};
inline constexpr Call<const ShapeInfo*, int*> kGetTensorElementType{60};
inline constexpr Call<const ShapeInfo*, size_t*> kGetDimensionsCount{61};
inline constexpr Call<const ShapeInfo*, int64_t*, size_t> kGetDimensions{62};
inline constexpr Call<const Value*, ShapeInfo**> kGetTensorTypeAndShape{65};
inline constexpr Call<const Value*, ValueKind*> kGetValueType{67};
inline constexpr Call<Allocator**> kGetAllocatorWithDefaultOptions{78};
inline constexpr Call<const Value*, int, Allocator*, Value**> kGetValue{80};
inline constexpr Call<const Value*, size_t*> kGetValueCount{81};
inline constexpr Call<const Value* const*, size_t, ValueKind, Value**> kCreateValue{82};
inline constexpr Entry<void(Status*)> kReleaseStatus{93};
inline constexpr Entry<void(Value*)> kReleaseValue{96};
inline constexpr Entry<void(ShapeInfo*)> kReleaseTensorTypeAndShapeInfo{99};
inline constexpr Call<Session*, Allocator*, char**> kSessionEndProfiling{110};
inline constexpr Call<char***, int*> kGetAvailableProviders{125};
inline constexpr Call<Options*, const char*, const char*> kAddSessionConfigEntry{130};
inline constexpr Call<const Value*, int*> kHasValue{192};
inline constexpr Call<Options*, const char*, Texts, Texts, size_t>
    kSessionOptionsAppendExecutionProvider{216};
inline constexpr Call<Options*, PathText> kRegisterCustomOpsLibraryV2{228};

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

class Api {
 public:
  /// Throws Error if `library` is not ONNX Runtime, or is too old.
  explicit Api(const SharedLibrary& library);

  const SharedLibrary& library() const { return library_; }
  /// "1.20.1"
  const std::string& release() const { return release_; }

  template <class Signature>
  Signature* operator[](Entry<Signature> entry) const {
    return reinterpret_cast<Signature*>(table_[entry.position]);
  }

  /// Takes a status. Throws Unsupported if it tells of a missing operator, and Error for others.
  void check(Status* status) const;

  template <class... Parameters>
  void call(Call<Parameters...> entry, std::type_identity_t<Parameters>... arguments) const {
    check((*this)[entry](arguments...));
  }

  /// Calls an entry whose last parameter receives its result.
  template <class Result, class Signature, class... Arguments>
  Result get(Entry<Signature> entry, Arguments... arguments) const {
    Result result{};
    call(entry, arguments..., &result);
    return result;
  }

  Owned<Value> own(Value* value) const { return {value, (*this)[kReleaseValue]}; }
  Allocator* allocator() const { return get<Allocator*>(kGetAllocatorWithDefaultOptions); }

 private:
  SharedLibrary library_;
  std::string release_;
  void* const* table_ = nullptr;
};

}  // namespace onnx_opt::ort
