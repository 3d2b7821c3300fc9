#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "base/buffer.h"
#include "base/tensor_type.h"

namespace ranvier::test {

/// A tensor that owns its elements.
struct Tensor {
  TensorType type;
  Shape shape;
  std::vector<std::byte> bytes;

  template <class T>
  static Tensor of(const Shape& shape, const std::vector<T>& elements,
                   Quantization quantization = {}) {
    return copy_of({data_type_of<T>(), std::move(quantization)},
                   TensorView::of(std::span(elements), shape));
  }
  static Tensor copy_of(const TensorType& type, const TensorView& view);

  [[nodiscard]] TensorView view() const { return {type.dtype, shape, bytes.data()}; }
  template <class T>
  [[nodiscard]] std::vector<T> values() const {
    const auto elements = view().elements<T>();
    return {elements.begin(), elements.end()};
  }
  /// The stored values, whatever their type.
  [[nodiscard]] std::vector<double> as_doubles() const;
};

inline Quantization per_tensor(float scale, std::int32_t zero_point = 0) {
  return {{scale}, {zero_point}, 0};
}

/// Seeded choices for property tests.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  std::int64_t between(std::int64_t min, std::int64_t max);
  float real(float min, float max);
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return *(choices.begin() + between(0, std::ssize(choices) - 1));
  }

  /// Floats in [-1, 1]; 8-bit and 16-bit integers over their whole range; wider ones in +-10,000.
  Tensor tensor(const TensorType& type, const Shape& shape);
  /// A per-tensor type with any zero point, often an extreme one.
  TensorType quantized_type(DataType dtype, float scale);

 private:
  std::mt19937_64 engine_;
};

}  // namespace ranvier::test
