#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "base/shared_list.h"
#include "ranvier/tensor.h"

namespace ranvier {

/// A `Quantization` that is cheap to copy: a graph is copied several times on its way to a plan,
/// and may have a scale for each of its channels.
struct SharedQuantization {
  SharedQuantization() = default;
  SharedQuantization(SharedList<float> its_scales, SharedList<std::int32_t> its_zero_points,
                     std::size_t its_axis = 0)
      : scales(std::move(its_scales)), zero_points(std::move(its_zero_points)), axis(its_axis) {}
  SharedQuantization(Quantization plain);  // NOLINT(google-explicit-constructor): stands in for it
  operator Quantization() const;           // NOLINT(google-explicit-constructor)

  /// NaN if some scale is not positive.
  [[nodiscard]] float largest_scale() const;

  SharedList<float> scales;
  SharedList<std::int32_t> zero_points;
  std::size_t axis = 0;

  friend bool operator==(const SharedQuantization&, const SharedQuantization&) = default;
};

/// What a tensor's elements are, and what they stand for.
struct TensorType {
  DataType dtype = DataType::float32;
  SharedQuantization quantization{};

  static TensorType quantized(DataType dtype, float scale, std::int32_t zero_point);

  [[nodiscard]] bool is_quantized() const { return !quantization.scales.empty(); }
  [[nodiscard]] bool is_per_channel() const { return quantization.scales.size() > 1; }
  /// int8 or uint8, with one scale for the whole tensor: what 8-bit activations are.
  [[nodiscard]] bool is_quantized_8bit() const {
    return size_of(dtype) == 1 && quantization.scales.size() == 1;
  }
  /// `channel` is ignored where one entry serves the whole tensor. An unquantised type has 1 and 0.
  [[nodiscard]] float scale(std::int64_t channel = 0) const {
    if (!is_quantized()) return 1.0F;
    return quantization.scales[is_per_channel() ? static_cast<std::size_t>(channel) : 0];
  }
  [[nodiscard]] std::int32_t zero_point(std::int64_t channel = 0) const {
    if (!is_quantized()) return 0;
    return quantization.zero_points[is_per_channel() ? static_cast<std::size_t>(channel) : 0];
  }

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// Such as "int8(scale 0.5, zero point -3)".
std::string to_string(const TensorType& type);

/// Throws unless the scales are positive and finite and the zero points fit the element type.
void check_quantization(const TensorType& type);
/// Throws unless a per-channel `type` has one scale for each index of its axis in `shape`.
void check_channels(const TensorType& type, const Shape& shape);

constexpr bool is_floating(DataType type) {
  return type == DataType::float32 || type == DataType::float16 || type == DataType::float64;
}

struct IntegerRange {
  std::int64_t min = 0;
  std::int64_t max = 0;
};

/// What an integer type can hold; for uint64, as far as int64 reaches.
IntegerRange range_of(DataType type);

inline std::size_t byte_size(DataType type, const Shape& shape) {
  return static_cast<std::size_t>(shape.elements()) * size_of(type);
}

[[noreturn]] void fail_unhandled_type(DataType type);

/// Calls `visitor(T{})` with the one of `Types` that `type` names, and throws if none does.
template <class... Types, class Visitor>
void dispatch(DataType type, const Visitor& visitor) {
  const bool handled = ((type == data_type_of<Types>() ? (visitor(Types{}), true) : false) || ...);
  if (!handled) fail_unhandled_type(type);
}

}  // namespace ranvier
