#include "exec/kernels/attention/tiles.hpp"

#include <array>
#include <cmath>

namespace onnx_opt::kernels {
namespace {

constexpr int64_t kTileQueries = 16 * kTileRows;
/// A block of keys or of values has about this many elements, within the limits below.
constexpr int64_t kBlockElements = 16384;
constexpr int64_t kFewestBlockKeys = 128;
constexpr int64_t kMostBlockKeys = 512;

/// A key whose bias is below kMasked has a weight of exactly zero, given another key whose score is
/// above kUnmasked. Milder masks, such as -10000, can be outweighed, so they skip nothing.
constexpr float kMasked = -1e30F;
constexpr float kUnmasked = -1e20F;

/// The rows of one head lie too far apart for the processor to foresee them.
template <class T>
void prefetch(const T* row, int64_t count) {
  constexpr int64_t kLine = 64 / sizeof(T);
  for (int64_t i = 0; i < count; i += kLine) __builtin_prefetch(row + i, 0, 2);
}

/// The keys and values of one head, each block packed when a tile first needs it.
template <class T>
class PackedHead {
 public:
  /// Unless it is `reused`, only the latest block is kept, which therefore stays in the cache.
  PackedHead(const Attention<T>& attention, int64_t item, int64_t head, bool reused)
      : key_{attention.key.row(item, head, 0), attention.key.length, attention.key.size,
             attention.key.row_stride},
        value_{attention.value.row(item, head, 0), key_.rows, attention.value.size,
               attention.value.row_stride},
        block_keys_(block_keys_for(key_)),
        key_block_size_(block_keys_ * key_.columns),
        block_size_(key_block_size_ + block_keys_ * round_up(value_.columns, loops<T>().panel)),
        held_(reused ? divide_up(key_.rows, block_keys_) : 1, -1),
        blocks_(held_.size() * block_size_) {}

  int64_t block_keys() const { return block_keys_; }

  /// Sets `b` to the transposed keys, from `first`, which is the start of a panel. A long head does
  /// not fit the second-level cache, so each product fetches the operand of the next.
  void read_keys(int64_t first, BlockProduct<T>& product) {
    product.b = block(first) + first % block_keys_ * key_.columns;
    if (held_.size() > 1) {
      product.upcoming = block(first) + key_block_size_;
      product.upcoming_size = block_size_ - key_block_size_;
    }
    product.b_depth_stride = loops<T>().panel;
    product.b_panel_stride = key_.columns * loops<T>().panel;
  }

  void read_values(int64_t first, BlockProduct<T>& product) {
    product.b = block(first) + key_block_size_ + first % block_keys_ * loops<T>().panel;
    product.b_depth_stride = loops<T>().panel;
    product.b_panel_stride = keys_in_block(first) * loops<T>().panel;
    if (first / block_keys_ + 1 < std::ssize(held_)) {
      product.upcoming = block(first) + block_size_;
      product.upcoming_size = key_block_size_;
    }
  }

 private:
  static int64_t block_keys_for(const Matrix<T>& key) {
    const int64_t fitting = kBlockElements / std::max<int64_t>(1, key.columns);
    return even_share(key.rows, std::clamp(fitting, kFewestBlockKeys, kMostBlockKeys),
                      loops<T>().panel);
  }

  int64_t keys_in_block(int64_t key) const {
    return std::min(block_keys_, key_.rows - key / block_keys_ * block_keys_);
  }

  const T* block(int64_t key) {
    const int64_t index = key / block_keys_;
    const size_t slot = index % held_.size();
    T* const data = blocks_.data() + slot * block_size_;
    if (held_[slot] != index) {
      const int64_t first = index * block_keys_;
      const int64_t count = keys_in_block(key);
      loops<T>().pack(key_.at(first, 0), 1, key_.row_stride, key_.columns, count, data);
      loops<T>().pack(value_.at(first, 0), value_.row_stride, 1, count, value_.columns,
                      data + key_block_size_);
      held_[slot] = index;
    }
    return data;
  }

