#include "report/numbers.hpp"

#include <cmath>

#include "base/text.hpp"

namespace onnx_opt {

std::string count_text(int64_t count) {
  std::string digits = text("{}", count);
  for (int64_t end = std::ssize(digits) - 3; end > (count < 0 ? 1 : 0); end -= 3) {
    digits.insert(end, ",");
  }
  return digits;
}

std::string counted(int64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return text("{} {}{}", count_text(count), noun, count == 1 ? "" : plural);
}

std::string amount_text(double amount) {
  if (amount < 1e6) return count_text(static_cast<int64_t>(amount));
  std::string_view units = "MGTP";
  amount /= 1e6;
  while (amount >= 999.5 && units.size() > 1) {
    amount /= 1000;
    units.remove_prefix(1);
  }
  return text("{:.3g} {}", amount, units.front());
}

std::string bytes_text(int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (amount < 999.5) return text("{:.3g} {}", amount, unit);
    amount /= 1000;
  }
  return text("{:.1f} TB", amount);
}

std::string seconds_text(double seconds) {
  if (seconds < 999.5e-6) return text("{:.{}f} us", seconds * 1e6, seconds < 9.95e-6 ? 1 : 0);
  if (seconds < 0.9995) return text("{:.3g} ms", seconds * 1e3);
  return text("{:.1f} s", seconds);
}

std::string error_text(double error) {
  if (!std::isfinite(error)) return "inf";
  if (error == 0) return "0";
  return error >= 0.01 && error < 99.5 ? text("{:.2g}", error) : text("{:.1e}", error);
}

}  // namespace onnx_opt
