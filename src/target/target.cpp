#include "target/target.hpp"

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "base/error.hpp"
#include "ir/graph.hpp"
#include "target/profiles.hpp"

namespace onnx_opt {
namespace {

template <class Row>
const Row& row_named(std::span<const Row> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Row::name);
  if (found == table.end()) fail<std::logic_error>("target/profiles.cpp has no row '{}'", name);
  return *found;
}

template <class Row>
std::vector<std::string> names_in(std::span<const Row> table) {
  std::vector<std::string> names;
  for (const Row& row : table) names.emplace_back(row.name);
  return names;
}

uint64_t bit_of(const Preference& preference) {
  return uint64_t{1} << (&preference - preferences().data());
}

bool is_listed(std::string_view full_op, std::string_view list) {
  return std::ranges::any_of(std::views::split(list, '|'),
                             [&](auto word) { return std::ranges::equal(word, full_op); });
}

bool is_among(DType type, Types set) {
  return type == DType::Undefined ? set != 0 : (types(type) & set) != 0;
}

bool is_right(const Form& form, const Profile& profile, Release oldest) {
  return (form.wrong_on & profile.runs_on) == 0 || form.right_from <= oldest;
}

}  // namespace

std::string Target::name() const {
  if (oldest_ == kOldestRelease) return std::string(profile_->name);
  return text("{}:{}", profile_->name, release_text(oldest_));
}

bool Target::has(std::string_view full_op, DType type) const {
  if (full_op.find('.') == std::string_view::npos) return !is_listed(full_op, profile_->lacks);
  const Engines engines = profile_->runs_on;
  const auto row = std::ranges::find(extra_operators(), full_op, &ExtraOperator::full_op);
  return row != extra_operators().end() && (engines & kStandardEngines) == 0 &&
         ((engines & kOrtCpu) == 0 || (is_among(type, row->cpu) && row->since <= oldest_)) &&
         ((engines & kOrtCuda) == 0 || is_among(type, row->cuda));
}

bool Target::allows(std::string_view form) const {
  return is_right(row_named(forms(), form), *profile_, oldest_);
}

bool Target::prefers(std::string_view preference) const {
  const Preference& row = row_named(preferences(), preference);
  const Engines faster_on = row.faster_on & (row.cpu_from <= oldest_ ? ~kNowhere : ~kOrtCpu);
  const bool gains =
      (faster_on & profile_->tuned_for) != 0 && (row.ruled_out_by & profile_->runs_on) == 0;
  return gains != ((overruled_ & bit_of(row)) != 0);
}

Target Target::preferring(std::string_view preference, bool answer) const {
  Target target = *this;
  if (prefers(preference) != answer)
    target.overruled_ ^= bit_of(row_named(preferences(), preference));
  return target;
}

std::optional<Objection> Target::objection(const Node& node) const {
  // The domain of a caller's own operator is the caller's business.
  if (!node.domain.empty() && node.domain != kMicrosoftDomain) return std::nullopt;
  const std::string full_op = node.full_op();
  if (!has(full_op)) return Objection{"target-lacks", text("{} has no {}", name(), full_op)};
  if (const Value* data = node.input(0); data && !has(full_op, data->dtype)) {
    return Objection{"element-type",
                     text("{} has no {} for {}", name(), full_op, dtype_name(data->dtype))};
  }
  for (const Form& form : forms()) {
    if (!form.is_used_by || is_right(form, *profile_, oldest_) || !form.is_used_by(node)) continue;
    Objection objection{std::string(form.name),
                        text("{} does not take {}", name(), form.description)};
    if (form.right_from != kNever && (profile_->runs_on & kOrt) != 0) {
      objection.advice = text("add --target {}:{} if that is what you run, or a later release",
                              profile_->name, release_text(form.right_from));
    }
    return objection;
  }
  return std::nullopt;
}

std::vector<std::string> profile_names() { return names_in(profiles()); }
std::vector<std::string> preference_names() { return names_in(preferences()); }

std::optional<Target> find_target(std::string_view spelling) {
  const size_t colon = spelling.find(':');
  const auto profile = std::ranges::find(profiles(), spelling.substr(0, colon), &Profile::name);
  if (profile == profiles().end()) return std::nullopt;
  if (colon == std::string_view::npos) return Target(*profile);
  if ((profile->runs_on & kOrt) == 0)
    fail("the target '{}' has no releases; --opset chooses its version", profile->name);
  const Release release = parse_release(spelling.substr(colon + 1));
  if (release < kOldestRelease) {
    fail("ONNX Runtime {} is older than {}, the oldest that is known. Use --target onnx for it",
         release_text(release), release_text(kOldestRelease));
  }
  return Target(*profile, release);
}

}  // namespace onnx_opt
