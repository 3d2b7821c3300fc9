#pragma once

// Powers of floats.

#include "backends/cpu/kernels/loops/float64_lanes.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {

/// For a positive normal base and a finite exponent. The logarithm's error grows with the exponent,
/// so it works in float64.
RANVIER_INLINE F32 raise_positive(F32 base, F32 exponent) {
  constexpr std::uint32_t root_of_half = 0x3F3504F3;
  const U32 offset = as<U32>(base) - root_of_half;
  F64 fractions[2];
  F64 octaves[2];
  F64 exponents[2];
  F64 powers[2];
  widen_to_float64(as<F32>((offset & 0x7FFFFFU) + root_of_half), fractions);
  widen_to_float64(to_float(as<I32>(offset) >> 23), octaves);
  widen_to_float64(exponent, exponents);
  RANVIER_UNROLL
  for (std::size_t half = 0; half < 2; ++half) {
    // log(f) = 2 atanh((f - 1) / (f + 1)). Both series go by pairs of terms, to wait less.
    const F64 ratio = (fractions[half] - 1) / (fractions[half] + 1);
    const F64 square = ratio * ratio;
    const F64 fourth = square * square;
    const F64 series =
        (1 + square * (1.0 / 3)) +
        fourth * ((1.0 / 5 + square * (1.0 / 7)) + fourth * (1.0 / 9 + square * (1.0 / 11)));
    const F64 twos =
        clamp((ratio * (2 * std::numbers::log2e) * series + octaves[half]) * exponents[half],
              splat<F64>(-200), splat<F64>(200));
    const F64 shifted = twos + 0x1.8p52;
    const F64 rest = (twos - (shifted - 0x1.8p52)) * std::numbers::ln2;
    const F64 rest_squared = rest * rest;
    const F64 early = (1 + rest) + rest_squared * (1.0 / 2 + rest * (1.0 / 6));
    const F64 late =
        (1.0 / 24 + rest * (1.0 / 120)) + rest_squared * (1.0 / 720 + rest * (1.0 / 5040));
    powers[half] =
        as<F64>(as<U64>(early + rest_squared * rest_squared * late) + (as<U64>(shifted) << 52));
  }
  return narrow_from_float64<F32>(powers);
}

/// The lanes that are not wanted hold nothing of use.
[[gnu::noinline]] inline F32 raise_to_any(F32 base, F32 exponent, I32 is_wanted) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const I32 is_zero = as<I32>(base) == 0 && exponent > 0;
  F32 result = is_zero ? F32{} : raise_positive(base, exponent);
  const I32 is_plain = base >= std::numeric_limits<float>::min() && base < infinity &&
                       magnitude(exponent) < infinity;
  const I32 is_special = is_wanted & ~(is_zero | is_plain);
  for (std::size_t lane = 0; any_lane(is_special) && lane < lanes; ++lane) {
    if (is_special[lane] != 0) result[lane] = std::pow(base[lane], exponent[lane]);
  }
  return result;
}

/// Squares and cubes are what most models ask for.
RANVIER_INLINE F32 raise(F32 base, F32 exponent) {
  const F32 product = base * base * (exponent == 3 ? base : selectable(1));
  const I32 is_other = exponent != 2 && exponent != 3;
  return any_lane(is_other) ? (is_other ? raise_to_any(base, exponent, is_other) : product)
                            : product;
}

}  // namespace ranvier::cpu::RANVIER_SET