  Matrix<T> key_;
  Matrix<T> value_;
  int64_t block_keys_;
  int64_t key_block_size_;
  int64_t block_size_;
  /// The block that each slot holds.
  std::vector<int64_t> held_;
  Scratch<T> blocks_;
};

/// Attention for a few queries at a time that share one head of keys. The queries of all heads in
/// its group are numbered position by position, so that a tile spans as few positions as it can.
template <class T>
class QueryTile {
 public:
  QueryTile(const Attention<T>& attention, int64_t item, int64_t key_head, PackedHead<T>& packed)
      : job_(attention),
        math_(loops<T>()),
        packed_(packed),
        item_(item),
        key_head_(key_head),
        range_(attention.ranges[item]),
        score_stride_(spread_stride<T>(packed.block_keys())),
        queries_(kTileQueries * attention.query.size),
        scores_(kTileQueries * score_stride_),
        sums_(kTileQueries * attention.value.size) {}

  void compute(int64_t first, int64_t count) {
    start(first, count);
    const int64_t all = job_.scores ? job_.key.length : range_.count;
    const int64_t likely = job_.scores ? all : unmasked_end();
    add_keys(job_.scores ? 0 : rows_[0].begin, likely);
    // A query with every key masked spreads its weight over the masked keys too.
    if (std::ranges::any_of(rows(), [](const Row& row) { return !(row.top > kUnmasked); })) {
      add_keys(likely, all);
    }
    finish();
  }

 private:
  struct Row {
    int64_t head;
    int64_t position;
    /// The keys that neither the window nor the causal mask hides.
    int64_t begin;
    int64_t end;
    /// The highest score so far, and the sum of exp(score - top).
    T top;
    T total;
  };

  std::span<Row> rows() { return {rows_.data(), static_cast<size_t>(count_)}; }

  void start(int64_t first, int64_t count) {
    const int64_t group = job_.query.heads / job_.key.heads;
    count_ = count;
    has_sums_ = false;
    for (int64_t i = 0; i < count; ++i) {
      Row& row = rows_[i];
      row.head = key_head_ * group + (first + i) % group;
      row.position = (first + i) / group;
      const int64_t next = range_.past + row.position + 1;
      row.end =
          job_.causal ? std::clamp<int64_t>(next + job_.ahead, 0, range_.count) : range_.count;
      row.begin = job_.window > 0 ? std::clamp<int64_t>(next - job_.window, 0, row.end) : 0;
      row.top = job_.sinks ? job_.sinks[row.head] : std::numeric_limits<T>::lowest();
      row.total = job_.sinks ? 1 : 0;
      prefetch(job_.query.row(item_, row.head, row.position), job_.query.size);
    }
    T* query = queries_.data();
    for (const Row& row : rows()) {
      scale_row(job_.query.row(item_, row.head, row.position), job_.scale, query, job_.query.size);
      query += job_.query.size;
      prefetch(job_.result.row(item_, row.head, row.position), job_.value.size);
    }
  }

  /// A bound past which every key is masked for every query of the tile.
  int64_t unmasked_end() {
    int64_t bound = 0;
    // Later queries tend to see more, which leaves less to scan for the earlier ones.
    for (int64_t i = count_; i-- > 0;) {
      const Row& row = rows_[i];
      int64_t end = row.end;
      for (const Heads<const T>* term : {&job_.padding, &job_.bias}) {
        if (*term) end = trim_masked(term->row(item_, row.head, row.position), bound, end);
      }
      bound = std::max(bound, end);
    }
    // The keys after it, if they are needed after all, must start at a panel.
    return std::min(round_up(bound, math_.panel), range_.count);
  }

  int64_t trim_masked(const T* term, int64_t floor, int64_t end) const {
    constexpr int64_t kStretch = 128;
    while (end - kStretch >= floor && math_.maximum(term + end - kStretch, kStretch) < kMasked) {
      end -= kStretch;
    }
    while (end > floor && term[end - 1] < kMasked) --end;
    return end;
  }

