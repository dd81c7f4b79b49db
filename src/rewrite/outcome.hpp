#pragma once

#include <exception>
#include <string>
#include <utility>

#include "base/text.hpp"

namespace onnx_opt {

/// What a rule made of one match.
struct Outcome {
  enum class Kind { NoMatch, Declined, Rewritten };
  Kind kind = Kind::NoMatch;
  std::string code;
  std::string reason;
  /// What the user could change.
  std::string advice;

  Outcome advise(std::string suggestion) && {
    advice = std::move(suggestion);
    return std::move(*this);
  }
};

/// The condition that failed: a stable code for tests and reports, and a sentence for people.
template <class... Args>  // NOLINTNEXTLINE(performance-unnecessary-value-param): `code` is moved
Outcome decline(std::string code, fmt::format_string<Args...> format, Args&&... args) {
  return {.kind = Outcome::Kind::Declined,
          .code = std::move(code),
          .reason = vtext(format.get(), fmt::make_format_args(args...))};
}

/// There is nothing for the rule to do here, and so nothing to explain.
inline Outcome no_match() { return {}; }

/// Declines from deep inside a rule: `throw Declined(decline("code", "why"))`.
class Declined : public std::exception {
 public:
  explicit Declined(Outcome outcome) : outcome_(std::move(outcome)) {}
  const char* what() const noexcept override { return outcome_.reason.c_str(); }
  const Outcome& outcome() const { return outcome_; }

 private:
  Outcome outcome_;
};

enum class Numerics {
  /// The new nodes give the same bits as the old ones.
  Exact,
  /// They give the same real numbers, but round in other places.
  Regroups,
};
inline constexpr Numerics kExact = Numerics::Exact;
inline constexpr Numerics kRegroups = Numerics::Regroups;

}  // namespace onnx_opt
