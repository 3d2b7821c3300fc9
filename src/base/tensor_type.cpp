#include "base/tensor_type.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "base/error.h"

namespace ranvier {

SharedQuantization::SharedQuantization(Quantization plain)
    : SharedQuantization(std::move(plain.scales), std::move(plain.zero_points), plain.axis) {}

SharedQuantization::operator Quantization() const {
  return {scales.to_vector(), zero_points.to_vector(), axis};
}

// A model has tens of thousands.
float SharedQuantization::largest_scale() const {
  using Floats [[gnu::vector_size(16)]] = float;
  constexpr std::size_t lanes = sizeof(Floats) / sizeof(float);
  Floats largest{};
  auto are_positive = largest == 0;
  const auto take = [&](Floats some) {
    are_positive &= some > 0;
    largest = some > largest ? some : largest;
  };
  std::span rest(scales.begin(), scales.size());
  for (Floats some; rest.size() >= lanes; rest = rest.subspan(lanes)) {
    std::memcpy(&some, rest.data(), sizeof some);
    take(some);
  }
  for (const float scale : rest) take(Floats{} + scale);
  if ((are_positive[0] & are_positive[1] & are_positive[2] & are_positive[3]) == 0)
    return std::numeric_limits<float>::quiet_NaN();
  return std::max({largest[0], largest[1], largest[2], largest[3]});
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
  if (!std::isfinite(quantization.largest_scale())) {
    for (const float scale : quantization.scales) {
      require(std::isfinite(scale) && scale > 0, "a scale must be positive and finite, got {}",
              scale);
    }
  }
  const IntegerRange range = range_of(type.dtype);
  const SharedList<std::int32_t>& zeros = quantization.zero_points;
  for (const std::int32_t zero_point :
       std::span(zeros.begin(), zeros.is_uniform() ? 1 : zeros.size())) {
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