  void add_keys(int64_t begin, int64_t end) {
    if (begin >= end) return;
    const int64_t block = packed_.block_keys();
    for (int64_t first = begin - begin % math_.panel; first < end;) {
      const int64_t stop = std::min(end, first - first % block + block);
      add_block(first, stop - first);
      first = stop;
    }
  }

  void add_block(int64_t first, int64_t keys) {
    const int64_t size = job_.value.size;
    BlockProduct<T> scores{.rows = count_,
                           .columns = keys,
                           .depth = job_.query.size,
                           .a = queries_.data(),
                           .a_row_stride = job_.query.size,
                           .a_depth_stride = 1,
                           .c = scores_.data(),
                           .c_row_stride = score_stride_};
    packed_.read_keys(first, scores);
    math_.multiply(scores);
    for (int64_t i = 0; i < count_; ++i) {
      T* const row_scores = scores_.data() + i * score_stride_;
      mask(rows_[i], first, keys, row_scores);
      weigh(rows_[i], row_scores, keys, sums_.data() + i * size);
    }
    BlockProduct<T> sums{.rows = count_,
                         .columns = size,
                         .depth = keys,
                         .a = scores_.data(),
                         .a_row_stride = score_stride_,
                         .a_depth_stride = 1,
                         .c = sums_.data(),
                         .c_row_stride = size,
                         .accumulate = has_sums_};
    packed_.read_values(first, sums);
    math_.multiply(sums);
    has_sums_ = true;
  }

  /// Turns the products of one query with `keys` keys from `first` into scores.
  void mask(const Row& row, int64_t first, int64_t keys, T* scores) const {
    constexpr T kHidden = -std::numeric_limits<T>::infinity();
    const auto record = [&](bool now) {
      if (now && job_.scores)
        std::copy_n(scores, keys, job_.scores.row(item_, row.head, row.position) + first);
    };
    const auto local = [&](int64_t key) { return std::clamp<int64_t>(key - first, 0, keys); };
    record(job_.stage == ScoreStage::Product);
    if (job_.softcap > 0)
      math_.activate({Activation::Kind::SoftCap, job_.softcap}, scores, scores, keys);
    record(job_.stage == ScoreStage::Capped);
    const int64_t seen = local(row.end);
    const int64_t valid = local(range_.count);
    if (job_.bias)
      add_rows(scores, job_.bias.row(item_, row.head, row.position) + first, scores, valid);
    if (job_.padding)
      add_rows(scores, job_.padding.row(item_, row.head, row.position) + first, scores, seen);
    if (seen < valid)
      math_.combine(Arithmetic::Add, scores + seen, 1, &job_.future, 0, scores + seen,
                    valid - seen);
    std::fill(scores, scores + local(row.begin), kHidden);
    std::fill(scores + valid, scores + keys, kHidden);
    record(job_.stage >= ScoreStage::Masked);
  }

  /// The online softmax: turns scores into weights, and rescales what earlier blocks summed.
  void weigh(Row& row, T* scores, int64_t keys, T* sums) const {
    const T top = math_.maximum(scores, keys);
    if (top > row.top) {
      if (row.total != 0) {
        const T correction = std::exp(row.top - top);
        row.total *= correction;
        if (has_sums_) scale_row(sums, correction, sums, job_.value.size);
      }
      row.top = top;
    }
    row.total += math_.exponentiate(scores, row.top, scores, keys);
  }

  void finish() {
    const int64_t size = job_.value.size;
    for (int64_t i = 0; i < count_; ++i) {
      const Row& row = rows_[i];
      T* const result = job_.result.row(item_, row.head, row.position);
      const bool is_hidden = job_.zeroes_hidden_rows && row.total == 0;
      if (has_sums_ && !is_hidden) {
        scale_row(sums_.data() + i * size, 1 / row.total, result, size);
      } else {
        std::fill_n(result, size, T{0});
      }
      if (job_.scores && job_.stage == ScoreStage::Probabilities) {
        T* const scores = job_.scores.row(item_, row.head, row.position);
        softmax_row(scores, scores, job_.key.length);
        if (is_hidden) std::fill_n(scores, job_.key.length, T{0});
      }
    }
  }

