#include "base/tensor_type.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace ranvier {

SharedQuantization::SharedQuantization(Quantization plain)
    : SharedQuantization(std::move(plain.scales), std::move(plain.zero_points), plain.axis) {}

SharedQuantization::operator Quantization() const {
  return {scales.to_vector(), zero_points.to_vector(), axis};
}

TensorType TensorType::quantized(DataType dtype, float scale, std::int32_t zero_point) {
  return {dtype, {{scale}, {zero_point}, 0}};
}

std::string to_string(const TensorType& type) {
  if (!type.is_quantized()) return to_string(type.dtype);
  if (type.is_per_channel()) {
    return format_text("{}({} scales on axis {})", type.dtype, type.quantization.scales.size(),
                       type.quantization.axis);
  }
  return format_text("{}(scale {}, zero point {})", type.dtype, type.scale(), type.zero_point());
}

void check_quantization(const TensorType& type) {
  const SharedQuantization& quantization = type.quantization;
  require(quantization.scales.size() == quantization.zero_points.size(),
          "{} scales need as many zero points, got {}", quantization.scales.size(),
          quantization.zero_points.size());
  if (!type.is_quantized()) return;
  require(!is_floating(type.dtype) && type.dtype != DataType::boolean,
          "only integers can be quantised, not {}", type.dtype);
  for (const float scale : quantization.scales) {
    require(std::isfinite(scale) && scale > 0, "a scale must be positive and finite, got {}",
            scale);
  }
  const IntegerRange range = range_of(type.dtype);
  for (const std::int32_t zero_point : quantization.zero_points) {
    require(zero_point >= range.min && zero_point <= range.max,
            "a zero point of {} must be from {} to {}, got {}", type.dtype, range.min, range.max,
            zero_point);
  }
}

void check_channels(const TensorType& type, const Shape& shape) {
  if (!type.is_per_channel()) return;
  const std::size_t axis = type.quantization.axis;
  require(axis < shape.rank() && shape[axis] == std::ssize(type.quantization.scales),
          "type {} does not fit shape {}", type, shape);
}

IntegerRange range_of(DataType type) {
  if (type == DataType::boolean) return {0, 1};
  if (type == DataType::uint64) return {0, std::numeric_limits<std::int64_t>::max()};
  IntegerRange range;
  dispatch<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
           std::int64_t>(type, [&]<class T>(T) {
    range = {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  });
  return range;
}

void fail_unhandled_type(DataType type) {
  fail(ErrorKind::unsupported, "type {} is not supported here", type);
}

}  // namespace ranvier
