#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace ranvier {

/// How integer operators bring a wide sum back to their output's scale.
enum class Rounding : std::uint8_t {
  nearest_even,  ///< One float32 multiply, rounded to the nearest, ties to even. The default.
  exact,         ///< The two fixed-point roundings of TensorFlow Lite 2.19's reference kernels.
};

/// A positive real number, as mantissa * 2^(exponent - 31), with the mantissa in [2^30, 2^31).
/// One too small to move any int32 is zero.
struct FixedPointMultiplier {
  std::int32_t mantissa = 0;
  std::int32_t exponent = 0;

  static FixedPointMultiplier of(double real);
};

/// a * b / 2^31, ties rounded upwards. Only INT32_MIN squared saturates.
constexpr std::int32_t multiply_q31(std::int32_t a, std::int32_t b) {
  const std::int64_t product = (std::int64_t{a} * b + (std::int64_t{1} << 30)) >> 31;
  return static_cast<std::int32_t>(
      std::min<std::int64_t>(product, std::numeric_limits<std::int32_t>::max()));
}

/// value / 2^shift for a shift of 0 to 62, ties rounded away from zero.
constexpr std::int32_t shift_right_rounding(std::int32_t value, std::int32_t shift) {
  const std::int64_t half = (std::int64_t{1} << shift) >> 1;
  const std::int64_t magnitude = ((value < 0 ? -std::int64_t{value} : value) + half) >> shift;
  return static_cast<std::int32_t>(value < 0 ? -magnitude : magnitude);
}

/// value * multiplier, rounded twice. As in TensorFlow Lite, a product beyond int32 wraps.
constexpr std::int32_t multiply_exact(std::int32_t value, FixedPointMultiplier multiplier) {
  const auto shifted = static_cast<std::int32_t>(static_cast<std::uint32_t>(value)
                                                 << std::max(multiplier.exponent, 0));
  return shift_right_rounding(multiply_q31(shifted, multiplier.mantissa),
                              std::max(-multiplier.exponent, 0));
}

/// Adding it to a float within +-2^22 leaves no bits for a fraction.
inline constexpr float integer_shifter = 0x1.8p23F;

/// To the nearest integer, ties to even. It saturates at +-2^22, far outside any 8-bit or 16-bit
/// range, and NaN gives the lower end.
constexpr std::int32_t round_to_even(float value) {
  constexpr float bound = 0x1p22F;
  const float bounded = value > -bound ? std::min(value, bound) : -bound;
  return static_cast<std::int32_t>((bounded + integer_shifter) - integer_shifter);
}

/// A real factor from a sum's scale to an output's, in the forms that both roundings need.
struct Rescale {
  float factor = 1.0F;
  FixedPointMultiplier multiplier;

  static Rescale of(double real);
  /// The bounds change no result. They keep infinities and denormals out of the kernels.
  static constexpr float factor_of(double real) {
    return static_cast<float>(std::clamp(real, 0x1p-64, 0x1p64));
  }

  [[nodiscard]] constexpr std::int32_t apply(std::int32_t sum, Rounding rounding) const {
    return rounding == Rounding::exact ? multiply_exact(sum, multiplier)
                                       : round_to_even(static_cast<float>(sum) * factor);
  }
};

}  // namespace ranvier
