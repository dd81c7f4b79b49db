#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/links.hpp"
#include "ir/model.hpp"
#include "profile/arithmetic.hpp"
#include "report/optimize_result.hpp"
#include "report/terminal.hpp"

namespace onnx_opt {

/// An input or an output, as the file declares it.
struct PortOverview {
  std::string name;
  std::string type;
  /// Like "[batch,3,?,?]"; empty if even the rank is unknown.
  std::string shape;
  /// An input that callers need not feed.
  bool has_default = false;
};

struct ModelOverview {
  ModelSummary summary;
  bool external_data = false;
  int64_t ir_version = 0;
  std::vector<OpsetImport> opsets;
  std::vector<PortOverview> inputs;
  std::vector<PortOverview> outputs;
  /// Of all constants and defaults, in subgraphs too.
  int64_t weight_elements = 0;
  int64_t weight_bytes = 0;
  std::optional<Arithmetic> arithmetic;
};

/// Describes the model in a file, with its local functions inlined. Runs nothing. Throws Error.
ModelOverview inspect(const std::string& path, Links links = Links::Inside);

std::string overview_text(const ModelOverview& overview, const TextStyle& style);

}  // namespace onnx_opt
