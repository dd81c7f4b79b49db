#include "diff/alignment.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <limits>
#include <set>
#include <tuple>
#include <unordered_set>

#include "base/text.hpp"

namespace onnx_opt {
namespace {

using Side = Alignment::Side;

/// What two results must have in common, besides their content.
struct Tier {
  bool same_operator = false;
  bool same_dims = false;
  bool any_order = false;
};
/// A chain of Reshapes holds one content many times. The best-fitting links are paired first.
constexpr std::array<Tier, 6> kTiers = {{{true, true, false},
                                         {true, false, false},
                                         {false, true, false},
                                         {false, false, false},
                                         {true, false, true},
                                         {false, false, true}}};
/// How many results on either side of a content's key are looked at.
constexpr int kNeighbours = 32;

std::string operator_of(const Value& value) {
  if (value.producer()) return value.producer()->full_op();
  return value.constant ? "constant" : "input";
}

Side make_side(const Recording& recording) {
  Side side{.recording = &recording};
  side.pair_of.resize(recording.results.size());
  for (const RecordedResult& result : recording.results) {
    side.summaries.push_back(summarize(result.tensor));
    result.tensor.release_pages();
  }
  return side;
}

const RecordedResult& result_of(const Side& side, size_t index) {
  return side.recording->results[index];
}

/// Whether another result is unlikely to have the same content by chance.
bool is_distinctive(const Side& side, size_t index) {
  const Tensor& tensor = result_of(side, index).tensor;
  const ContentSummary& summary = side.summaries[index];
  return is_float(tensor.dtype()) && is_readable(tensor.dtype()) && tensor.size() >= 4 &&
         summary.lowest < summary.highest;
}

size_t bucket_of(const RecordedResult& result, const Tier& tier) {
  const Tensor& tensor = result.tensor;
  return std::hash<std::string>()(text("{} {} {} {}", is_float(tensor.dtype()), tensor.size(),
                                       tier.same_operator ? operator_of(*result.value) : "",
                                       tier.same_dims ? list_text(tensor.dims()) : ""));
}

/// Whether one operator makes both from operands of the same names, of which one of a's differs.
bool inherits_difference(const Value& a, const Value& b,
                         const std::unordered_set<const Value*>& differing) {
  if (!a.producer() || !b.producer() || operator_of(a) != operator_of(b)) return false;
  const std::vector<const Value*> operands = operands_of(*a.producer());
  return std::ranges::equal(operands, operands_of(*b.producer()), {}, &Value::name, &Value::name) &&
         std::ranges::any_of(operands, [&](const Value* x) { return differing.contains(x); });
}

class Aligner {
 public:
  Aligner(const Recording& a, const Recording& b, const AlignmentOptions& options,
          const VerifyOptions& verify_options)
      : options_(options),
        verify_options_(verify_options),
        alignment_{make_side(a), make_side(b)} {}

  Alignment run() && {
    for (const auto& [left, right] : options_.ports) {
      const auto i = a_.recording->find(left);
      const auto j = b_.recording->find(right);
      if (i && j && !a_.pair_of[*i] && !b_.pair_of[*j]) add(compared(*i, *j));
    }
    pair_by_name();
    for (const Tier& tier : kTiers) pair_by_content(tier);
    if (options_.outputs_differ) pair_by_order();
    return std::move(alignment_);
  }

 private:
  /// Results of `b` by bucket, content key and index.
  using Index = std::set<std::tuple<size_t, double, size_t>>;

  void add(Alignment::Pair pair) {
    a_.pair_of[pair.a] = b_.pair_of[pair.b] = alignment_.pairs.size();
    alignment_.pairs.push_back(std::move(pair));
  }

  Tolerance tolerance(size_t i) const {
    const DType type = result_of(a_, i).tensor.dtype();
    return is_float(type) ? tolerance_for(coarser_type(type, options_.precision), verify_options_)
                          : Tolerance{};
  }

  /// Results that have drifted apart still belong on one line.
  Tolerance search_tolerance(size_t i) const {
    const Tolerance strict = tolerance(i);
    if (!is_float(result_of(a_, i).tensor.dtype())) return strict;
    return {std::max(strict.relative, 1e-3), strict.absolute + strict.cancellation};
  }

  /// Two results that ought to have the same shape and content.
  Alignment::Pair compared(size_t i, size_t j) const {
    const Tensor& left = result_of(a_, i).tensor;
    const Tensor& right = result_of(b_, j).tensor;
    Comparison comparison;
    if (!right) {
      comparison = incomparable("cannot be computed: " + b_.recording->problem);
    } else if (left.dtype() == right.dtype() || left.dims() != right.dims()) {
      comparison = compare(left, right, tolerance(i));
    } else {
      comparison = compare_elements(left, right, tolerance(i));
      comparison.agreement = std::max(comparison.agreement, Agreement::Close);
    }
    left.release_pages();
    right.release_pages();
    return {i, j, Arrangement::Same, std::move(comparison)};
  }

