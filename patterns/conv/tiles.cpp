// A wide Conv by Winograd's method, as three MatMuls on small tiles of the image: one transforms
// the pixels of each tile, one mixes the channels, and one gives the tile's outputs.
//
// The padded images become one table with a row for each pixel, from which a Gather takes the
// tiles. A Scan goes through them in chunks that stay in the cache.

#include <algorithm>

#include "ir/dim_terms.hpp"
#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/conv/winograd.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kTilesPerChunk = 256;
/// The branch that keeps the plain Conv for small feeds, and so must be left alone.
constexpr std::string_view kDirectBranch = "direct_conv";

/// How one axis is cut. With a dilation of d, each block of the axis holds d interleaved tiles.
struct Axis {
  Dim input;
  Dim output;
  int64_t pad_begin;
  int64_t dilation;
  int64_t taps;
  /// Rounding grows quickly with the filter, so a long one is several that count as more channels.
  int64_t pieces;
  int64_t piece_taps;
  /// Outputs of a tile.
  int64_t tile;

  int64_t points() const { return tile + piece_taps - 1; }
  Dim blocks() const { return floor_div(output + (tile * dilation - 1), tile * dilation); }
  Dim tiles() const { return blocks() * dilation; }
  Dim padded() const { return (blocks() * tile + (pieces * piece_taps - 1)) * dilation; }
};

Axis axis_of(const Node& conv, const ops::Window& window, size_t index) {
  constexpr int64_t kMaxPieceTaps = 7, kMinTile = 4, kPointsOfSignal = 8;
  const int64_t taps = window.kernel[index].offset(), reach = window.extent(index).offset() - 1;
  const int64_t pieces = (taps + kMaxPieceTaps - 1) / kMaxPieceTaps;
  const int64_t piece_taps = (taps + pieces - 1) / pieces;
  const bool pads_more_before = window.auto_pad == ops::Window::AutoPad::SameLower;
  return {
      .input = conv.input(0)->dim(2 + index),
      .output = conv.output()->dim(2 + index),
      .pad_begin = window.pads_to_same() ? (reach + pads_more_before) / 2 : window.pad_begin(index),
      .dilation = window.dilations[index],
      .taps = taps,
      .pieces = pieces,
      .piece_taps = piece_taps,
      .tile = window.rank() > 1 ? kMinTile : std::max(kMinTile, kPointsOfSignal + 1 - piece_taps)};
}

/// One axis of a signal, or two of an image. Only a signal's filter has several pieces.
struct Tiling {
  Dim batch;
  std::vector<Axis> axes;

  int64_t pieces() const { return axes.back().pieces; }
  Dim tiles_per_image() const {
    return axes.size() == 1 ? axes[0].tiles() : axes[0].tiles() * axes[1].tiles();
  }
};

WinogradTransforms transforms_of(const Axis& axis) {
  WinogradTransforms transforms = winograd_transforms(axis.tile, axis.piece_taps);
  Matrix by_piece;
  for (const auto& row : transforms.of_taps) {
    for (int64_t piece = 0; piece < axis.pieces; ++piece) {
      auto& placed = by_piece.emplace_back(piece * axis.piece_taps, 0.0);
      placed.insert(placed.end(), row.begin(), row.end());
      placed.resize(axis.taps);
    }
  }
  transforms.of_taps = std::move(by_piece);
  return transforms;
}

WinogradTransforms transforms_of(const Tiling& tiling) {
  const WinogradTransforms last = transforms_of(tiling.axes.back());
  return tiling.axes.size() == 1 ? last : nested(transforms_of(tiling.axes[0]), last);
}

