#pragma once

// What kind of thing each operator does. The table is in traits.cpp.

#include <cstdint>
#include <string>

#include "ir/graph.hpp"

namespace onnx_opt {

// clang-format off
enum class Trait : uint64_t {
  None = 0,

  /// Each element of the one result depends only on the same element of the broadcast inputs.
  /// Quantization is left out, so that no rule moves work across it.
  Elementwise     = 1ULL << 0,
  /// Elementwise, with all inputs broadcast against each other.
  Broadcasts      = 1ULL << 1,
  /// The first result has the shape of the first input.
  KeepsShape      = 1ULL << 2,
  /// Swapping two operands keeps the result.
  Commutes        = 1ULL << 3,
  /// Takes any number of operands, and gives a single one back unchanged.
  Variadic        = 1ULL << 4,
  /// f(f(x)) is x.
  UndoesItself    = 1ULL << 5,
  /// f(f(x)) is f(x).
  Idempotent      = 1ULL << 6,
  GivesBool       = 1ULL << 7,
  Adds            = 1ULL << 8,   ///< Add, Sub
  Scales          = 1ULL << 9,   ///< Mul, Div
  Extremum        = 1ULL << 10,  ///< Min, Max
  Clamps          = 1ULL << 11,  ///< Clip, Relu, Min, Max
  Orders          = 1ULL << 12,  ///< Less, Greater and their OrEqual forms
  Compares        = 1ULL << 13,  ///< Those, and Equal
  Logical         = 1ULL << 14,  ///< And, Or, Xor, Not
  Casts           = 1ULL << 15,  ///< Cast, CastLike
  /// What masks and positions are computed with: sums, products, extremes, logic, comparisons,
  /// Where and Cast. On whole numbers none of them rounds.
  WholeArithmetic = 1ULL << 16,

  /// The results hold elements of the first input and nothing else.
  MovesData       = 1ULL << 17,
  /// Keeps the order of the elements: Reshape, Squeeze, Unsqueeze, Flatten.
  Reshapes        = 1ULL << 18,
  /// Those, and Transpose: the operators of the layout algebra that keep each element once.
  Rearranges      = 1ULL << 19,
  Repeats         = 1ULL << 20,  ///< Expand, Tile
  /// Takes positions along axes: Slice, Split, Gather.
  Cuts            = 1ULL << 21,
  /// Input 1 holds positions to read in the first input.
  Gathers         = 1ULL << 22,
  /// Input 1 holds positions to overwrite in the first input.
  Scatters        = 1ULL << 23,
  /// Moves the first input's elements, and puts a constant in the other places: Pad, Trilu.
  Fills           = 1ULL << 24,
  /// Moves elements between the channels and the image: DepthToSpace, SpaceToDepth.
  ShufflesPixels  = 1ULL << 25,
  /// Reads its input's shape but no element: Shape, Size.
  ReadsShape      = 1ULL << 26,
  /// The inputs after the first are sizes, counts or offsets.
  TakesSizes      = 1ULL << 27,
  MakesSequence   = 1ULL << 28,

  Reduces         = 1ULL << 29,  ///< ReduceSum and its like
  /// A reduction over one element gives that element.
  KeepsSingles    = 1ULL << 30,
  FindsExtremum   = 1ULL << 31,  ///< ArgMax, ArgMin
  Softmax         = 1ULL << 32,  ///< Softmax, LogSoftmax
  /// Normalizes over the axes from `axis` on: LayerNormalization and the RMS forms.
  NormalizesRows  = 1ULL << 33,
  /// Normalizes an image, then scales and shifts each channel by inputs 1 and 2.
  NormalizesChannels = 1ULL << 34,

  /// Any matrix product, Einsum and the quantized ones included.
  Product         = 1ULL << 35,
  /// MatMul, Gemm and FusedMatMul.
  PlainProduct    = 1ULL << 36,
  /// Any convolution, transposed and quantized ones included.
  Convolves       = 1ULL << 37,
  /// Conv and ConvTranspose.
  PlainConv       = 1ULL << 38,
  /// Pools over a sliding window.
  Pools           = 1ULL << 39,
  PoolsGlobally   = 1ULL << 40,
  Resizes         = 1ULL << 41,
  Recurrent       = 1ULL << 42,
  /// A fused attention operator, standard or not.
  Attends         = 1ULL << 43,
  /// A fused rotary embedding, standard or not.
  Rotates         = 1ULL << 44,

  Quantizes       = 1ULL << 45,
  Dequantizes     = 1ULL << 46,
  /// A product or convolution with a quantized operand.
  ReadsQuantized  = 1ULL << 47,
  /// Rounds or compares, so that a change in an input's last bit can become a whole step. Ask
  /// jumps_at_threshold(), which also knows the operators for which it depends on the node.
  Jumps           = 1ULL << 48,
  /// Picks positions by comparing elements with each other: ArgMax, TopK and their like.
  Chooses         = 1ULL << 49,
  /// Ask draws_random_numbers(), which also knows Dropout.
  Random          = 1ULL << 50,
  ControlFlow     = 1ULL << 51,  ///< If, Loop, Scan

  /// With constant operands it keeps a polynomial one: sums, products, powers, Neg and Cast.
  Polynomial      = 1ULL << 52,
  /// What models put between attention's scores and their Softmax, besides arithmetic and layout.
  AdjustsScores   = 1ULL << 53,
};
// clang-format on

constexpr Trait operator|(Trait a, Trait b) {
  return static_cast<Trait>(static_cast<uint64_t>(a) | static_cast<uint64_t>(b));
}

/// Whether the node's operator has at least one of `traits`.
bool has_trait(const Node& node, Trait traits);
/// The producer of `value` if it has one of `traits`. `value` may be null.
Node* produced_by(const Value* value, Trait traits);
/// The operators with one of `traits` and none of `except`, as "Add|Sub", for a rule's pattern.
std::string operators_with(Trait traits, Trait except = Trait::None);

/// Whether the smallest change in input `index` can move a result by a whole step, as at a Floor,
/// a comparison, a Cast to an integer or the scales of a Resize.
bool jumps_at_threshold(const Node& node, size_t index = 0);
/// Subgraphs aside.
bool draws_random_numbers(const Node& node);
/// Whether the node is known, subgraphs included, and its results depend on its inputs alone.
/// Only such nodes may be folded or merged.
bool is_deterministic(const Node& node);

}  // namespace onnx_opt
