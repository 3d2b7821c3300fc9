#pragma once

// The 32-bit lanes of a vector as float64, in two halves.

namespace ranvier::cpu::RANVIER_SET {

using F64 [[gnu::vector_size(vector_bytes)]] = double;
// Only for conversions: g++ takes arithmetic on it through memory.
using WideF64 [[gnu::vector_size(2 * vector_bytes)]] = double;

template <class Vector>
RANVIER_INLINE void widen_to_float64(Vector x, F64 (&halves)[2]) {
  const WideF64 wide = __builtin_convertvector(x, WideF64);
  std::memcpy(halves, &wide, sizeof wide);
}

template <class Vector>
RANVIER_INLINE Vector narrow_from_float64(const F64 (&halves)[2]) {
  WideF64 wide;
  std::memcpy(&wide, halves, sizeof wide);
  return __builtin_convertvector(wide, Vector);
}

}  // namespace ranvier::cpu::RANVIER_SET
