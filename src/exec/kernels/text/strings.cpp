// Operators on text.

#include <algorithm>
#include <map>

#include "exec/kernels/support.hpp"

namespace onnx_opt::kernels {
namespace {

using Strings = std::vector<std::string>;

template <class T>
std::vector<T> list_attribute(const KernelCall& call, std::string_view attribute) {
  const auto* list = call.node().attribute<std::vector<T>>(attribute);
  return list ? *list : std::vector<T>();
}

void string_concat(KernelCall& call) {
  const Ints dims = broadcast_dims(call.input(0).dims(), call.input(1, DType::String).dims());
  const Tensor left = expanded(call, call.input(0), dims);
  const Tensor right = expanded(call, call.input(1), dims);
  Strings joined;
  for (int64_t i = 0; i < left.size(); ++i)
    joined.push_back(left.strings()[i] + right.strings()[i]);
  call.set_output(0, Tensor::from_strings(dims, std::move(joined)));
}

/// Without a delimiter, runs of white space separate the parts and none is empty.
Strings split_string(std::string_view rest, std::string_view delimiter, int64_t max_splits) {
  constexpr std::string_view kSpace = " \t\n\r\v\f";
  const bool on_space = delimiter.empty();
  if (on_space) rest = rest.substr(0, rest.find_last_not_of(kSpace) + 1);
  Strings parts;
  if (rest.empty()) return parts;
  while (true) {
    if (on_space) rest.remove_prefix(rest.find_first_not_of(kSpace));
    const size_t end = std::ssize(parts) == max_splits ? std::string_view::npos
                       : on_space                      ? rest.find_first_of(kSpace)
                                                       : rest.find(delimiter);
    parts.emplace_back(rest.substr(0, end));
    if (end == std::string_view::npos) return parts;
    rest.remove_prefix(end + delimiter.size());
  }
}

void string_split(KernelCall& call) {
  const Tensor& x = call.input(0);
  const std::string delimiter = call.node().string_attr("delimiter", "");
  std::vector<Strings> rows;
  Ints counts;
  for (const std::string& string : x.strings()) {
    rows.push_back(split_string(string, delimiter, call.node().int_attr("maxsplit", -1)));
    counts.push_back(std::ssize(rows.back()));
  }
  const int64_t width = counts.empty() ? 0 : std::ranges::max(counts);
  Strings padded(rows.size() * width);
  for (size_t row = 0; row < rows.size(); ++row)
    std::ranges::move(rows[row], padded.begin() + row * width);
  call.set_output(0, Tensor::from_strings(with_axis(x.dims(), x.rank(), width), std::move(padded)));
  call.set_output(1, Tensor::from_ints(DType::Int64, x.dims(), counts));
}

enum class Case { Unchanged, Lower, Upper };

std::string in_case(std::string string, Case wanted) {
  if (wanted == Case::Unchanged) return string;
  const char first = wanted == Case::Lower ? 'A' : 'a';
  for (char& letter : string) {
    if (static_cast<unsigned char>(letter) > 127)
      fail<Unsupported>("only ASCII text can change case");
    if (letter >= first && letter < first + 26) letter ^= 'a' ^ 'A';
  }
  return string;
}

void string_normalizer(KernelCall& call) {
  const Tensor& x = call.input(0);
  require(x.rank() == 1 || (x.rank() == 2 && x.dim(0) == 1),
          "the input must be one row of strings");
  const Case action = choice<Case>(call, "case_change_action", {"NONE", "LOWER", "UPPER"});
  Strings stop_words = list_attribute<std::string>(call, "stopwords");
  const Case compared =
      flag(call, "is_case_sensitive") || stop_words.empty() ? Case::Unchanged : Case::Lower;
  for (std::string& word : stop_words) word = in_case(word, compared);
  Strings kept;
  for (const std::string& word : x.strings()) {
    if (std::ranges::count(stop_words, in_case(word, compared)) == 0)
      kept.push_back(in_case(word, action));
  }
  if (kept.empty()) kept.emplace_back();
  const Ints dims = with_size(x.dims(), x.rank() - 1, std::ssize(kept));
  call.set_output(0, Tensor::from_strings(dims, std::move(kept)));
}

/// Integers are spelled out, so that one code path serves both kinds of token.
Strings tokens_of(const KernelCall& call, const Tensor& tensor) {
  const Tensor strings = converted(call, tensor, DType::String);
  return {strings.strings().begin(), strings.strings().end()};
}

/// Maps each n-gram of the pool to its column in the result.
std::map<Strings, int64_t> read_pool(const KernelCall& call, const Ints& columns) {
  Strings pool = list_attribute<std::string>(call, "pool_strings");
  if (pool.empty()) pool = tokens_of(call, Tensor::list(call.node().ints_attr("pool_int64s")));
  Ints starts = call.node().ints_attr("ngram_counts");
  starts.push_back(std::ssize(pool));
  require(starts.front() >= 0 && std::ranges::is_sorted(starts),
          "ngram_counts does not fit the pool");
  std::map<Strings, int64_t> grams;
  size_t next = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    for (int64_t at = starts[length - 1]; at + length <= starts[length]; at += length) {
      require(next < columns.size(), "ngram_indexes does not fit the pool");
      grams.emplace(Strings(pool.begin() + at, pool.begin() + at + length), columns[next++]);
    }
  }
  return grams;
}

void count_grams(const KernelCall& call, std::span<const std::string> tokens,
                 const std::map<Strings, int64_t>& grams, std::span<float> counts) {
  const int64_t shortest = required_int(call, "min_gram_length");
  const int64_t longest = required_int(call, "max_gram_length");
  const auto size = std::ssize(tokens);
  const int64_t max_skip = std::min<int64_t>(required_int(call, "max_skip_count"), size);
  for (int64_t skip = 0; skip <= max_skip; ++skip) {
    for (int64_t start = 0; start < size; ++start) {
      Strings gram;
      for (int64_t at = start; at < size && std::ssize(gram) < longest; at += skip + 1) {
        gram.push_back(tokens[at]);
        // A single token is the same gram at every skip.
        if (std::ssize(gram) < shortest || (gram.size() == 1 && skip > 0)) continue;
        if (const auto found = grams.find(gram); found != grams.end()) ++counts[found->second];
      }
    }
  }
}

void tf_idf_vectorizer(KernelCall& call) {
  enum class Weighting { Tf, Idf, TfIdf };
  const Tensor& x = call.input(0);
  require(x.rank() == 1 || x.rank() == 2, "the input must have rank 1 or 2, not {}", x.rank());
  const Ints columns = call.node().ints_attr("ngram_indexes");
  require(!columns.empty() && std::ranges::min(columns) >= 0, "ngram_indexes is empty or negative");
  const int64_t width = checked_sum(std::ranges::max(columns), 1);
  const auto weighting = choice<Weighting>(call, "mode", {"TF", "IDF", "TFIDF"});
  const std::vector<float> weights = list_attribute<float>(call, "weights");
  const auto grams = read_pool(call, columns);
  const Strings tokens = tokens_of(call, x);

  Tensor y = call.zeros(DType::Float, with_size(x.dims(), x.rank() - 1, width));
  for (int64_t row = 0; row < y.size() / width; ++row) {
    const auto counts = y.mutable_values<float>().subspan(row * width, width);
    count_grams(call, std::span(tokens).subspan(row * x.dim(-1), x.dim(-1)), grams, counts);
    for (size_t column = 0; column < counts.size() && weighting != Weighting::Tf; ++column) {
      if (weighting == Weighting::Idf) counts[column] = std::min(counts[column], 1.0F);
      if (column < weights.size()) counts[column] *= weights[column];
    }
  }
  call.set_output(0, std::move(y));
}

}  // namespace

void add_string_kernels(KernelTable& table) {
  const TypeSet strings{DType::String};
  table.add({.op = "StringConcat", .since = 20, .types = strings}, string_concat);
  table.add({.op = "StringSplit", .since = 20, .types = strings}, string_split);
  table.add({.op = "StringNormalizer", .since = 10, .types = strings}, string_normalizer);
  table.add({.op = "TfIdfVectorizer", .since = 9, .types = {DType::String, DType::Int64}},
            tf_idf_vectorizer);
}

}  // namespace onnx_opt::kernels
