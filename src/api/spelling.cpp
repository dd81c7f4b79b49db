#include "api/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "base/text.hpp"

namespace onnx_opt {
namespace {

constexpr size_t kLongestComparedName = 200;
constexpr size_t kMostListedNames = 12;

/// Case and word separators are what people misremember most, so they cost nothing.
std::string folded(std::string_view name) {
  std::string result;
  for (const unsigned char c : name.substr(0, kLongestComparedName)) {
    if (c != '-' && c != '_') result += static_cast<char>(std::tolower(c));
  }
  return result;
}

/// Insertions, deletions, substitutions and swaps of neighbours.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(previous.begin(), previous.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t substitution = previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      row[j] = std::min({substitution, previous[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
    older.swap(previous);
    previous.swap(row);
  }
  return previous.back();
}

bool is_part(const std::string& part, const std::string& whole) {
  return part.size() >= 3 && whole.find(part) != std::string::npos;
}

}  // namespace

std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> known) {
  const std::string wanted = folded(name);
  std::optional<std::string> best;
  size_t best_distance = 0;
  for (const std::string& candidate : known) {
    const std::string other = folded(candidate);
    const size_t distance = edit_distance(wanted, other);
    const bool is_near = distance <= (std::max(wanted.size(), other.size()) + 1) / 3 ||
                         is_part(wanted, other) || is_part(other, wanted);
    if (is_near && (!best || distance < best_distance)) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string name_advice(std::string_view name, std::span<const std::string> known) {
  if (const auto nearest = nearest_name(name, known)) return text("Did you mean '{}'?", *nearest);
  if (known.empty()) return "There are none to choose from.";
  const size_t listed = std::min(known.size(), kMostListedNames);
  const std::string rest = listed < known.size() ? text(" and {} more", known.size() - listed) : "";
  return text("Choose from {}{}.", join(known.first(listed), ", "), rest);
}

}  // namespace onnx_opt
