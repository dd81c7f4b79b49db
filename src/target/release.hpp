#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace onnx_opt {

class Model;

/// A release of ONNX Runtime.
struct Release {
  int major = 0;
  int minor = 0;
  int patch = 0;

  auto operator<=>(const Release&) const = default;
};

/// Nothing is known of the releases before this one.
inline constexpr Release kOldestRelease{1, 17};

/// "1.22" or "1.20.1". Throws Error.
Release parse_release(std::string_view spelling);
std::string release_text(Release release);

/// The oldest release that loads a model and computes it right on a CPU.
struct NeededRelease {
  Release release = kOldestRelease;
  /// What rules out the release before, as in "opset 21". Empty for kOldestRelease.
  std::string cause;
};
/// Needs the types and shapes that analysis proves.
NeededRelease oldest_release(const Model& model);

}  // namespace onnx_opt
