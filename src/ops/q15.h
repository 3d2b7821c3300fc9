#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

// The 16-bit fixed-point functions of quantised LSTMs. Their results are part of the operators'
// definition: they are those of TensorFlow Lite and Android, a few units from the real functions'.
namespace ranvier::ops::q15 {

constexpr std::int16_t saturate(std::int64_t value) {
  return static_cast<std::int16_t>(std::clamp<std::int64_t>(value, -32768, 32767));
}

/// a * b / 2^15, ties rounded upwards.
constexpr std::int32_t multiply(std::int32_t a, std::int32_t b) {
  return (a * b + (1 << 14)) >> 15;
}

// With 15 fraction bits.
inline constexpr std::int16_t one_third = 10923;
inline constexpr std::int16_t exp_of_minus_one_eighth = 28918;
/// exp(-1/4), exp(-1/2), exp(-1) and so on to exp(-8). The next one rounds to 0.
inline constexpr std::array<std::int16_t, 6> exp_of_powers = {25520, 19875, 12055, 4435, 600, 11};
/// The line that Newton's division starts from, 48/17 - 32/17 * d, with 13 fraction bits.
inline constexpr std::int16_t reciprocal_intercept = 23130;
inline constexpr std::int16_t reciprocal_slope = -15420;

/// From 12 fraction bits to 15.
std::int16_t logistic(std::int16_t value);
/// From 9 to 15 `fraction_bits` to 15.
std::int16_t tanh(std::int16_t value, int fraction_bits);

}  // namespace ranvier::ops::q15
