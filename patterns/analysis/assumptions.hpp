#pragma once

// What rules of several families take for granted. The report merges assumptions by their text.

namespace onnx_opt {

inline constexpr const char* kScoresAboveFill = "attention scores stay far above their mask's fill";
inline constexpr const char* kMaskWithinKeys = "attention's mask is no longer than its keys";

}  // namespace onnx_opt
