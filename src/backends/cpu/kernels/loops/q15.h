#pragma once

// The functions of ops/q15.h, bit for bit, on vectors of int16.

namespace ranvier::cpu::RANVIER_SET::q15 {

RANVIER_INLINE I16 constant(int value) { return splat<I16>(static_cast<std::int16_t>(value)); }

/// value * 2^shift for a value that is not far below 0.
template <int shift>
RANVIER_INLINE I16 shift_left_saturating(I16 value) {
  return value > constant(32767 >> shift) ? constant(32767) : as<I16>(as<U16>(value) << shift);
}

/// 2 / (1 + exp(-|value|)) with 13 fraction bits, for a value other than 0.
RANVIER_INLINE I16 twice_logistic(I16 value, int fraction_bits) {
  const int quarter = 1 << (fraction_bits - 2);
  const I16 negative = min(value, as<I16>(-as<U16>(value)));
  const I16 rest = (negative & constant(quarter - 1)) - constant(quarter);
  const I16 x = as<I16>(as<U16>(rest) << (15 - fraction_bits)) + (1 << 12);
  const I16 square = multiply_q15(x, x);
  // Neither of the two shifts meets a negative number, so rounding halves upwards is right.
  const I16 higher = ((multiply_q15(square, square) + 2) >> 2) + multiply_q15(square, x);
  const I16 series = x + ((multiply_q15(higher, constant(ops::q15::one_third)) + square + 1) >> 1);
  const I16 centre = constant(ops::q15::exp_of_minus_one_eighth);
  I16 power = add_saturating(multiply_q15(series, centre), centre);
  const I16 whole = rest - negative;
  int bit = quarter;
  RANVIER_UNROLL
  for (const std::int16_t factor : ops::q15::exp_of_powers) {
    power = (whole & constant(bit)) != 0 ? multiply_q15(power, constant(factor)) : power;
    bit *= 2;
  }
  power = whole > constant(std::min(bit - 1, 32767)) ? I16{} : power;

  const I16 half = (power >> 1) + (1 << 14);
  I16 quotient = constant(ops::q15::reciprocal_intercept) +
                 multiply_q15(half, constant(ops::q15::reciprocal_slope));
  RANVIER_UNROLL
  for (int round = 0; round < 3; ++round) {
    quotient += multiply_q15(quotient, (1 << 13) - multiply_q15(half, quotient)) * 4;
  }
  return quotient;
}

RANVIER_INLINE I16 logistic(I16 value) {
  const I16 upper = shift_left_saturating<1>(twice_logistic(value, 12));
  return value == 0 ? constant(1 << 14) : value > 0 ? upper : 32767 - upper;
}

RANVIER_INLINE I16 tanh(I16 value, int fraction_bits) {
  const I16 magnitude =
      shift_left_saturating<2>(twice_logistic(value, fraction_bits - 1) - (1 << 13));
  return value == 0 ? I16{} : value > 0 ? magnitude : -magnitude;
}

}  // namespace ranvier::cpu::RANVIER_SET::q15
