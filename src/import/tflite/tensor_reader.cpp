#include "import/tflite/tensor_reader.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "import/nibbles.h"
#include "import/tflite/schema.h"
#include "import/tflite/sparse_tensor.h"

namespace ranvier::tflite {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DataType> dtype;
};

constexpr int int4_code = 17;

// Indexed by the schema's code.
constexpr auto element_types = std::to_array<ElementType>({
    {"FLOAT32", DataType::float32},
    {"FLOAT16", DataType::float16},
    {"INT32", DataType::int32},
    {"UINT8", DataType::uint8},
    {"INT64", DataType::int64},
    {"STRING", {}},
    {"BOOL", DataType::boolean},
    {"INT16", DataType::int16},
    {"COMPLEX64", {}},
    {"INT8", DataType::int8},
    {"FLOAT64", DataType::float64},
    {"COMPLEX128", {}},
    {"UINT64", DataType::uint64},
    {"RESOURCE", {}},
    {"VARIANT", {}},
    {"UINT32", DataType::uint32},
    {"UINT16", DataType::uint16},
    {"INT4", {}},
    {"BFLOAT16", {}},
});

DataType read_dtype(int code, bool is_constant) {
  if (code == int4_code && is_constant) return DataType::int8;
  if (code >= std::ssize(element_types)) {
    fail(ErrorKind::unsupported, "element type number {} is not known", code);
  }
  const ElementType& type = element_types[static_cast<std::size_t>(code)];
  if (!type.dtype) fail(ErrorKind::unsupported, "element type {} is not supported", type.name);
  return *type.dtype;
}

Shape read_shape(const FlatTable& tensor, int field, std::int64_t least_extent) {
  Shape shape;
  const std::span<const std::byte> stored = tensor.charged_vector(field, sizeof(std::int32_t));
  for (std::size_t at = 0; at < stored.size(); at += sizeof(std::int32_t)) {
    std::int32_t extent = 0;
    std::memcpy(&extent, &stored[at], sizeof extent);
    require(extent >= least_extent, "the shape has an extent of {}", extent);
    shape.push_back(extent);
  }
  return shape;
}

std::optional<Shape> declared_shape(const FlatTable& tensor) {
  const Shape signature = read_shape(tensor, tensor_field::shape_signature, Shape::dynamic);
  if (signature.rank() > 0) return signature;
  const Shape shape = read_shape(tensor, tensor_field::shape, Shape::dynamic);
  if (shape.rank() == 0 && !tensor.flag(tensor_field::has_rank)) return std::nullopt;
  return shape;
}

SharedList<std::int32_t> read_zero_points(const ModelFile& file, const FlatTable& table,
                                          std::size_t scales) {
  const auto stored = table.charged_vector(quantization_field::zero_point, sizeof(std::int64_t));
  const std::size_t count = stored.size() / sizeof(std::int64_t);
  // Nearly all of a model's thousands are zero.
  if (stored.empty() || (stored[0] == std::byte{0} &&
                         std::memcmp(stored.data(), stored.data() + 1, stored.size() - 1) == 0)) {
    return file.zeros(count <= 1 ? scales : count);
  }
  std::vector<std::int32_t> points(count);
  for (std::size_t index = 0; index < count; ++index) {
    std::int64_t wide = 0;
    std::memcpy(&wide, &stored[index * sizeof wide], sizeof wide);
    require(std::in_range<std::int32_t>(wide), "zero point {} is out of range", wide);
    points[index] = static_cast<std::int32_t>(wide);
  }
  if (count == 1) points.resize(scales, points[0]);
  return points;
}

