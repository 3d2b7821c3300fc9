#include "import/onnx/tensor_reader.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "import/nibbles.h"
#include "import/onnx/lowering.h"
#include "import/onnx/wire.h"

namespace ranvier::onnx {
namespace {

struct TypeCode {
  std::string_view name;
  std::optional<DataType> type{};
};

constexpr auto type_codes = std::to_array<TypeCode>({
    {"undefined"},
    {"float32", DataType::float32},
    {"uint8", DataType::uint8},
    {"int8", DataType::int8},
    {"uint16", DataType::uint16},
    {"int16", DataType::int16},
    {"int32", DataType::int32},
    {"int64", DataType::int64},
    {"string"},
    {"bool", DataType::boolean},
    {"float16", DataType::float16},
    {"float64", DataType::float64},
    {"uint32", DataType::uint32},
    {"uint64", DataType::uint64},
    {"complex64"},
    {"complex128"},
    {"bfloat16"},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
});

TypeCode look_up_type(std::int64_t code) {
  if (code < 0 || code >= std::ssize(type_codes)) return {"unknown"};
  return type_codes[static_cast<std::size_t>(code)];
}

std::size_t parse_size(const std::string& text) {
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc{} && end == text.data() + text.size(),
          "an offset or a length must be a number, got '{}'", printable_name(text));
  return value;
}

template <class T>
std::string_view bytes_of_list(const std::vector<T>& list) {
  return {reinterpret_cast<const char*>(list.data()), list.size() * sizeof(T)};
}

bool lies_within(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// Protocol buffers put bytes anywhere, so three float tensors in four need a copy. What may be a
// layer's weights waits, since those are packed from where they lie.
void align(Value& constant) {
  const DataType type = constant.type.dtype;
  if (reinterpret_cast<std::uintptr_t>(constant.data.get()) % size_of(type) == 0) return;
  const Shape shape = constant.shape.value_or(Shape{});
  const SharedBytes in_file = std::move(constant.data);
  if (type == DataType::float32 && shape.rank() >= 2 &&
      shape.elements() >= Derivation::least_elements) {
    constant.derivation = std::make_shared<const Derivation>(Derivation::of_unaligned(in_file));
    return;
  }
  constant.data = share_copy(in_file.get(), byte_size(type, shape));
  release_mapped_pages(in_file, byte_size(type, shape));
}

}  // namespace

DataType element_type(std::int64_t code) {
  const TypeCode found = look_up_type(code);
  if (!found.type) {
    fail(ErrorKind::unsupported, "element type {} ({}) is not supported", code, found.name);
  }
  return *found.type;
}

std::string printable_name(std::string_view name) {
  std::string text(name.substr(0, 200));
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 127; }, '?');
  return text;
}

struct TensorReader::Stored {
  std::int64_t type_code = 0;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<std::int64_t> integers;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

TensorReader::TensorReader(FileBytes file, std::filesystem::path path)
    : file_(std::move(file)), path_(std::move(path)), allowance_(16 * file_.size + (256U << 20U)) {}

void TensorReader::charge(std::size_t bytes) {
  if (bytes > allowance_) {
    fail(ErrorKind::limit, "the tensors unfold to far more than the size of their files");
  }
  allowance_ -= bytes;
}

TensorProto TensorReader::read(std::string_view message) {
  TensorProto tensor = read_initializer(message);
  tensor.value.derive_now();
  return tensor;
}

TensorProto TensorReader::read_initializer(std::string_view message) {
  Stored stored;
  Integers extents;
  TensorProto tensor;
  Field::for_each(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        field.append_to(extents);
        break;
      case 2:
        stored.type_code = field.integer();
        break;
      case 4:
        field.append_to(stored.floats);
        break;
      case 5:
      case 7:
      case 11:
        field.append_to(stored.integers);
        break;
      case 8:
        tensor.value.name = field.text();
        break;
      case 9:
        stored.raw = field.bytes();
        break;
      case 10:
        field.append_to(stored.doubles);
        break;
      case 13: {
        std::array<std::string, 2> entry;
        Field::for_each(field.bytes(), [&](Field& part) {
          if (part.number() <= 2) entry[part.number() - 1] = part.text();
        });
        stored.external[entry[0]] = entry[1];
        break;
      }
      case 14:
        stored.is_external = field.integer() == 1;
        break;
      default:
        break;
    }
  });
  tensor.type_code = stored.type_code;
  std::optional<DataType> type = look_up_type(stored.type_code).type;
  if (is_4bit(stored.type_code)) type = stored.type_code == 21 ? DataType::uint8 : DataType::int8;
  if (!type) return tensor;
  with_context(format_text("tensor '{}'", printable_name(tensor.value.name)), [&] {
    tensor.value.type = {*type};
    tensor.value.shape = Shape(extents);
    tensor.value.data = elements(stored, *type, Shape(extents));
    align(tensor.value);
    tensor.value.is_constant = true;
  });
  return tensor;
}

