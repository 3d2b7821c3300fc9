#pragma once

// What the matrix and depthwise kernels share: how weights are packed, and how a sum is finished.
//
// Both work on lanes of four bytes, which hold one float, two int16 or four 8-bit numbers. The
// packed weights of some output channels begin with a header, made of rows with one lane for each
// channel: the bias, and for integers two more, which hold the float32 factor or, in exact mode,
// the mantissa and the exponent. Rows of weights follow.

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/requantize.h"

namespace ranvier::cpu {

inline constexpr std::size_t lane_bytes = 4;

/// The rows of a header, for kernels with `group` operands in a lane.
constexpr std::size_t header_rows(std::size_t group) { return group == 1 ? 1 : 3; }

// Arm cores convert between integers and floats at a quarter of the rate of other arithmetic. Small
// sums need no conversion: added to the bits of `integer_shifter`, a sum is that much above it,
// and a float that is added to it is rounded to an integer in the low bits. Where the weights and
// the bias show that all of a header's channels have such sums, in the default rounding, its biases
// have those bits added, and its third row holds ones.
inline constexpr std::int64_t small_sum_limit = 1 << 22;
inline constexpr double small_result_limit = 32767;  ///< For a sum times its factor.

// Sets with fused multiply-adds spare `plain_bytes` the first conversion. Added to the bits of
// 2^23, a sum from 0 to 2^23 is that much above it, so `float * factor - 2^23 * factor` is the
// product of the sum and the factor. A negative sum gives some negative number, and a larger sum a
// larger one, and both saturate as they should. A header that allows this has those bits added to
// its biases, and the second term in its third row.
inline constexpr float sum_raiser = 0x1p23F;

/// An exact multiplier as the sum of two floats, for sets that can round floats downwards.
///
/// With a right shift of n, the two roundings give floor(sum * factor + 1/2 + e), where e is
/// 2^-(n+1) with the sum's sign. Two multiply-adds get that right, the one with `low` first: `high`
/// has 7 bits, so what the rest must reach for each result is a float, and rounding down never
/// crosses a float. A header whose factors all split holds these in its second and third rows.
struct SplitFactor {
  float high;  ///< Its leading bit is e.
  float low;   ///< -0 for zero, so that its bits are never those of a shift or an exponent.

  static constexpr std::optional<SplitFactor> of(FixedPointMultiplier multiplier) {
    const auto [mantissa, exponent] = multiplier;
    if (mantissa == 0) return SplitFactor{0, -0.0F};
    // With a longer shift, those thresholds and the sums themselves need more than 24 bits.
    if (exponent > -1 || exponent < -14) return std::nullopt;
    const float unit = 0x1p-31F / static_cast<float>(1 << -exponent);
    const std::int32_t rest = mantissa & 0xFFFFFF;
    return SplitFactor{static_cast<float>(mantissa - rest) * unit,
                       rest == 0 ? -0.0F : static_cast<float>(rest) * unit};
  }
};

struct Epilogue {
  enum class Kind : std::uint8_t {
    floats,       ///< Bounded by `min` and `max`.
    plain_bytes,  ///< `bytes` with factors below 1 and nothing but saturation to do, as after ReLU.
    bytes,        ///< Times the factor, rounded, plus `zero_point`, within `low` and `high`.
    exact_bytes,  ///< The same with the exact rounding.
    /// `exact_bytes` with factors below 1/2, which need fewer instructions. The header holds one
    /// less than the right shift, in place of the exponent.
    reduced_exact_bytes,
    plain_exact_bytes,  ///< The same, with nothing but saturation to do.
    sums,               ///< The int32 sums, bias included. Matrix kernels only.
  };

  Kind kind = Kind::floats;
  float min = 0;
  float max = 0;
  std::uint8_t zero_point = 0;
  std::uint8_t low = 0;
  std::uint8_t high = 255;
  std::uint8_t sign_flip = 0;  ///< XORed in last.
  /// Of `bytes`: all factors are below 1, and no bound is narrower than a byte's.
  bool only_offsets = false;

  [[nodiscard]] constexpr bool is_exact() const { return kind > Kind::bytes && kind < Kind::sums; }
};

}  // namespace ranvier::cpu
