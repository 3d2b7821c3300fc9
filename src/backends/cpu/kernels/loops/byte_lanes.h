#pragma once

// A vector of bytes as four vectors of 32-bit lanes, and back. The lanes are in the order that
// `pack_to_i16` and `pack_to_u8` undo, so neither way needs a permutation.

#include "backends/cpu/kernels/loops/requantizer.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {

/// Adds the zero point, bounds and flips.
using ByteWriter = Requantizer<Epilogue::Kind::bytes>;

/// As unsigned bytes, with `fill` beyond the row's end.
RANVIER_INLINE U8 read_bytes(const std::uint8_t* x, std::size_t left, std::uint8_t flip,
                             std::uint8_t fill) {
  if (left >= vector_bytes) return load<U8>(x) ^ flip;
  return load_between(x, 0, left, splat<U8>(fill ^ flip)) ^ flip;
}

/// Each lane gets `upper` as its high 16 bits.
RANVIER_INLINE void widen_halves(U16 low, U16 high, I32 (&wide)[4], U16 upper = U16{}) {
  wide[0] = as<I32>(zip_low(low, upper));
  wide[1] = as<I32>(zip_high(low, upper));
  wide[2] = as<I32>(zip_low(high, upper));
  wide[3] = as<I32>(zip_high(high, upper));
}

RANVIER_INLINE void widen_bytes(U8 bytes, I32 (&wide)[4], U16 upper = U16{}) {
  widen_halves(as<U16>(zip_low(bytes, U8{})), as<U16>(zip_high(bytes, U8{})), wide, upper);
}

}  // namespace ranvier::cpu::RANVIER_SET
