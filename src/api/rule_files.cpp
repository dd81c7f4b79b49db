#include "api/rule_files.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "os/mapped_file.hpp"

namespace onnx_opt {
namespace {

std::string read_text(const std::string& path) {
  try {
    return std::string(chars_of(MappedFile::open(path)->bytes()));
  } catch (const Error& error) {
    fail("cannot read the rules in {}: {}", path, error.what());
  }
}

}  // namespace

FileRules read_rule_files(std::span<const std::string> paths) {
  FileRules rules;
  for (const std::string& path : paths) rules.add(read_text(path), path);
  return rules;
}

CheckedRewrite verify_by_definitions(const Model& original, const Pipeline& pipeline,
                                     const FileRules& rules, const VerifyOptions& options) {
  const Pipeline expanding = [&](const RewriteControl& control) {
    RewrittenModel rewritten = pipeline(control);
    rules.expand_custom_operators(rewritten.model);
    return rewritten;
  };
  CheckedRewrite checked = rewrite_and_verify(original, expanding, options);

  RewriteControl as_checked;
  for (const RolledBack& rolled_back : checked.rolled_back)
    as_checked.left_out.push_back(rolled_back.rewrite.key);
  checked.model = pipeline(as_checked).model;
  for (const Rule& rule : rules.definitions) {
    if (std::ranges::count(checked.journal.applied, rule.name, &AppliedRewrite::rule) == 0)
      continue;
    checked.verification.remarks.push_back(text("{} was checked with {}_from as its body",
                                                rule.pattern.root_operators().front(), rule.name));
  }
  return checked;
}

}  // namespace onnx_opt
