#include "io/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/error.hpp"
#include "io/limits.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType type;
};

constexpr TypeCode kTypeCodes[] = {
    {"f4", DType::Float},     {"f8", DType::Double},      {"f2", DType::Float16},
    {"i1", DType::Int8},      {"i2", DType::Int16},       {"i4", DType::Int32},
    {"i8", DType::Int64},     {"u1", DType::UInt8},       {"u2", DType::UInt16},
    {"u4", DType::UInt32},    {"u8", DType::UInt64},      {"b1", DType::Bool},
    {"c8", DType::Complex64}, {"c16", DType::Complex128},
};

struct Header {
  DType type = DType::Undefined;
  /// 'U' for UTF-32 strings and 'S' for byte strings, both padded with zeros.
  char kind = 0;
  size_t item_size = 0;
  bool big_endian = false;
  bool column_major = false;
  Ints dims;
};

[[noreturn]] void fail_damaged() { fail("its .npy header is damaged. Save the array again"); }

void skip(std::string_view& rest, std::string_view characters) {
  rest.remove_prefix(std::min(rest.find_first_not_of(characters), rest.size()));
}

int64_t take_count(std::string_view& rest) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), count);
  if (error != std::errc() || count < 0) fail_damaged();
  rest.remove_prefix(end - rest.begin());
  return count;
}

/// The text from the value of `key` onward, in the header's Python dictionary.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t found = dictionary.find(key);
  if (found == std::string_view::npos) fail_damaged();
  dictionary.remove_prefix(found + key.size());
  skip(dictionary, "'\"");
  skip(dictionary, ": ");
  return dictionary;
}

Ints parse_shape(std::string_view rest) {
  if (!rest.starts_with('(')) fail_damaged();
  rest.remove_prefix(1);
  Ints dims;
  for (skip(rest, " "); !rest.starts_with(')'); skip(rest, "L, ")) {
    if (dims.size() == kMaxRank) fail_damaged();
    dims.push_back(take_count(rest));
  }
  return dims;
}

void parse_type(std::string_view rest, Header& header) {
  if (rest.starts_with('[')) fail("it is a structured array. Save each field as its own array");
  skip(rest, "'\"");
  std::string_view code = rest.substr(0, rest.find_first_of("'\""));
  header.big_endian = code.starts_with('>');
  skip(code, "<>|=");
  if (code.empty()) fail_damaged();
  header.kind = code.front();
  if (header.kind == 'O')
    fail("it holds pickled Python objects. Save it with a numeric or string dtype");
  if (header.kind == 'U' || header.kind == 'S') {
    code.remove_prefix(1);
    const int64_t length = take_count(code);
    if (length == 0 || length > INT32_MAX) fail_damaged();
    header.type = DType::String;
    header.item_size = length * (header.kind == 'U' ? 4 : 1);
    return;
  }
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (known == std::end(kTypeCodes))
    fail("its dtype '{}' has no ONNX counterpart. Save it as float32 or int64", code);
  header.type = known->type;
  header.item_size = bit_width(header.type) / 8;
}

Header take_header(std::string_view& file) {
  if (!file.starts_with(kMagic)) fail("it is not a NumPy array. Save it with np.save or np.savez");
  if (file.size() < 12) fail_damaged();
  const size_t length_size = file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + 8, length_size);
  file.remove_prefix(8 + length_size);
  if (length > file.size()) fail_damaged();
  const std::string_view dictionary = file.substr(0, length);
  file.remove_prefix(length);

  Header header;
  parse_type(value_of(dictionary, "descr"), header);
  header.column_major = value_of(dictionary, "fortran_order").starts_with("True");
  header.dims = parse_shape(value_of(dictionary, "shape"));
  return header;
}

std::string to_row_major(std::string_view data, const Header& header) {
  std::string result(data.size(), '\0');
  const auto count = static_cast<int64_t>(data.size() / header.item_size);
  for (int64_t source = 0; source < count; ++source) {
    int64_t target = 0;
    int64_t rest = source;
    for (const int64_t size : header.dims) {
      target = target * size + rest % size;
      rest /= size;
    }
    data.copy(&result[target * header.item_size], header.item_size, source * header.item_size);
  }
  return result;
}

