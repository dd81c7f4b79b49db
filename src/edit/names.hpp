#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "ir/model.hpp"

namespace onnx_opt {

/// An edit names something that the model lacks. The caller may suggest one of `known`.
class UnknownName : public Error {
 public:
  UnknownName(std::string_view kind, std::string wanted, std::vector<std::string> choices)
      : Error(text("the model has no {} '{}'", kind, wanted)),
        name(std::move(wanted)),
        known(std::move(choices)) {}

  std::string name;
  std::vector<std::string> known;
};

/// The inputs, results and constants of the main graph, in running order.
std::vector<const Value*> named_tensors(const Model& model);
/// Both throw UnknownName.
const Value& find_tensor(const Model& model, const std::string& name);
size_t find_port(std::span<const Port> ports, std::string_view kind, const std::string& name);

/// An old name and a new one.
using Renaming = std::pair<std::string, std::string>;
/// Renames inputs and outputs, all at once. An inner tensor gives way to a new name.
void rename_ports(Model& model, std::span<const Renaming> renamings);

}  // namespace onnx_opt
