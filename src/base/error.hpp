#pragma once

#include <stdexcept>

#include "base/text.hpp"

namespace onnx_opt {

/// Bad usage or bad input. The message names the cause and, where it can, what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A valid model that needs an operator, type or attribute which this program lacks.
class Unsupported : public Error {
 public:
  using Error::Error;
};

template <class Exception = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Exception(vtext(format.get(), fmt::make_format_args(args...)));
}

}  // namespace onnx_opt