void swap_byte_order(std::string& data, const Header& header) {
  size_t word = header.item_size;
  if (header.kind == 'c') word /= 2;
  if (header.type == DType::String) word = header.kind == 'U' ? 4 : 1;
  for (size_t at = 0; at < data.size(); at += word) std::reverse(&data[at], &data[at] + word);
}

std::string utf32_to_utf8(std::string_view item) {
  std::string result;
  for (size_t at = 0; at < item.size(); at += 4) {
    uint32_t point = 0;
    std::memcpy(&point, &item[at], 4);
    const int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    constexpr uint32_t kLead[] = {0, 0xc0, 0xe0, 0xf0};
    result += static_cast<char>(kLead[tail] | point >> (6 * tail));
    for (int i = tail - 1; i >= 0; --i) result += static_cast<char>(0x80 | (point >> 6 * i & 0x3f));
  }
  return result;
}

std::u32string utf8_to_utf32(std::string_view chars) {
  std::u32string result;
  for (const unsigned char byte : chars) {
    if ((byte & 0xc0) == 0x80 && !result.empty()) {
      result.back() = result.back() << 6 | (byte & 0x3f);
    } else {
      const int payload = byte >= 0xf0 ? 0x07 : byte >= 0xe0 ? 0x0f : byte >= 0xc0 ? 0x1f : 0xff;
      result += static_cast<char32_t>(byte & payload);
    }
  }
  return result;
}

Tensor to_strings(std::string_view data, const Header& header) {
  std::vector<std::string> strings;
  for (size_t at = 0; at < data.size(); at += header.item_size) {
    const std::string_view item = data.substr(at, header.item_size);
    std::string& chars = strings.emplace_back(header.kind == 'U' ? utf32_to_utf8(item) : item);
    chars.erase(chars.find_last_not_of('\0') + 1);
  }
  return Tensor::from_strings(header.dims, std::move(strings));
}

std::string header_for(std::string_view type_code, const Ints& dims) {
  std::string shape;
  for (const int64_t size : dims) shape += text("{},", size);
  std::string dictionary =
      text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", type_code, shape);
  // The magic, version and length take 10 bytes, and the data starts at a multiple of 64.
  dictionary.append(63 - (10 + dictionary.size()) % 64, ' ') += '\n';
  const size_t length = dictionary.size();
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(length), static_cast<char>(length >> 8)} + dictionary;
}

std::string strings_to_npy(const Tensor& tensor) {
  std::vector<std::u32string> items;
  size_t length = 1;
  for (const std::string& chars : tensor.strings())
    length = std::max(length, items.emplace_back(utf8_to_utf32(chars)).size());
  std::string file = header_for(text("U{}", length), tensor.dims());
  for (std::u32string& item : items) {
    item.resize(length);
    file += chars_of(std::as_bytes(std::span(item)));
  }
  return file;
}

}  // namespace

Tensor parse_npy(Bytes file) {
  std::string_view data = chars_of(file);
  const Header header = take_header(data);
  const auto count = static_cast<uint64_t>(element_count(header.dims));
  if (data.size() % header.item_size != 0 || data.size() / header.item_size != count) {
    fail("its {} bytes do not fit its shape {}{}. Save the array again", data.size(),
         dtype_name(header.type), list_text(header.dims));
  }
  std::string rearranged;
  if (header.column_major || header.big_endian) {
    rearranged = header.column_major ? to_row_major(data, header) : std::string(data);
    if (header.big_endian) swap_byte_order(rearranged, header);
    data = rearranged;
  }
  if (header.type == DType::String) return to_strings(data, header);

  Tensor tensor = Tensor::allocate(header.type, header.dims);
  std::ranges::copy(bytes_of(data), tensor.mutable_bytes().begin());
  if (header.type == DType::Bool) {
    for (std::byte& byte : tensor.mutable_bytes()) byte = std::byte{byte != std::byte{0}};
  }
  return tensor;
}

std::string to_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return strings_to_npy(tensor);
  const auto* known = std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::type);
  if (known != std::end(kTypeCodes))
    return header_for(known->code, tensor.dims()).append(chars_of(tensor.bytes()));
  const DType wider = is_float(tensor.dtype()) ? DType::Float : DType::Int8;
  return to_npy(Tensor::from_doubles(wider, tensor.dims(), tensor.to_doubles()));
}

}  // namespace onnx_opt