  /// Two results of one size, in whichever arrangement.
  Alignment::Pair compared_as(size_t i, size_t j, bool any_order) const {
    const Tensor& left = result_of(a_, i).tensor;
    const Tensor& right = result_of(b_, j).tensor;
    if (!any_order && left.dims() == right.dims()) return compared(i, j);
    Alignment::Pair pair{i, j, any_order ? Arrangement::Transposed : Arrangement::Reshaped,
                         any_order ? compare_unordered(left, right, tolerance(i))
                                   : compare_elements(left, right, tolerance(i))};
    left.release_pages();
    right.release_pages();
    return pair;
  }

  /// Exporters number their results, so two models can share names by accident. Then the content
  /// of many a result turns up under another name.
  void pair_by_name() {
    std::unordered_map<std::string_view, size_t> named;
    for (size_t j = 0; j < b_.pair_of.size(); ++j) {
      if (!b_.pair_of[j]) named.emplace(result_of(b_, j).value->name, j);
    }
    const Tier same_order;
    const Index index = index_unpaired(same_order);
    std::vector<Alignment::Pair> namesakes;
    int64_t witnesses = 0;
    int64_t misnamed = 0;
    std::unordered_set<const Value*> differing;
    for (size_t i = 0; i < a_.pair_of.size(); ++i) {
      const auto found = named.find(result_of(a_, i).value->name);
      if (a_.pair_of[i] || found == named.end()) continue;
      namesakes.push_back(compared(i, found->second));
      named.erase(found);
      const Value& value = *result_of(a_, i).value;
      if (!namesakes.back().agrees()) differing.insert(&value);
      if (!is_distinctive(a_, i)) continue;
      ++witnesses;
      // What follows from a fault differs too, and says nothing against the names.
      const bool is_explained =
          options_.outputs_differ &&
          inherits_difference(value, *result_of(b_, namesakes.back().b).value, differing);
      if (differing.contains(&value) && !is_explained &&
          !candidates(i, index, same_order).empty()) {
        ++misnamed;
      }
    }
    // A few shared names, or names that mislead, count only where the content bears them out.
    const size_t fewer_results = std::min(a_.pair_of.size(), b_.pair_of.size());
    const bool names_hold = (misnamed < 2 || misnamed * 5 < witnesses) &&
                            (alignment_.pairs.size() + namesakes.size()) * 3 >= fewer_results;
    for (Alignment::Pair& pair : namesakes) {
      if (options_.trusts_names || names_hold ||
          (pair.agrees() && operator_of(*result_of(a_, pair.a).value) ==
                                operator_of(*result_of(b_, pair.b).value))) {
        add(std::move(pair));
      }
    }
  }

  Index index_unpaired(const Tier& tier) const {
    Index index;
    for (size_t j = 0; j < b_.pair_of.size(); ++j) {
      if (b_.pair_of[j] || !result_of(b_, j).tensor) continue;
      index.emplace(bucket_of(result_of(b_, j), tier), b_.summaries[j].key(), j);
    }
    return index;
  }

  /// The results of `b` that look like result `i` of `a`, earliest first.
  std::vector<size_t> candidates(size_t i, const Index& index, const Tier& tier) const {
    const RecordedResult& result = result_of(a_, i);
    const ContentSummary& summary = a_.summaries[i];
    const Tolerance wide = search_tolerance(i);
    const size_t bucket = bucket_of(result, tier);
    auto entry = index.lower_bound({bucket, summary.key(), 0});
    for (int step = 0; step < kNeighbours && entry != index.begin(); ++step) --entry;
    std::vector<size_t> found;
    for (int step = 0; step < 2 * kNeighbours && entry != index.end(); ++step, ++entry) {
      const auto [other_bucket, key, j] = *entry;
      const Tensor& other = result_of(b_, j).tensor;
      if (other_bucket != bucket || other.size() != result.tensor.size()) continue;
      if (!summary.resembles(b_.summaries[j], wide)) continue;
      if (tier.any_order ||
          samples_agree(result.tensor, other, wide.absolute + wide.relative * summary.scale())) {
        found.push_back(j);
      }
    }
    std::ranges::sort(found);
    return found;
  }

  void pair_by_content(const Tier& tier) {
    Index index = index_unpaired(tier);
    for (size_t i = 0; i < a_.pair_of.size() && !index.empty(); ++i) {
      if (a_.pair_of[i] || (!tier.same_dims && !is_distinctive(a_, i))) continue;
      for (const size_t j : candidates(i, index, tier)) {
        Alignment::Pair pair = compared_as(i, j, tier.any_order);
        if (!pair.agrees() && pair.comparison.relative_error > search_tolerance(i).relative)
          continue;
        index.erase({bucket_of(result_of(b_, j), tier), b_.summaries[j].key(), j});
        add(std::move(pair));
        break;
      }
    }
  }

