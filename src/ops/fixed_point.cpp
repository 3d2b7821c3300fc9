#include "ops/fixed_point.h"

#include <array>
#include <bit>

namespace ranvier::ops::fixed_point {
namespace {

// As Q0, the nearest there is to 1.
constexpr std::int32_t almost_one = std::numeric_limits<std::int32_t>::max();

std::int32_t shift_left_saturating(std::int32_t value, int shift) {
  return static_cast<std::int32_t>(
      std::clamp<std::int64_t>(std::int64_t{value} << shift, -almost_one - 1, almost_one));
}

// For x in [-1/4, 0), all as Q0: four terms of the Taylor series around -1/8.
std::int32_t exp_of_small(std::int32_t x) {
  constexpr std::int32_t at_centre = 1895147668;
  constexpr std::int32_t third = 715827883;
  const std::int32_t d = x + (1 << 28);
  const std::int32_t d2 = multiply_q31(d, d);
  const std::int32_t d3_and_d4 =
      shift_right_rounding(multiply_q31(d2, d2), 2) + multiply_q31(d2, d);
  const std::int32_t higher = shift_right_rounding(multiply_q31(d3_and_d4, third) + d2, 1);
  return at_centre + multiply_q31(at_centre, d + higher);
}

}  // namespace

std::int32_t exp_of_negative(std::int32_t x) {
  // e^(-1/4), e^(-1/2), e^-1 and so on to e^-16.
  static constexpr std::array factors{1672461947, 1302514674, 790015084, 290630308,
                                      39332535,   720401,     242};
  constexpr std::int32_t quarter = 1 << 24;
  if (x == 0) return almost_one;
  const std::int32_t small = (x & (quarter - 1)) - quarter;
  std::int32_t result = exp_of_small(small * 32);
  std::int32_t quarters = (small - x) / quarter;
  for (const std::int32_t factor : factors) {
    if (quarters % 2 != 0) result = multiply_q31(result, factor);
    quarters /= 2;
  }
  return result;
}

FixedPointMultiplier reciprocal(std::int64_t x) {
  const int zeros = std::countl_zero(static_cast<std::uint64_t>(x));
  // x over a power of two, in [1/2, 1) as Q0. Newton's method inverts it, as Q2.
  const auto half = static_cast<std::int32_t>((static_cast<std::uint64_t>(x) << zeros) >> 33);
  std::int32_t inverse = 1515870810 + multiply_q31(half, -1010580540);  // 48/17 - 32/17 half
  for (int step = 0; step < 3; ++step) {
    const std::int32_t error = (1 << 29) - multiply_q31(half, inverse);
    inverse += shift_left_saturating(multiply_q31(inverse, error), 2);
  }
  return {shift_left_saturating(inverse, 1), zeros - 63};
}

FixedPointMultiplier inverse_root(std::int32_t x) {
  if (x <= 1) return {almost_one, 0};
  // Powers of four bring x into [2^27, 2^29). Newton's method follows, as Q3.
  std::int32_t exponent = -11;
  for (; x >= 1 << 29; x /= 4) --exponent;
  for (; x < 1 << 27; x *= 4) ++exponent;
  const std::int32_t half = shift_right_rounding(x / 2, 1);
  std::int32_t root = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const std::int32_t cube =
        shift_left_saturating(multiply_q31(multiply_q31(root, root), root), 6);
    root = shift_left_saturating(multiply_q31(3 << 27, root) - multiply_q31(half, cube), 3);
  }
  root = multiply_q31(root, 1518500250);  // sqrt(1/2)
  return {root << std::max(exponent, 0), std::min(exponent, 0)};
}

}  // namespace ranvier::ops::fixed_point
