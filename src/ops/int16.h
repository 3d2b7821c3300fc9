#pragma once

// The functions of 16-bit activations that TensorFlow Lite defines by interpolating in a table. The
// results are part of the operators' definition, in both roundings.

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "ops/unary.h"

namespace ranvier::ops {

/// A function over all of int16, as 512 straight pieces.
class Int16Curve {
 public:
  /// The knots are worked out in `Real`, float or double. The output's zero point is 0.
  template <class Real, class Function>
  Int16Curve(Real x_scale, std::int32_t x_zero_point, Real y_scale, const Function& function);

  [[nodiscard]] std::int32_t operator()(std::int32_t stored) const;

 private:
  std::array<std::int16_t, 513> knots_{};
};

/// `Unary` on quantised int16, whose zero points are 0.
class Int16Unary {
 public:
  Int16Unary(const Unary& op, const TensorType& x, const TensorType& y, Rounding rounding);

  [[nodiscard]] std::int16_t operator()(std::int16_t x) const;

 private:
  [[nodiscard]] std::int32_t unbounded(std::int32_t x) const;

  Unary op_;
  float x_scale_;
  float y_scale_;
  Rounding rounding_;
  IntegerRange range_;
  Rescale rescale_;
  Rescale negative_rescale_;
  std::optional<Int16Curve> curve_;
  std::int32_t sigmoid_factor_ = 0;  // 0 unless the function comes from the sigmoid's table.
  std::int32_t sigmoid_shift_ = 0;
};

/// The softmax, in 32768ths, of int16 with `scale`.
class Int16Softmax {
 public:
  /// A power times `factor`, shifted right and rounded, is its result. `shift` is at least 14.
  struct Normaliser {
    std::int32_t factor;
    int shift;
  };

  Int16Softmax(float beta, float scale);

  /// From 0 to 32767, for an element that lies `gap` below the largest of its line.
  [[nodiscard]] std::int16_t power(std::int32_t gap) const;
  static Normaliser normaliser(std::uint64_t sum_of_powers);

  /// For a line of `count` elements that lie `step` apart.
  void apply(const std::int16_t* x, std::int16_t* y, std::int64_t count, std::int64_t step) const;

 private:
  FixedPointMultiplier to_curve_;
  std::int32_t widest_;  // A gap beyond this is far off the curve, and its product might wrap.
};

/// Throws unless `type` has one scale, and a zero point of 0.
void expect_symmetric(std::string_view role, const TensorType& type);

inline bool is_quantized_int16(const TensorType& type) {
  return type.dtype == DataType::int16 && type.is_quantized();
}

}  // namespace ranvier::ops
