#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "ranvier/export.h"
#include "ranvier/shape.h"

namespace ranvier {

enum class DataType : std::uint8_t {
  float32,
  float16,
  float64,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  boolean,  ///< One byte; zero is false.
};

/// The bytes in one element.
RANVIER_API std::size_t size_of(DataType type) noexcept;
/// NumPy's name for the type, such as "float32" or "bool".
RANVIER_API std::string to_string(DataType type);

/// An IEEE binary16 number.
struct RANVIER_API Float16 {
  std::uint16_t bits = 0;

  Float16() = default;
  /// Rounds to the nearest, ties to even.
  explicit Float16(float value) noexcept;
  explicit operator float() const noexcept;
};

/// The `DataType` whose elements are `T`.
template <class T>
consteval DataType data_type_of() {
  if constexpr (std::is_same_v<T, Float16>) {
    return DataType::float16;
  } else if constexpr (std::is_same_v<T, bool>) {
    return DataType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    return sizeof(T) == 4 ? DataType::float32 : DataType::float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DataType::int8 : DataType::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? DataType::int16 : DataType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DataType::int32 : DataType::uint32;
  } else {
    static_assert(std::is_integral_v<T> && sizeof(T) == 8);
    return std::is_signed_v<T> ? DataType::int64 : DataType::uint64;
  }
}

/// real = scale * (stored - zero_point). The lists are empty for a tensor that is not quantised,
/// have one entry for the whole tensor, or have one for each index of `axis`.
struct Quantization {
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;
  std::size_t axis = 0;

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

/// How a model wants pixels of 0 to 255 prepared: real = (pixel - mean) / stddev.
/// Each list has one entry, or one for each channel.
struct Normalization {
  std::vector<float> mean;
  std::vector<float> stddev;
};

/// An input or output of a model, as its file declares it.
struct TensorInfo {
  std::string name;
  DataType type = DataType::float32;
  /// May hold `Shape::dynamic`. Absent if even the rank is unknown.
  std::optional<Shape> shape;
  /// `shape` with the file's own placeholder, or else 1, for each dynamic extent.
  Shape default_shape;
  Quantization quantization;
  /// For a picture input, if the file says.
  std::optional<Normalization> normalization;
  /// For an output of class scores: the bytes of the label file inside the model, if it has one.
  std::string label_text;
};

/// Elements that someone else owns: dense, in row-major order, aligned for their type.
struct RANVIER_API TensorView {
  DataType type = DataType::float32;
  Shape shape;
  const void* data = nullptr;

  /// Views `elements` as a tensor. Throws unless `shape` has exactly that many.
  template <class T>
  static TensorView of(std::span<T> elements, const Shape& shape) {
    const TensorView view{data_type_of<std::remove_const_t<T>>(), shape, elements.data()};
    view.expect_elements(elements.size());
    return view;
  }

  /// Throws unless `T` is the element type.
  template <class T>
  [[nodiscard]] std::span<const T> elements() const {
    expect_type(data_type_of<T>());
    return {static_cast<const T*>(data), static_cast<std::size_t>(shape.elements())};
  }

  [[nodiscard]] std::span<const std::byte> bytes() const;

 private:
  void expect_elements(std::size_t count) const;
  void expect_type(DataType expected) const;
};

}  // namespace ranvier
