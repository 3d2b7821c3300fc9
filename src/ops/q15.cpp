#include "ops/q15.h"

#include <cstdlib>

#include "base/requantize.h"

namespace ranvier::ops::q15 {
namespace {

// The last quarter of a negative `value` goes through a series around -1/8, and each higher bit is
// one more factor.
std::int32_t exp_of_negative(std::int32_t value, int fraction_bits) {
  const std::int32_t quarter = 1 << (fraction_bits - 2);
  const std::int32_t rest = (value & (quarter - 1)) - quarter;
  const std::int32_t x = rest * (1 << (15 - fraction_bits)) + (1 << 12);
  const std::int32_t square = multiply(x, x);
  const std::int32_t higher =
      shift_right_rounding(multiply(square, square), 2) + multiply(square, x);
  const std::int32_t series = x + shift_right_rounding(multiply(higher, one_third) + square, 1);
  std::int32_t result =
      saturate(exp_of_minus_one_eighth + multiply(exp_of_minus_one_eighth, series));
  std::int32_t quarters = (rest - value) / quarter;
  for (const std::int16_t factor : exp_of_powers) {
    if (quarters % 2 == 1) result = multiply(result, factor);
    quarters /= 2;
  }
  return quarters == 0 ? result : 0;
}

// 2 / (1 + value), with 13 fraction bits.
std::int32_t two_over_one_plus(std::int32_t value) {
  const std::int32_t half = (value + (1 << 15)) >> 1;
  std::int32_t x = reciprocal_intercept + multiply(half, reciprocal_slope);
  for (int round = 0; round < 3; ++round) x += 4 * multiply(x, (1 << 13) - multiply(half, x));
  return x;
}

}  // namespace

std::int16_t logistic(std::int16_t value) {
  if (value == 0) return 1 << 14;
  const std::int16_t upper =
      saturate(std::int64_t{2} * two_over_one_plus(exp_of_negative(-std::abs(value), 12)));
  return value > 0 ? upper : static_cast<std::int16_t>(32767 - upper);
}

std::int16_t tanh(std::int16_t value, int fraction_bits) {
  if (value == 0) return 0;
  // Reading one fraction bit fewer doubles the argument.
  const std::int32_t quotient =
      two_over_one_plus(exp_of_negative(-std::abs(value), fraction_bits - 1));
  const std::int16_t magnitude = saturate(std::int64_t{4} * (quotient - (1 << 13)));
  return value > 0 ? magnitude : static_cast<std::int16_t>(-magnitude);
}

}  // namespace ranvier::ops::q15