/// The rows of the tables that are read and written, as int64 tensors. They depend on sizes alone,
/// so Convs of like images share them.
class TileRows {
 public:
  TileRows(Patch& patch, const Tiling& tiling) : patch_(patch), tiling_(tiling) {
    const Value* count = emit_sizes(patch, {tiling.batch * tiling.tiles_per_image()});
    const Value* chunks = plus(over(count, kTilesPerChunk), 1);
    const Value* chunk = apply("Div", apply("Add", count, plus(chunks, -1)), chunks);
    const Value* spare = apply("Sub", apply("Mul", chunks, chunk), count);
    const Value* filled = apply("Pad", emit_with_dims(patch, first_pixels(), {-1}),
                                emit_concat(patch, {patch.ints({0}), spare}, 0));
    firsts = apply("Reshape", filled, emit_concat(patch, {chunks, patch.ints({-1, 1})}, 0));
    steps = pixels_of_tile();
    // Runtimes refuse a divisor of 0 even if there is nothing to divide.
    const Value* is_empty = emit_cast(patch, apply("Equal", count, patch.ints({0})), DType::Int64);
    results = rows_of_results(apply("Add", chunk, is_empty));
  }

  /// [chunks, tiles, 1]: the first pixel of each tile. The last chunk is filled up with pixel 0.
  const Value* firsts;
  /// [points, 1, pieces]: how far each pixel of a tile is from its first.
  const Value* steps;
  /// [batch, outputs...]: where each is in the results, which are [chunks, outputs of a tile,
  /// tiles].
  const Value* results;

 private:
  const Value* apply(std::string_view op, const Value* a, const Value* b) {
    return patch_.add(op, {a, b});
  }
  const Value* plus(const Value* x, int64_t n) { return apply("Add", x, emit_size(patch_, n)); }
  const Value* over(const Value* x, int64_t n) { return apply("Div", x, emit_size(patch_, n)); }
  const Value* times(const Value* x, const Dim& n) { return apply("Mul", x, emit_size(patch_, n)); }
  const Value* modulo(const Value* x, int64_t n) { return apply("Mod", x, emit_size(patch_, n)); }

  /// Flat positions with one more axis, of which `inner` are some of its `size` positions.
  const Value* along(const Value* outer, const Dim& size, const Value* inner) {
    return apply("Add", emit_unsqueeze(patch_, times(outer, size), {outer->rank()}), inner);
  }

  const Value* first_pixels() {
    const Value* pixels = emit_positions(patch_, 0, tiling_.batch);
    for (const Axis& axis : tiling_.axes) {
      const Value* tile = emit_positions(patch_, 0, axis.tiles());
      const Value* passed = times(over(tile, axis.dilation), (axis.tile - 1) * axis.dilation);
      pixels = along(pixels, axis.padded(), apply("Add", tile, passed));
    }
    return pixels;
  }

  const Value* pixels_of_tile() {
    const Value* pixels = patch_.ints({0});
    for (const Axis& axis : tiling_.axes) {
      Ints distances;
      for (int64_t point = 0; point < axis.points(); ++point) {
        for (int64_t piece = 0; piece < axis.pieces; ++piece)
          distances.push_back((point + piece * axis.piece_taps) * axis.dilation);
      }
      pixels = along(pixels, axis.padded(), patch_.ints(distances));
    }
    return emit_with_dims(patch_, pixels, {-1, 1, tiling_.pieces()});
  }

  const Value* rows_of_results(const Value* tiles_per_chunk) {
    const Value* tile = emit_positions(patch_, 0, tiling_.batch);
    const Value* place = patch_.ints({0});
    int64_t places = 1;
    for (const Axis& axis : tiling_.axes) {
      const Value* output = emit_positions(patch_, 0, axis.output);
      const Value* own = over(output, axis.tile * axis.dilation);
      if (axis.dilation > 1)
        own = apply("Add", times(own, axis.dilation), modulo(output, axis.dilation));
      tile = along(tile, axis.tiles(), own);
      place = along(place, axis.tile, modulo(over(output, axis.dilation), axis.tile));
      places *= axis.tile;
    }
    const Value* passed =
        apply("Add", times(apply("Div", tile, tiles_per_chunk), places - 1), place);
    return apply("Add", tile, apply("Mul", passed, tiles_per_chunk));
  }

