// Filtering is the transpose of multiplying two polynomials, which is done by evaluating both at
// some points and interpolating the products. The points here are directions (cos a, sin a), evenly
// spread over a half turn. That rounds about as little as the usual small fractions do.

#include "patterns/conv/winograd.hpp"

#include <cmath>
#include <numbers>

namespace onnx_opt {
namespace {

/// The coefficients of cos^(n - i) * sin^i.
using Polynomial = std::vector<double>;

/// No direction lies on an axis, where a power of the rounded zero would underflow.
std::vector<double> angles_for(int64_t count) {
  std::vector<double> angles;
  for (int64_t i = 0; i < count; ++i)
    angles.push_back(std::numbers::pi * (static_cast<double>(i) + 0.25) / count);
  return angles;
}

/// One row for each angle, which evaluates a polynomial of `terms` coefficients there.
Matrix evaluation(const std::vector<double>& angles, int64_t terms) {
  Matrix rows;
  for (const double angle : angles) {
    auto& row = rows.emplace_back();
    for (int64_t i = 0; i < terms; ++i)
      row.push_back(std::pow(std::cos(angle), terms - 1 - i) * std::pow(std::sin(angle), i));
  }
  return rows;
}

/// Is 1 at `chosen`, and 0 at the other angles.
Polynomial lagrange(const std::vector<double>& angles, double chosen) {
  Polynomial result = {1};
  for (const double angle : angles) {
    if (angle == chosen) continue;
    Polynomial next(result.size() + 1);
    for (size_t i = 0; i < result.size(); ++i) {
      const double term = result[i] / std::sin(chosen - angle);
      next[i] -= term * std::sin(angle);
      next[i + 1] += term * std::cos(angle);
    }
    result = std::move(next);
  }
  return result;
}

Matrix transposed(const Matrix& matrix) {
  Matrix columns(matrix.front().size());
  for (const auto& row : matrix) {
    for (size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
  }
  return columns;
}

Matrix kronecker(const Matrix& outer, const Matrix& inner) {
  Matrix rows;
  for (const auto& outer_row : outer) {
    for (const auto& inner_row : inner) {
      auto& row = rows.emplace_back();
      for (const double a : outer_row) {
        for (const double b : inner_row) row.push_back(a * b);
      }
    }
  }
  return rows;
}

}  // namespace

WinogradTransforms winograd_transforms(int64_t outputs, int64_t taps) {
  const std::vector<double> angles = angles_for(outputs + taps - 1);
  Matrix interpolation;
  for (const double angle : angles) interpolation.push_back(lagrange(angles, angle));
  return {interpolation, evaluation(angles, taps), transposed(evaluation(angles, outputs))};
}

WinogradTransforms nested(const WinogradTransforms& outer, const WinogradTransforms& inner) {
  return {kronecker(outer.of_samples, inner.of_samples), kronecker(outer.of_taps, inner.of_taps),
          kronecker(outer.of_products, inner.of_products)};
}

}  // namespace onnx_opt