  const Attention<T>& job_;
  const Loops<T>& math_;
  PackedHead<T>& packed_;
  int64_t item_;
  int64_t key_head_;
  KeyRange range_;
  int64_t score_stride_;
  Scratch<T> queries_;
  Scratch<T> scores_;
  Scratch<T> sums_;
  std::array<Row, kTileQueries> rows_{};
  int64_t count_ = 0;
  bool has_sums_ = false;
};

}  // namespace

template <class T>
void attend(const KernelCall& call, const Attention<T>& attention) {
  const Heads<const T>& key = attention.key;
  const int64_t heads = key.batch * key.heads;
  if (heads == 0 || attention.query.length == 0) return;
  const int64_t queries = attention.query.heads / key.heads * attention.query.length;
  const int64_t step = even_share(queries, kTileQueries, kTileRows);
  const int64_t tiles = divide_up(queries, step);
  // Each share of a head packs it again, so heads are split only if the threads need it. Shares
  // take tiles in turn, because under a causal mask the later ones are longer.
  const int64_t threads = call.threads().threads();
  const bool enough = heads % threads == 0 || heads >= 4 * threads;
  const int64_t shares = enough ? 1 : std::min(tiles, threads);
  const int64_t cost = (queries / shares / 8 + 1) * key.length * (key.size + 8);
  for_each_index(call, heads * shares, cost, [&](int64_t task) {
    const int64_t item = task / shares / key.heads;
    const int64_t head = task / shares % key.heads;
    PackedHead<T> packed(attention, item, head, tiles > shares);
    QueryTile<T> tile(attention, item, head, packed);
    for (int64_t first = task % shares * step; first < queries; first += shares * step) {
      tile.compute(first, std::min(step, queries - first));
    }
  });
}

template <class T>
void check_heads(const Attention<T>& attention) {
  const Heads<const T>& query = attention.query;
  const Heads<const T>& key = attention.key;
  const Heads<const T>& value = attention.value;
  const bool fits = key.batch == query.batch && key.size == query.size && key.size > 0 &&
                    key.heads > 0 && query.heads > 0 && query.heads % key.heads == 0 &&
                    value.batch == key.batch && value.heads == key.heads &&
                    value.length == key.length;
  if (fits) return;
  fail(
      "as [batch, heads, length, head size], the query {}, key {} and value {} do not fit together",
      list_text(query.dims()), list_text(key.dims()), list_text(value.dims()));
}

template <class T>
void extend_cache(const KernelCall& call, const Heads<const T>& past, const Heads<const T>& fresh,
                  const std::vector<KeyRange>& ranges, const Heads<T>& present) {
  const int64_t size = present.size;
  for_each_index(call, present.batch * present.heads, present.length * size, [&](int64_t index) {
    const int64_t item = index / present.heads;
    const int64_t head = index % present.heads;
    T* const begin = present.row(item, head, 0);
    T* next = std::copy_n(past.row(item, head, 0), ranges[item].past * size, begin);
    for (int64_t row = 0; row < fresh.length; ++row)
      next = std::copy_n(fresh.row(item, head, row), size, next);
    std::fill(next, begin + present.length * size, T{0});
  });
}

template void attend(const KernelCall&, const Attention<float>&);
template void attend(const KernelCall&, const Attention<double>&);
template void check_heads(const Attention<float>&);
template void check_heads(const Attention<double>&);
template void extend_cache(const KernelCall&, const Heads<const float>&, const Heads<const float>&,
                           const std::vector<KeyRange>&, const Heads<float>&);
template void extend_cache(const KernelCall&, const Heads<const double>&,
                           const Heads<const double>&, const std::vector<KeyRange>&,
                           const Heads<double>&);

}  // namespace onnx_opt::kernels