  Patch& patch_;
  const Tiling& tiling_;
};

/// `matrix` times `x`, which is read as having a row for each of its columns.
const Value* emit_transformed(Patch& patch, const Matrix& matrix, const Value* x) {
  const int64_t columns = std::ssize(matrix.front());
  Numbers numbers;
  for (const auto& row : matrix) numbers.insert(numbers.end(), row.begin(), row.end());
  return patch.add("MatMul", {patch.numbers(DType::Float, {std::ssize(matrix), columns}, numbers),
                              emit_with_dims(patch, x, {columns, -1})});
}

/// Zeros before and after each axis of the images, once their channels are last.
const Value* emit_padding(Patch& patch, const Tiling& tiling) {
  const size_t rank = tiling.axes.size() + 2;
  Dims pads(2 * rank, 0);
  for (size_t i = 0; i < tiling.axes.size(); ++i) {
    const Axis& axis = tiling.axes[i];
    pads[1 + i] = axis.pad_begin;
    pads[rank + 1 + i] = axis.padded() - axis.input - axis.pad_begin;
  }
  return emit_sizes(patch, pads);
}

const Value* emit_tiled(Patch& patch, const Node& conv, const Tiling& tiling,
                        const TileRows& rows) {
  const WinogradTransforms transforms = transforms_of(tiling);
  const Value* weight = conv.input(1);
  const int64_t outputs = weight->constant.dim(0), inputs = weight->constant.dim(1);
  const int64_t points = std::ssize(transforms.of_samples), depth = tiling.pieces() * inputs;
  const bool is_image = tiling.axes.size() == 2;

  const Value* taps = emit_transpose(patch, weight, is_image ? Ints{2, 3, 1, 0} : Ints{2, 1, 0});
  const Value* filters = emit_with_dims(patch, emit_transformed(patch, transforms.of_taps, taps),
                                        {points, depth, outputs});
  const Value* images =
      emit_transpose(patch, conv.input(0), is_image ? Ints{0, 2, 3, 1} : Ints{0, 2, 1});
  const Value* pixels =
      emit_with_dims(patch, patch.add("Pad", {images, emit_padding(patch, tiling)}), {-1, inputs});

  const Value* results = emit_scan(patch, rows.firsts, [&](const Value* firsts) {
    const Value* x = patch.add("Gather", {pixels, patch.add("Add", {rows.steps, firsts})});
    x = emit_with_dims(patch, emit_transformed(patch, transforms.of_samples, x),
                       {points, -1, depth});
    x = emit_transformed(patch, transforms.of_products, patch.add("MatMul", {x, filters}));
    x = emit_with_dims(patch, x, {-1, outputs});
    return conv.input(2) ? patch.add("Add", {x, conv.input(2)}) : x;
  });
  results = patch.add("Gather", {emit_with_dims(patch, results, {-1, outputs}), rows.results});
  return emit_transpose(patch, results, is_image ? Ints{0, 3, 1, 2} : Ints{0, 2, 1});
}

/// Whole tiles only, since a dilation near the size leaves them mostly empty. A dynamic batch is
/// often 1.
Dim whole_tiles(const Tiling& tiling) {
  Dim count = tiling.batch.constant().value_or(1);
  for (const Axis& axis : tiling.axes)
    count = count * floor_div(axis.output, axis.tile * axis.dilation) * axis.dilation;
  return count;
}

// The limits below were measured in ONNX Runtime. With fewer channels, moving the data costs what
// the products save, and with fewer tiles, reading the larger weights does.

int64_t channels_needed(const Tensor& weight) {
  constexpr int64_t kChannels = 128, kManyTaps = 5;
  return weight.rank() == 3 && weight.dim(2) < kManyTaps ? 2 * kChannels : kChannels;
}

int64_t tiles_needed(int64_t channels) {
  constexpr int64_t kTiles = 48, kAtChannels = 256;
  return std::max(kTiles, kTiles * kAtChannels / channels);
}