SharedQuantization read_quantization(const ModelFile& file, const FlatTable& table, DataType dtype,
                                     std::size_t rank) {
  // Converters leave scales on tensors that stayed in floating point.
  if (is_floating(dtype) || dtype == DataType::boolean) return {};
  if (table.code(quantization_field::details_type) != 0) {
    fail(ErrorKind::unsupported, "blockwise and custom quantisation are not supported");
  }
  std::vector<float> scales = table.list<float>(quantization_field::scale);
  const std::size_t count = scales.size();
  // A scale of zero means none. That of a wide bias may have underflowed, and nothing reads it.
  const auto is_zero = [](float scale) { return scale == 0; };
  if (std::ranges::all_of(scales, is_zero) ||
      (size_of(dtype) >= 4 && std::ranges::any_of(scales, is_zero))) {
    return {};
  }
  SharedQuantization quantization{std::move(scales), read_zero_points(file, table, count)};
  // Some converters give a bias the axis of its filter.
  if (count > 1 && rank > 1) {
    const std::int32_t axis = table.integer(quantization_field::quantized_dimension);
    require(axis >= 0, "the quantised dimension is {}", axis);
    quantization.axis = static_cast<std::size_t>(axis);
  }
  return quantization;
}

SharedBytes unpack_int4(const ModelFile& file, std::span<const std::byte> packed,
                        const Shape& shape) {
  const auto count = static_cast<std::size_t>(shape.elements());
  require(packed.size() == divide_up(count, 2), "int4{} needs {} bytes, but its buffer has {}",
          shape, divide_up(count, 2), packed.size());
  return unpack_nibbles(packed.data(), true, file.allocate(count));
}

SharedBytes read_elements(const ModelFile& file, const FlatTable& tensor,
                          std::span<const std::byte> stored, DataType dtype, const Shape& shape) {
  const FlatTable sparsity = tensor.table(tensor_field::sparsity);
  if (tensor.code(tensor_field::type) == int4_code) {
    if (sparsity.present()) fail(ErrorKind::unsupported, "sparse INT4 is not supported");
    return unpack_int4(file, stored, shape);
  }
  if (sparsity.present()) {
    Buffer dense = file.allocate(byte_size(dtype, shape));
    densify(sparsity, shape, size_of(dtype), stored, dense.data());
    return share(std::move(dense));
  }
  require(stored.size() == byte_size(dtype, shape), "{}{} needs {} bytes, but its buffer has {}",
          dtype, shape, byte_size(dtype, shape), stored.size());
  return file.share(stored, size_of(dtype));
}

}  // namespace

Shape stored_shape(const FlatTable& tensor) {
  Shape shape = read_shape(tensor, tensor_field::shape, Shape::dynamic);
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == Shape::dynamic) shape[axis] = 1;
  }
  return shape;
}

FileTensor read_declaration(const FlatTable& tensor, std::size_t number) {
  FileTensor declared{.number = number,
                      .name = tensor.text(tensor_field::name),
                      .type_code = tensor.code(tensor_field::type),
                      .shape = declared_shape(tensor),
                      .default_shape = stored_shape(tensor),
                      .is_variable = tensor.flag(tensor_field::is_variable)};
  if (declared.type_code < std::ssize(element_types)) {
    declared.type = element_types[static_cast<std::size_t>(declared.type_code)].dtype;
  }
  const FlatTable quantization = tensor.table(tensor_field::quantization);
  declared.quantization.scales = quantization.list<float>(quantization_field::scale);
  for (const std::int64_t zero : quantization.list<std::int64_t>(quantization_field::zero_point)) {
    declared.quantization.zero_points.push_back(static_cast<std::int32_t>(zero));
  }
  declared.quantization.axis = static_cast<std::size_t>(
      std::max(quantization.integer(quantization_field::quantized_dimension), 0));
  return declared;
}

Value read_tensor(const ModelFile& file, const FlatTable& tensor) {
  const auto stored = file.buffer(tensor.scalar<std::uint32_t>(tensor_field::buffer));
  const Shape shape = stored_shape(tensor);
  Value value{.name = tensor.text(tensor_field::name)};
  value.is_constant = !stored.empty() || tensor.has(tensor_field::sparsity);
  const DataType dtype = read_dtype(tensor.code(tensor_field::type), value.is_constant);
  value.type = {dtype, read_quantization(file, tensor.table(tensor_field::quantization), dtype,
                                         shape.rank())};
  value.shape = value.is_constant ? shape : declared_shape(tensor);
  if (value.is_constant) value.data = read_elements(file, tensor, stored, dtype, shape);
  return value;
}

}  // namespace ranvier::tflite
