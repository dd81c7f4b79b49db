#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/feeds.hpp"

namespace onnx_opt {

/// A name, and what it is to be given.
using Assignment = std::pair<std::string, std::string>;

/// Changes of a model's interface, made in this order. All use the names that the input file has.
struct EditOptions {
  /// Inputs to make constant. A value is a number, a list such as `[[1, 2]]`, or an .npy file.
  std::vector<Assignment> constants;
  /// Makes each input that has a default a constant.
  bool freeze_weights = false;
  /// The tensors that become the inputs, and the outputs. An entry may list several with commas.
  std::vector<std::string> from;
  std::vector<std::string> to;
  /// Outputs of shape [batch, positions, features] that keep their last position alone.
  std::vector<std::string> last_token;
  /// Old and new names of inputs and outputs.
  std::vector<Assignment> renamings;

  bool operator==(const EditOptions&) const = default;
};

/// Reads the NAME=VALUE of `option`. Throws Error.
Assignment parse_assignment(std::string_view option, std::string_view source);

/// Edits `model`, and reads the user's feeds, which may be meant for it before or after that.
/// `remarks` is told what the user might not expect. Throws Error.
InputOptions apply_edits(Model& model, const EditOptions& edits, const FeedOptions& feeds,
                         std::vector<std::string>& remarks);

}  // namespace onnx_opt
