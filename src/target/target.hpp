#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dtype.hpp"
#include "target/release.hpp"

namespace onnx_opt {

class Node;
struct Profile;

/// Why a target does not take a node, in the terms of a rule's decline.
struct Objection {
  std::string code;
  std::string reason;
  std::string advice;
};

/// What will run the output: a profile, from some release on. Rules ask it what it has, allows and
/// prefers; the answers are the rows of target/profiles.cpp.
class Target {
 public:
  /// The default: right in every release and provider of ONNX Runtime.
  static const Target OnnxRuntime;
  /// Standard operators only, at the model's own opset.
  static const Target Onnx;

  constexpr explicit Target(const Profile& profile, Release oldest = kOldestRelease)
      : profile_(&profile), oldest_(oldest) {}
  bool operator==(const Target&) const = default;

  /// As --target spells it.
  std::string name() const;

  /// Whether a rule may add this operator ("com.microsoft.Gelu"), for data of `type` if one is
  /// given. Whether the model's opset has a standard operator is another question.
  bool has(std::string_view full_op, DType type = DType::Undefined) const;
  /// Whether the target computes this way of using an operator right; see kForms.
  bool allows(std::string_view form) const;
  /// Whether the target runs this faster than the equal alternative; see kPreferences.
  bool prefers(std::string_view preference) const;
  /// The engine asks this of every node in a patch.
  std::optional<Objection> objection(const Node& node) const;

  /// This target, with one answer of prefers() overruled.
  Target preferring(std::string_view preference, bool answer) const;

 private:
  const Profile* profile_;
  Release oldest_;
  /// One bit for each row of kPreferences.
  uint64_t overruled_ = 0;
};

std::vector<std::string> profile_names();
std::vector<std::string> preference_names();
/// From NAME or NAME:RELEASE. Nothing if no profile has that name; throws Error for a bad release.
std::optional<Target> find_target(std::string_view spelling);

}  // namespace onnx_opt
