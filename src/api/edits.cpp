#include "api/edits.hpp"

#include <algorithm>
#include <set>

#include "api/constant_text.hpp"
#include "api/option_text.hpp"
#include "api/spelling.hpp"
#include "edit/interface.hpp"
#include "edit/names.hpp"
#include "exec/session.hpp"
#include "io/references.hpp"
#include "io/tensor_files.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {
namespace {

using Names = std::vector<std::string>;

bool has_input(const Model& model, const std::string& name) {
  return std::ranges::count(model.graph().inputs(), name, &Port::name) > 0;
}

/// A tensor's own name may hold commas.
Names listed_names(const Names& entries, const Model& model) {
  Names names;
  for (const std::string& entry : entries) {
    const bool is_one = std::ranges::count(named_tensors(model), entry, &Value::name) > 0;
    const Names parts = is_one ? Names{entry} : split_words(entry, ",");
    if (parts.empty()) fail("a list of tensors is empty. `onnx-opt inspect --nodes` names them");
    names.insert(names.end(), parts.begin(), parts.end());
  }
  return names;
}

NamedTensors constants_for(const Model& model, const EditOptions& edits) {
  const std::span<const Port> inputs = model.graph().inputs();
  NamedTensors constants;
  for (const auto& [name, value] : edits.constants) {
    if (std::ranges::count(constants, name, &NamedTensor::name) > 0)
      fail("'{}' is set twice", name);
    constants.push_back({name, parse_constant(value, inputs[find_port(inputs, "input", name)])});
  }
  // These come last, so that a value from --set counts in place of the default.
  for (const Port& port : inputs) {
    if (edits.freeze_weights && port.default_value)
      constants.push_back({port.name, port.default_value});
  }
  return constants;
}

/// The stages of an edit, through which it takes the user's feeds too.
class Editor {
 public:
  Editor(const Model& original, const EditOptions& edits)
      : original_(original),
        edits_(edits),
        from_(listed_names(edits.from, original)),
        whole_(with_constant_inputs(original, constants_for(original, edits))) {}

  Model edited(Names& remarks) const {
    const bool cuts = !from_.empty() || !edits_.to.empty();
    Model model = cuts ? cut_model(whole_, from_, listed_names(edits_.to, whole_)) : whole_.clone();
    Names dropped;
    for (const Port& port : whole_.graph().inputs()) {
      if (from_.empty() && !port.default_value && !has_input(model, port.name))
        dropped.push_back(port.name);
    }
    if (!dropped.empty())
      remarks.push_back(text("the outputs no longer need, and the model no longer takes: {}",
                             join(dropped, ", ")));
    const Names outputs = listed_names(edits_.last_token, model);
    for (const std::string& output : std::set(outputs.begin(), outputs.end()))
      keep_last_token(model, output);
    rename_ports(model, edits_.renamings);
    return model;
  }

  /// Feeds that fit the edited model as they are stay so.
  NamedTensors adapted(NamedTensors feeds, const Model& edited) const {
    if (fit(edited, feeds)) return feeds;
    if (fit(original_, feeds)) feeds = conformed(original_, feeds);
    const auto is_fed = [&](const std::string& name) {
      return std::ranges::count(feeds, name, &NamedTensor::name) > 0;
    };
    Names missing;
    std::ranges::remove_copy_if(from_, std::back_inserter(missing), is_fed);
    if (!missing.empty()) {
      const Model head = cut_model(whole_, {}, missing);
      for (NamedTensor& computed : Session(head, {}).run(conformed(head, taken_by(head, feeds))))
        feeds.push_back(std::move(computed));
    }
    for (NamedTensor& feed : feeds) {
      const auto renaming = std::ranges::find(edits_.renamings, feed.name, &Assignment::first);
      if (renaming != edits_.renamings.end()) feed.name = renaming->second;
    }
    return conformed(edited, taken_by(edited, feeds));
  }

 private:
  static NamedTensors conformed(const Model& model, const NamedTensors& feeds) {
    Names conversions;
    return conform_feeds(model, feeds, conversions);
  }

  static bool fit(const Model& model, const NamedTensors& feeds) {
    try {
      conformed(model, feeds);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  static NamedTensors taken_by(const Model& model, NamedTensors feeds) {
    std::erase_if(feeds, [&](const NamedTensor& feed) { return !has_input(model, feed.name); });
    return feeds;
  }

  const Model& original_;
  const EditOptions& edits_;
  Names from_;
  /// With its constants set, and not yet cut.
  Model whole_;
};

InputOptions edit(Model& model, const EditOptions& edits, const FeedOptions& feeds,
                  Names& remarks) {
  if (has_training_info(model)) fail("a model with training_info cannot be edited");
  const Editor editor(model, edits);
  Model edited = editor.edited(remarks);
  InputOptions inputs{.dims = feeds.dims, .seed = feeds.seed};
  for (const std::string& path : feeds.paths) {
    NamedTensors tensors = read_tensors(path);
    try {
      inputs.feeds.push_back(editor.adapted(std::move(tensors), edited));
    } catch (const Error& error) {
      fail("{}: {}", path, error.what());
    }
  }
  model = std::move(edited);
  return inputs;
}

void remark_on_defaults(const Model& model, Names& remarks) {
  const auto is_weight = [](const Port& port) { return static_cast<bool>(port.default_value); };
  const int64_t weights = std::ranges::count_if(model.graph().inputs(), is_weight);
  if (weights == 0 || has_training_info(model)) return;
  remarks.push_back(
      text("the model lists {} among its inputs, where callers may replace them, so nothing is "
           "folded into them. --freeze-weights makes them constants",
           counted(weights, "weight")));
}

}  // namespace

Assignment parse_assignment(std::string_view option, std::string_view source) {
  const size_t sign = source.find('=');
  if (sign == 0 || sign == std::string_view::npos || sign + 1 == source.size())
    fail("cannot read {} '{}': it needs a name, = and a value", option, source);
  return {std::string(source.substr(0, sign)), std::string(source.substr(sign + 1))};
}

InputOptions apply_edits(Model& model, const EditOptions& edits, const FeedOptions& feeds,
                         Names& remarks) {
  try {
    InputOptions inputs =
        edits == EditOptions() ? load_feeds(feeds, model) : edit(model, edits, feeds, remarks);
    remark_on_defaults(model, remarks);
    return inputs;
  } catch (const UnknownName& error) {
    fail("{}. {}", error.what(), name_advice(error.name, error.known));
  }
}

}  // namespace onnx_opt
