#pragma once

// What is made of a quotient: its whole part, its remainder, its angle. They are out of line, or
// each would be in its loop twice.

#include "backends/cpu/kernels/loops/float64_lanes.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {

/// Towards zero, if it fits. No rounding in float64 carries it across a whole number: of int32
/// never, and of floats not below 2^29.
template <class Vector>
RANVIER_INLINE I32 whole_quotient(Vector a, Vector b) {
  F64 wide_a[2];
  F64 wide_b[2];
  widen_to_float64(a, wide_a);
  widen_to_float64(b, wide_b);
  return narrow_from_float64<I32>({wide_a[0] / wide_b[0], wide_a[1] / wide_b[1]});
}

/// `std::fmod`, to the bit.
[[gnu::noinline]] inline F32 remainder_of(F32 a, F32 b) {
  const I32 is_plain = magnitude(a) * 0x1p-23F < magnitude(b) && magnitude(b) < 0x1p127F;
  const F32 divisor = is_plain ? b : selectable(1);
  F64 wide_a[2];
  F64 wide_b[2];
  F64 times[2];
  widen_to_float64(a, wide_a);
  widen_to_float64(divisor, wide_b);
  widen_to_float64(whole_quotient(is_plain ? a : F32{}, divisor), times);
  const F32 rest = narrow_from_float64<F32>(
      {wide_a[0] - times[0] * wide_b[0], wide_a[1] - times[1] * wide_b[1]});
  F32 result = with_sign_of(magnitude(rest), a);
  for (std::size_t lane = 0; any_lane(~is_plain) && lane < lanes; ++lane) {
    if (is_plain[lane] == 0) result[lane] = std::fmod(a[lane], b[lane]);
  }
  return result;
}

/// With the sign of `b`.
RANVIER_INLINE F32 floored_remainder_of(F32 a, F32 b) {
  const F32 rest = remainder_of(a, b);
  const F32 if_not_zero = (as<I32>(rest) ^ as<I32>(b)) < 0 ? rest + b : rest;
  return rest == 0 ? rest : if_not_zero;
}

/// `std::atan2`.
[[gnu::noinline]] inline F32 angle_of(F32 y, F32 x) {
  const F32 rise = magnitude(y);
  const F32 run = magnitude(x);
  // Two zeros, or two infinities, have no quotient.
  const F32 slope = rise == run ? (rise == 0 ? F32{} : selectable(1)) : rise / run;
  const F32 angle = atan(slope);
  return with_sign_of(as<I32>(x) < 0 ? 2 * quarter_turn - angle : angle, y);
}

}  // namespace ranvier::cpu::RANVIER_SET
