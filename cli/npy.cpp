#include "npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>

#include "text.h"

namespace ranvier::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

struct TypeCode {
  DataType type;
  std::string_view code;
};

constexpr auto type_codes = std::to_array<TypeCode>({
    {DataType::float32, "f4"},
    {DataType::float16, "f2"},
    {DataType::float64, "f8"},
    {DataType::int8, "i1"},
    {DataType::uint8, "u1"},
    {DataType::int16, "i2"},
    {DataType::uint16, "u2"},
    {DataType::int32, "i4"},
    {DataType::uint32, "u4"},
    {DataType::int64, "i8"},
    {DataType::uint64, "u8"},
    {DataType::boolean, "b1"},
});

struct Header {
  DataType type = DataType::float32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view literal) : rest_(literal) {}

  Header parse() {
    std::optional<std::string_view> description;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    items_until("}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (accept("[")) reject("the array has named fields; only plain numbers are accepted");
        description = quoted();
      } else if (key == "fortran_order") {
        fortran_order = truth_value();
      } else if (key == "shape") {
        shape = extents();
      } else {
        reject("the .npy header has an unknown key '{}'", key.substr(0, 20));
      }
    });
    if (!description || !fortran_order || !shape) {
      reject("the .npy header lacks one of 'descr', 'fortran_order' and 'shape'");
    }
    return {element_type(*description), description->starts_with('>'), *fortran_order, *shape};
  }

 private:
  static DataType element_type(std::string_view description) {
    const std::string_view code =
        description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const TypeCode& entry : type_codes) {
      if (entry.code == code) return entry.type;
    }
    reject("the array's element type is '{}'; only integers, bool and float16/32/64 are accepted",
           description.substr(0, 20));
  }

  [[noreturn]] void damaged(std::string_view expected) const {
    reject("the .npy header is damaged: expected {} at \"{}\"", expected, rest_.substr(0, 12));
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_spaces();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged(text("'{}'", token));
  }

  template <class ReadItem>
  void items_until(std::string_view closing, const ReadItem& read_item) {
    while (!accept(closing)) {
      read_item();
      if (!accept(",")) return expect(closing);
    }
  }

  std::string_view quoted() {
    skip_spaces();
    const bool opens = rest_.find_first_of("'\"") == 0;
    const std::size_t end = opens ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) damaged("a string");
    const std::string_view contents = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return contents;
  }

  bool truth_value() {
    if (accept("True")) return true;
    if (!accept("False")) damaged("True or False");
    return false;
  }

  Shape extents() {
    Shape shape;
    expect("(");
    items_until(")", [&] {
      skip_spaces();
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc{} || extent < 0) damaged("an extent");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2 marked long integers.
      shape.push_back(extent);
    });
    return shape;
  }

  std::string_view rest_;
};

std::string_view take(std::string_view& file, std::size_t count) {
  if (file.size() < count) reject("the .npy file is cut short within its header");
  const std::string_view taken = file.substr(0, count);
  file.remove_prefix(count);
  return taken;
}

// Column-major elements into row-major ones.
void reorder(std::string_view source, Array& array) {
  const std::size_t size = size_of(array.type);
  for (std::size_t index = 0; index < array.bytes.size() / size; ++index) {
    std::size_t rest = index;
    std::size_t position = 0;
    for (std::size_t axis = array.shape.rank(); axis-- > 0;) {
      const auto extent = static_cast<std::size_t>(array.shape[axis]);
      position = position * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&array.bytes[index * size], &source[position * size], size);
  }
}

}  // namespace

Array parse_npy(std::string_view file) {
  take(file, npy_magic.size());
  const int version = static_cast<unsigned char>(take(file, 2)[0]);
  if (version < 1 || version > 3) reject(".npy version {} is unknown; 1 to 3 are read", version);
  const std::string_view length_field = take(file, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  const Header header = HeaderParser(take(file, length)).parse();

  const std::size_t size = size_of(header.type);
  const std::size_t needed = static_cast<std::size_t>(header.shape.elements()) * size;
  if (file.size() != needed) {
    reject("the .npy file is {}: {}{} takes {}, and {} follow the header",
           file.size() < needed ? "cut short" : "too long", to_string(header.type),
           to_string(header.shape), counted(needed, "byte"), file.size());
  }
  Array array(header.type, header.shape);
  if (header.fortran_order) {
    reorder(file, array);
  } else {
    std::ranges::copy(std::as_bytes(std::span(file)), array.bytes.begin());
  }
  if (header.big_endian) {
    for (std::size_t start = 0; start < needed; start += size) {
      std::ranges::reverse(std::span(array.bytes).subspan(start, size));
    }
  }
  return array;
}

std::string to_npy(const TensorView& tensor) {
  std::string extents;
  for (const std::int64_t extent : tensor.shape) extents += text("{}, ", extent);
  std::string header =
      text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
           size_of(tensor.type) == 1 ? '|' : '<',
           std::ranges::find(type_codes, tensor.type, &TypeCode::type)->code, extents);
  // The format wants the data to start at a multiple of 64 bytes, after a newline.
  constexpr std::size_t preamble_bytes = 10;
  header.append(63 - (preamble_bytes + header.size()) % 64, ' ').push_back('\n');

  std::string file(npy_magic);
  file += {1, 0, static_cast<char>(header.size() & 0xFFU), static_cast<char>(header.size() >> 8)};
  file += header;
  const std::span<const std::byte> bytes = tensor.bytes();
  if (!bytes.empty()) file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return file;
}

}  // namespace ranvier::cli
