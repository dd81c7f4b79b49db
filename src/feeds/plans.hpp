#pragma once

#include <array>

#include "feeds/input_values.hpp"
#include "feeds/size_solver.hpp"

namespace onnx_opt {

/// What one set of feeds should be like.
struct FeedPlan {
  SizeWish sizes;
  ValueStyle values;
};

/// Every model gets the first two. Small floats give an epsilon the chance to matter.
inline constexpr size_t kEssentialPlans = 2;
inline constexpr std::array<FeedPlan, 5> kPlans = {{
    {{.batch = 2, .length = 5, .spatial = 3, .cache = 3}, {.variant = 0}},
    {{.batch = 1, .length = 4, .spatial = 2, .cache = 0}, {.variant = 1, .spread = 0.1}},
    {{.batch = 3, .length = 1, .spatial = 4, .cache = 6}, {.variant = 2}},
    {{.batch = 3, .length = 19, .spatial = 7, .cache = 11}, {.variant = 3, .spread = 2}},
    {{.batch = 4, .length = 7, .spatial = 5, .cache = 2}, {.variant = 4, .spread = 0.005}},
}};

/// Nothing says that a mask of numbers holds only 0 and 1. Another number can drown the rest of its
/// row, so it gets a trial of its own.
inline constexpr FeedPlan kOddMaskPlan = {{.batch = 2, .length = 4, .cache = 1},
                                          {.has_odd_mask = true}};

/// For Ifs that have not gone both ways. The first ones, which even a costly model gets, are the
/// single steps and prompts without padding for which a decoder has fast paths.
inline constexpr size_t kEssentialBranchPlans = 6;
inline constexpr std::array<FeedPlan, 12> kBranchPlans = {{
    {{.batch = 1, .length = 1, .step = 0, .cache = 4}, {.variant = 0, .has_padding = false}},
    {{.batch = 1, .length = 1, .step = 0, .cache = 0}, {.variant = 1, .has_padding = false}},
    {{.batch = 2, .length = 6, .cache = 0}, {.variant = 1, .has_padding = false}},
    {{.batch = 1, .length = 3, .cache = 5}, {.variant = 0, .has_padding = false}},
    {{.batch = 3, .length = 3, .cache = 0}, {.variant = 1}},
    {{.batch = 2, .length = 1, .cache = 4}, {.variant = 0, .has_padding = false}},
    {{.batch = 1, .length = 5, .cache = 0}, {.variant = 0, .has_padding = false}},
    {{.batch = 1, .length = 1, .cache = 2}, {.variant = 5, .mean = 3, .has_padding = false}},
    {{.batch = 2, .length = 2}, {.variant = 6, .mean = -3}},
    {{.batch = 2, .length = 3}, {.variant = 7, .spread = 0}},
    {{.batch = 2, .length = 4}, {.variant = 8, .spread = 100, .mean = 300}},
    {{.batch = 1, .length = 2}, {.variant = 9, .spread = 100, .mean = -300}},
}};

inline constexpr FeedPlan kTypicalPlan = {
    {.batch = 1, .length = 128, .spatial = 224, .step = 0, .cache = 0}, {.has_padding = false}};
inline constexpr FeedPlan kTimingPlan = {
    {.batch = 1, .length = 64, .spatial = 8, .step = 0, .cache = 0}, {.has_padding = false}};

/// What to try when the model rejects a plan, for reasons that shape analysis does not see.
struct Fallback {
  Boldness boldness = Boldness::Bold;
  bool single_batch = false;
  bool equal_lengths = false;
  /// If not 0, the lengths are multiples of this.
  int64_t unit = 0;
  bool keeps_cache = false;
  /// As in a recurrent state, whose batch is not its first axis.
  bool lengths_are_batches = false;
};
inline constexpr std::array<Fallback, 13> kFallbacks = {{
    {},
    {.keeps_cache = true},
    {.boldness = Boldness::Tame},
    {.lengths_are_batches = true},
    {.single_batch = true},
    {.equal_lengths = true},
    {.unit = 8},
    {.single_batch = true, .equal_lengths = true, .unit = 32},
    {.boldness = Boldness::Zeros},
    {.boldness = Boldness::Tame, .single_batch = true, .equal_lengths = true, .unit = 1},
    {.boldness = Boldness::Tame, .single_batch = true, .equal_lengths = true, .unit = 64},
    {.boldness = Boldness::Tame, .single_batch = true, .equal_lengths = true, .unit = 224},
    {.boldness = Boldness::Tame, .single_batch = true, .equal_lengths = true, .unit = 256},
}};

FeedPlan adjusted(FeedPlan plan, const Fallback& fallback);

}  // namespace onnx_opt
