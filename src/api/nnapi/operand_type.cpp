#include "api/nnapi/operand_type.h"

#include "base/error.h"

namespace ranvier::nnapi {
namespace {

void check_scale_and_zero_point(const Declaration& operand) {
  switch (operand.code) {
    case OperandCode::tensor_quant8_symm:
    case OperandCode::tensor_quant16_symm:
      require(operand.zero_point == 0, "{} must have zero point 0, got {}", operand.code,
              operand.zero_point);
      [[fallthrough]];
    case OperandCode::tensor_quant8_asymm:
    case OperandCode::tensor_quant8_asymm_signed:
    case OperandCode::tensor_quant16_asymm:
      return check_quantization(operand.type());
    case OperandCode::tensor_int32:  // Checked when the model is finished.
    case OperandCode::oem_scalar:
    case OperandCode::tensor_oem_byte:
      return;
    default:
      require(operand.scale == 0 && operand.zero_point == 0,
              "{} must have scale 0 and zero point 0, got {} and {}", operand.code, operand.scale,
              operand.zero_point);
  }
}

}  // namespace

std::optional<Shape> read_dimensions(std::uint32_t rank, const std::uint32_t* dimensions) {
  if (rank == 0) return std::nullopt;
  require(rank <= Shape::max_rank, "a tensor may have {} axes at most, got {}", Shape::max_rank,
          rank);
  Shape shape;
  for (const std::int64_t extent : std::span(dimensions, rank)) {
    shape.push_back(extent == 0 ? Shape::dynamic : extent);
  }
  return shape;
}

void check_operand_size(OperandCode code, const std::optional<Shape>& shape) {
  if (!shape) return;
  std::size_t bytes = size_of(data_type(code));
  for (const std::int64_t extent : *shape) {
    if (extent != Shape::dynamic) bytes *= static_cast<std::size_t>(extent);
    require(bytes <= max_operand_bytes, "{} of shape {} takes more than {} bytes", code, *shape,
            max_operand_bytes);
  }
}

Declaration read_operand_type(const ANeuralNetworksOperandType& type) {
  Declaration operand{.code = static_cast<OperandCode>(type.type),
                      .scale = type.scale,
                      .zero_point = type.zeroPoint};
  require(is_known(operand.code), "operand type {} is unknown", type.type);
  require((type.dimensionCount == 0) == (type.dimensions == nullptr),
          "`dimensions` must be null exactly if `dimensionCount` is 0; that is {}",
          type.dimensionCount);
  if (is_tensor(operand.code)) {
    operand.shape = read_dimensions(type.dimensionCount, type.dimensions);
  } else {
    require(type.dimensionCount == 0, "{} is a scalar, but has {} dimensions", operand.code,
            type.dimensionCount);
    operand.shape = Shape{};
  }
  check_operand_size(operand.code, operand.shape);
  check_scale_and_zero_point(operand);
  return operand;
}

std::optional<std::size_t> known_bytes(OperandCode code, const std::optional<Shape>& shape) {
  if (!shape || !shape->is_static()) return std::nullopt;
  return byte_size(data_type(code), *shape);
}

}  // namespace ranvier::nnapi