/// Why so many `needed` tiles are too rare, or too dear in memory.
std::optional<Outcome> size_objection(const Tensor& weight, const Tiling& tiling, int64_t needed) {
  static constexpr int64_t kModestSize = 64;
  constexpr int64_t kMebibyte = 1 << 20;
  const Dim tiles = whole_tiles(tiling);
  const bool is_likely =
      evaluate(tiles, [](const Atom&) { return std::optional(kModestSize); }) >= needed;
  // An If would take even a small image out of the runtime's blocked layout.
  if (provably_le(tiles, needed - 1) || (!is_likely && tiling.axes.size() > 1))
    return decline("few-tiles", "on under {} tiles it would be no faster", needed);

  // The runtime holds them whether a feed uses them or not. 512 x 512 channels of an image fit.
  int64_t bytes = byte_size(DType::Float, weight.dim(0) * weight.dim(1));
  for (const Axis& axis : tiling.axes) bytes *= axis.points() * axis.pieces;
  if (bytes > (is_likely ? 40 : 4) * kMebibyte)
    return decline("much-memory", "its weights would take {} bytes of memory", bytes);
  return std::nullopt;
}

Outcome convolve_in_tiles(const Node& conv, Patch& patch) {
  constexpr int64_t kFirstOpset = 11, kMinTaps = 3, kBytesOfNodesAndMatrices = 1 << 14;
  const Value* x = conv.input(0);
  const Tensor& weight = conv.input(1)->constant;
  const auto window = ops::window_of(conv);
  if (!patch.target().prefers("conv-in-tiles") || conv.graph().name == kDirectBranch || !weight ||
      weight.dtype() != DType::Float || !window || window->is_pointwise() ||
      x->rank() != weight.rank() || !conv.output()->shape || patch.opset() < kFirstOpset) {
    return no_match();
  }
  const bool is_line = window->rank() == 1 && provably_le(kMinTaps, window->kernel[0]);
  if ((!is_line && window->kernel != Dims{3, 3}) || window->is_strided() || window->groups != 1)
    return decline("other-window", "it has strides or groups, or neither 3x3 taps nor a line");
  const int64_t channels = std::min(weight.dim(0), weight.dim(1)), fewest = channels_needed(weight);
  if (channels < fewest)
    return decline("few-channels", "with under {} channels it would be no faster", fewest);

  Tiling tiling{x->dim(0), {}};
  for (size_t i = 0; i < window->rank(); ++i) tiling.axes.push_back(axis_of(conv, *window, i));
  const int64_t needed = tiles_needed(channels);
  if (auto objection = size_objection(weight, tiling, needed)) return *objection;
  if (!fits(kBytesOfNodesAndMatrices, patch)) return too_large(kBytesOfNodesAndMatrices);

  patch.known_to_pay();
  patch.computes_weights_on_loading();
  patch.assume("the inputs of wide Convs are finite, or else spoil a whole tile of outputs");
  const TileRows rows(patch, tiling);
  const auto tiled = [&] { return emit_tiled(patch, conv, tiling, rows); };
  const Dim tiles = whole_tiles(tiling);
  if (provably_le(needed, tiles)) return patch.replace(conv.output(), tiled());
  const auto direct = [&] { return patch.copy_of(conv, inputs_of(conv)).output(); };
  const Value* is_small = patch.add("Less", {emit_size(patch, tiles), emit_size(patch, needed)});
  return patch.replace(conv.output(),
                       emit_if(patch, is_small, {x}, {kDirectBranch, direct}, {"in_tiles", tiled}));
}

}  // namespace

Rules tile_rules() {
  return {{"conv-in-tiles",
           "Does a wide Conv of 3x3 taps, or of a line of them, in a quarter to half of the "
           "products, by Winograd's method",
           op("Conv"), convolve_in_tiles, kRegroups}};
}

}  // namespace onnx_opt