  /// The unpaired results that may have gone wrong: none that leads to an agreeing result, and
  /// none that only rearranges one.
  std::vector<size_t> suspects(const Side& side) const {
    const size_t count = side.pair_of.size();
    std::vector<bool> agrees(count);
    for (size_t index = 0; index < count; ++index) {
      const Alignment::Pair* pair = alignment_.pair_of(side, index);
      const Node* producer = result_of(side, index).value->producer();
      const auto source = side.recording->find(producer ? producer->input(0) : nullptr);
      agrees[index] = pair
                          ? pair->agrees()
                          : source && agrees[*source] &&
                                side.summaries[index].resembles(side.summaries[*source], {1e-9, 0});
    }
    std::vector<bool> is_cleared(count);
    std::vector<size_t> found;
    for (size_t index = count; index-- > 0;) {
      const Node* producer = result_of(side, index).value->producer();
      if (!producer) continue;
      if (is_cleared[index] || (agrees[index] && is_distinctive(side, index))) {
        for (const size_t source : side.recording->sources_of(*producer)) is_cleared[source] = true;
      } else if (!side.pair_of[index] && !agrees[index] && result_of(side, index).tensor) {
        found.push_back(index);
      }
    }
    std::ranges::reverse(found);
    return found;
  }

  /// For each result, the first place on the other side that it is known to lead to. Its own
  /// counterpart can only come before that.
  std::vector<size_t> places_led_to(const Side& side) const {
    std::vector<size_t> places(side.pair_of.size(), std::numeric_limits<size_t>::max());
    for (size_t index = places.size(); index-- > 0;) {
      const Node* producer = result_of(side, index).value->producer();
      if (!producer) continue;
      const Alignment::Pair* pair = alignment_.pair_of(side, index);
      // Equal sizes and flags are paired in no particular order.
      if (pair && pair->agrees() && !is_distinctive(side, index)) continue;
      const size_t place = !pair ? places[index] : &side == &a_ ? pair->b : pair->a;
      for (const size_t source : side.recording->sources_of(*producer)) {
        places[source] = std::min(places[source], place);
      }
    }
    return places;
  }

  /// After a fault no content matches, so the rest is paired by operator, size and order.
  void pair_by_order() {
    const std::vector<size_t> limits_in_a = places_led_to(b_);
    const std::vector<size_t> limits_in_b = places_led_to(a_);
    const Tier alike{.same_operator = true};
    std::unordered_map<size_t, std::deque<size_t>> waiting;
    for (const size_t j : suspects(b_)) waiting[bucket_of(result_of(b_, j), alike)].push_back(j);
    for (const size_t i : suspects(a_)) {
      std::deque<size_t>& queue = waiting[bucket_of(result_of(a_, i), alike)];
      while (!queue.empty() && limits_in_a[queue.front()] < i) queue.pop_front();
      if (queue.empty() || limits_in_b[i] < queue.front()) continue;
      if (result_of(a_, i).tensor.size() == result_of(b_, queue.front()).tensor.size()) {
        add(compared_as(i, queue.front(), /*any_order=*/false));
      }
      queue.pop_front();
    }
  }

  const AlignmentOptions& options_;
  const VerifyOptions& verify_options_;
  Alignment alignment_;
  Side& a_ = alignment_.a;
  Side& b_ = alignment_.b;
};

ResultSummary summary_of(const Side& side, size_t index) {
  const RecordedResult& result = result_of(side, index);
  return {.name = result.value->name,
          .op = operator_of(*result.value),
          .dtype = result.tensor.dtype(),
          .dims = result.tensor.dims(),
          .fingerprint = result.tensor ? side.summaries[index].fingerprint() : "",
          .is_output = result.value->is_output()};
}

DiffMark mark_of(Agreement agreement) {
  if (agreement == Agreement::Same) return DiffMark::Same;
  return agreement == Agreement::Close ? DiffMark::Close : DiffMark::Different;
}

}  // namespace

Alignment align(const Recording& a, const Recording& b, const AlignmentOptions& options,
                const VerifyOptions& verify_options) {
  return Aligner(a, b, options, verify_options).run();
}

std::vector<DiffLine> side_by_side(const Alignment& alignment) {
  const Side& b = alignment.b;
  std::vector<DiffLine> lines;
  const auto add_unpaired_before = [&](size_t end) {
    size_t first = end;
    while (first > 0 && !b.pair_of[first - 1]) --first;
    for (size_t j = first; j < end; ++j) lines.push_back({DiffMark::OnlyB, {}, summary_of(b, j)});
  };
  for (size_t i = 0; i < alignment.a.pair_of.size(); ++i) {
    const Alignment::Pair* pair = alignment.pair_of(alignment.a, i);
    if (!pair) {
      lines.push_back({DiffMark::OnlyA, summary_of(alignment.a, i)});
      continue;
    }
    add_unpaired_before(pair->b);
    lines.push_back({mark_of(pair->comparison.agreement), summary_of(alignment.a, i),
                     summary_of(b, pair->b), pair->arrangement, pair->comparison});
  }
  add_unpaired_before(b.pair_of.size());
  return lines;
}

}  // namespace onnx_opt
