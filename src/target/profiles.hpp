#pragma once

// The rows of the tables in profiles.cpp.

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/dtype.hpp"
#include "target/release.hpp"

namespace onnx_opt {

class Node;

/// A set of the things that run models.
using Engines = unsigned;
inline constexpr Engines kNowhere = 0;
inline constexpr Engines kOrtCpu = 1;
inline constexpr Engines kOrtCuda = 2;
/// DirectML and WebGPU.
inline constexpr Engines kOrtOtherProviders = 4;
inline constexpr Engines kOrt = kOrtCpu | kOrtCuda | kOrtOtherProviders;
/// OpenVINO, TensorRT, CoreML, QNN and whatever else knows only the standard.
inline constexpr Engines kStandardEngines = 8;

struct Profile {
  std::string_view name;
  /// Where the output must be right.
  Engines runs_on;
  /// Whose preferences it follows.
  Engines tuned_for;
  /// Standard operators that rules may not add, as "Einsum|Sum".
  std::string_view lacks;
};

/// A set of element types.
using Types = uint64_t;
template <class... More>
constexpr Types types(More... members) {
  return ((Types{1} << static_cast<unsigned>(members)) | ...);
}

/// An operator outside the standard.
struct ExtraOperator {
  std::string_view full_op;
  /// The types of its first input for which each provider has a kernel.
  Types cpu;
  Types cuda;
  Release since = kOldestRelease;
};

inline constexpr Release kNever{9999};

/// A way of using an operator that some engines get wrong, or refuse.
struct Form {
  std::string_view name;
  /// Completes "TARGET does not take ...".
  std::string_view description;
  Engines wrong_on;
  Release right_from = kNever;
  /// Null if a node does not show it, so that rules have to ask Target::allows().
  bool (*is_used_by)(const Node&) = nullptr;
};

/// The first of two equal ways of computing something, and where it is the faster.
struct Preference {
  std::string_view name;
  Engines faster_on;
  /// On the CPU, from which release on.
  Release cpu_from = kOldestRelease;
  /// Where it loses so much that an output which may run there does without it.
  Engines ruled_out_by = kNowhere;
};

/// The first release that loads an opset or an IR version.
struct VersionSupport {
  int64_t version;
  Release since;
};

std::span<const Profile> profiles();
std::span<const ExtraOperator> extra_operators();
std::span<const Form> forms();
std::span<const Preference> preferences();
/// In rising order. Every release loads the versions before the first.
std::span<const VersionSupport> opset_support();
std::span<const VersionSupport> ir_version_support();

}  // namespace onnx_opt