SharedBytes TensorReader::elements(Stored& stored, DataType type, const Shape& shape) {
  const std::size_t size = byte_size(type, shape);
  const std::size_t stored_size = is_4bit(stored.type_code) ? divide_up(size, 2) : size;
  SharedBytes owner;
  std::string_view bytes;
  if (stored.is_external) {
    const FileBytes& file = external_file(stored.external["location"]);
    const auto number = [&](const char* key, std::size_t fallback) {
      return stored.external.contains(key) ? parse_size(stored.external[key]) : fallback;
    };
    const std::size_t offset = number("offset", 0);
    const std::size_t length = number("length", stored_size);
    require(offset <= file.size && length <= file.size - offset,
            "{} bytes at offset {} lie outside the {} of its external file", length, offset,
            file.size);
    owner = file.data;
    bytes = {reinterpret_cast<const char*>(file.data.get()) + offset, length};
  } else if (stored.raw) {
    owner = file_.data;
    bytes = *stored.raw;
  } else if (type == DataType::float32) {
    bytes = bytes_of_list(stored.floats);
  } else if (type == DataType::float64) {
    bytes = bytes_of_list(stored.doubles);
  } else {
    // Narrowed in place, little end first.
    char* const start = reinterpret_cast<char*>(stored.integers.data());
    for (std::size_t index = 0; index < stored.integers.size(); ++index) {
      std::memmove(start + index * size_of(type), &stored.integers[index], size_of(type));
    }
    bytes = {start, stored.integers.size() * size_of(type)};
  }
  require(bytes.size() == stored_size, "{} {} needs {} bytes, but has {}", type, shape, stored_size,
          bytes.size());
  charge(size);
  if (is_4bit(stored.type_code))
    return unpack_nibbles(bytes.data(), type == DataType::int8, Buffer(size));
  if (!owner || size == 0) return share_copy(bytes.data(), size);
  return {owner, reinterpret_cast<const std::byte*>(bytes.data())};
}

// A model must not read other files of its user's. Links may only lead into the model's folder, or
// beside the model's own target, as they do in Hugging Face's cache.
const FileBytes& TensorReader::external_file(const std::string& location) {
  namespace fs = std::filesystem;
  const std::string place = format_text("external file '{}'", printable_name(location));
  require(!path_.empty(), "{} can only be found if the model is loaded from a path", place);
  const fs::path relative(location);
  require(!relative.empty() && relative.is_relative() && location.find('\0') == std::string::npos &&
              std::ranges::find(relative, fs::path("..")) == relative.end(),
          "{} must be named by a path within the model's folder", place);
  fs::path target;
  try {
    const fs::path folder = fs::canonical(fs::absolute(path_).parent_path());
    target = fs::canonical(folder / relative);
    require(
        lies_within(target, folder) || target.parent_path() == fs::canonical(path_).parent_path(),
        "{} is a link that leads out of the model's folder", place);
    require(fs::is_regular_file(target), "{} is not a regular file", place);
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::io, "{}, which belongs beside the model: {}", place, error.code().message());
  }
  if (!external_files_.contains(target)) {
    FileBytes file = with_context(place, [&] { return map_file(target); });
    allowance_ += 4 * file.size;
    external_files_[target] = std::move(file);
  }
  return external_files_[target];
}

TensorProto TensorReader::read_sparse(std::string_view message) {
  TensorProto tensor;
  Value indices;
  Integers extents;
  Field::for_each(message, [&](Field& field) {
    if (field.number() == 1)
      tensor = read(field.bytes());
    else if (field.number() == 2)
      indices = read(field.bytes()).value;
    else if (field.number() == 3)
      field.append_to(extents);
  });
  Value& value = tensor.value;
  if (!value.is_constant) return tensor;
  const Shape shape(extents);
  const std::int64_t count = value.shape.value_or(Shape{}).elements();
  const bool is_linear = indices.shape == Shape{count};
  require(indices.type.dtype == DataType::int64 &&
              (is_linear || indices.shape == Shape{count, std::ssize(extents)}),
          "sparse tensor '{}' must have an int64 index for each element",
          printable_name(value.name));
  if (is_linear) extents = {shape.elements()};
  const std::size_t size = size_of(value.type.dtype);
  charge(byte_size(value.type.dtype, shape));
  Buffer dense(byte_size(value.type.dtype, shape));
  std::fill_n(dense.data(), dense.size(), std::byte{});
  const auto* index = reinterpret_cast<const std::int64_t*>(indices.data.get());
  for (std::size_t element = 0; std::cmp_less(element, count); ++element) {
    std::int64_t at = 0;
    for (const std::int64_t extent : extents) {
      require(*index >= 0 && *index < extent, "index {} lies outside sparse tensor '{}' {}", *index,
              printable_name(value.name), shape);
      at = at * extent + *index++;
    }
    copy_bytes(dense.data() + static_cast<std::size_t>(at) * size,
               value.data.get() + element * size, size);
  }
  value.shape = shape;
  value.data = share(std::move(dense));
  return tensor;
}

}  // namespace ranvier::onnx
