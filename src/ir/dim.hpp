#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace onnx_opt {

/// The non-constant part of a Dim; see ir/dim_terms.hpp.
struct DimTerms;

/// An integer expression over the sizes of dynamic axes, kept in a normal form, so that
/// `batch * 8 == 8 * batch`. Equality means "provably equal"; inequality proves nothing.
class Dim {
 public:
  Dim(int64_t constant = 0) : constant_(constant) {}  // NOLINT: numbers are Dims
  Dim(int64_t constant, std::shared_ptr<const DimTerms> terms);

  bool is_constant() const { return terms_ == nullptr; }
  std::optional<int64_t> constant() const {
    return is_constant() ? std::optional(constant_) : std::nullopt;
  }
  /// What is added to terms().
  int64_t offset() const { return constant_; }
  const DimTerms* terms() const { return terms_.get(); }

  /// Different expressions never print alike, so the text can serve as a dim_param.
  std::string to_string() const;
  size_t hash() const;

  friend bool operator==(const Dim& a, const Dim& b);
  /// An arbitrary order that is the same on every run; not the order of the values.
  friend std::strong_ordering operator<=>(const Dim& a, const Dim& b);

 private:
  int64_t constant_;
  std::shared_ptr<const DimTerms> terms_;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
Dim floor_div(const Dim& a, const Dim& b);
Dim min_of(const Dim& a, const Dim& b);
Dim max_of(const Dim& a, const Dim& b);
/// The size that results from broadcasting sizes `a` and `b`.
Dim broadcast_of(const Dim& a, const Dim& b);
/// q with q * b == a as polynomials, if there is one.
std::optional<Dim> exact_div(const Dim& a, const Dim& b);
Dim product(std::span<const Dim> dims);

/// Whether a <= b for every size of the dynamic axes.
bool provably_le(const Dim& a, const Dim& b);
/// The numbers, if every dim is one.
std::optional<std::vector<int64_t>> constants_of(std::span<const Dim> dims);
/// "[batch,seq+past,64]"
std::string dims_text(std::span<const Dim> dims);

}  // namespace onnx_opt
