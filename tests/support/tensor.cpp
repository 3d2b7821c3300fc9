#include "support/tensor.h"

#include <algorithm>

namespace ranvier::test {
namespace {

template <class Visitor>
void for_any_type(DataType type, const Visitor& visitor) {
  dispatch<float, Float16, double, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
           std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>(
      type == DataType::boolean ? DataType::uint8 : type, visitor);
}

}  // namespace

Tensor Tensor::copy_of(const TensorType& type, const TensorView& view) {
  return {type, view.shape, {view.bytes().begin(), view.bytes().end()}};
}

std::vector<double> Tensor::as_doubles() const {
  std::vector<double> doubles;
  for_any_type(type.dtype, [&]<class T>(T) {
    using Wide = std::conditional_t<std::is_same_v<T, Float16>, float, double>;
    for (const T element : std::span(reinterpret_cast<const T*>(bytes.data()),
                                     static_cast<std::size_t>(shape.elements()))) {
      doubles.push_back(static_cast<Wide>(element));
    }
  });
  return doubles;
}

// The standard's distributions differ between libraries; a seed must mean one case everywhere.
std::int64_t Random::between(std::int64_t min, std::int64_t max) {
  return min + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(max - min + 1));
}

float Random::real(float min, float max) {
  return min + (max - min) * static_cast<float>(engine_() >> 40) * 0x1p-24F;
}

Tensor Random::tensor(const TensorType& type, const Shape& shape) {
  Tensor result{type, shape, std::vector<std::byte>(byte_size(type.dtype, shape))};
  for_any_type(type.dtype, [&]<class T>(T) {
    const std::span elements(reinterpret_cast<T*>(result.bytes.data()),
                             static_cast<std::size_t>(shape.elements()));
    if constexpr (std::is_integral_v<T>) {
      IntegerRange range = range_of(type.dtype);
      if (sizeof(T) > 2) range = {std::max<std::int64_t>(range.min, -10000), 10000};
      for (T& element : elements) element = static_cast<T>(between(range.min, range.max));
    } else {
      for (T& element : elements) element = static_cast<T>(real(-1, 1));
    }
  });
  return result;
}

TensorType Random::quantized_type(DataType dtype, float scale) {
  const IntegerRange range = range_of(dtype);
  const std::int64_t zero_point =
      one_in(2) ? between(range.min, range.max)
                : pick({range.min, range.min, (range.min + range.max + 1) / 2, range.max});
  return TensorType::quantized(dtype, scale, static_cast<std::int32_t>(zero_point));
}

}  // namespace ranvier::test
