#include "import/nnapi/description.h"

#include <array>
#include <string_view>

namespace ranvier::nnapi {
namespace {

struct CodeFacts {
  std::string_view name;
  DataType dtype;
  bool is_quantized = false;
};

const CodeFacts& facts_of(OperandCode code) {
  using enum DataType;
  static constexpr auto table = std::to_array<CodeFacts>({
      {"FLOAT32", float32},
      {"INT32", int32},
      {"UINT32", uint32},
      {"TENSOR_FLOAT32", float32},
      {"TENSOR_INT32", int32},
      {"TENSOR_QUANT8_ASYMM", uint8, true},
      {"BOOL", boolean},
      {"TENSOR_QUANT16_SYMM", int16, true},
      {"TENSOR_FLOAT16", float16},
      {"TENSOR_BOOL8", boolean},
      {"FLOAT16", float16},
      {"TENSOR_QUANT8_SYMM_PER_CHANNEL", int8, true},
      {"TENSOR_QUANT16_ASYMM", uint16, true},
      {"TENSOR_QUANT8_SYMM", int8, true},
      {"TENSOR_QUANT8_ASYMM_SIGNED", int8, true},
      {"MODEL", uint8},
      {"OEM_SCALAR", uint8},
      {"TENSOR_OEM_BYTE", uint8},
  });
  if (code == OperandCode::oem_scalar) return table[table.size() - 2];
  if (code == OperandCode::tensor_oem_byte) return table.back();
  return table[static_cast<std::size_t>(code)];
}

}  // namespace

bool is_known(OperandCode code) {
  using enum OperandCode;
  return (code >= float32 && code <= model) || code == oem_scalar || code == tensor_oem_byte;
}

bool is_tensor(OperandCode code) { return facts_of(code).name.starts_with("TENSOR"); }
DataType data_type(OperandCode code) { return facts_of(code).dtype; }
std::string to_string(OperandCode code) { return std::string(facts_of(code).name); }

TensorType Declaration::type() const {
  const DataType dtype = data_type(code);
  if (code == OperandCode::tensor_quant8_symm_per_channel) {
    return {dtype,
            {channel_scales, std::vector<std::int32_t>(channel_scales.size()), channel_axis}};
  }
  return facts_of(code).is_quantized ? TensorType::quantized(dtype, scale, zero_point)
                                     : TensorType{dtype};
}

std::optional<std::optional<Shape>> combine_shapes(const std::optional<Shape>& a,
                                                   const std::optional<Shape>& b) {
  if (!a || !b) return std::make_optional(a ? a : b);
  if (a->rank() != b->rank()) return std::nullopt;
  Shape both = *a;
  for (std::size_t axis = 0; axis < both.rank(); ++axis) {
    if (both[axis] == Shape::dynamic) both[axis] = (*b)[axis];
    if ((*b)[axis] != Shape::dynamic && (*b)[axis] != both[axis]) return std::nullopt;
  }
  return std::make_optional(std::make_optional(both));
}

}  // namespace ranvier::nnapi
