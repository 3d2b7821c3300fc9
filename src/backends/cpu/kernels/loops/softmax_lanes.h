#pragma once

// The steps of `ops::QuantizedSoftmax`, in vectors.

#include "backends/cpu/kernels/loops/byte_lanes.h"

namespace ranvier::cpu::RANVIER_SET {

/// Whether looking up each byte of a vector of words is quicker than looking the words up singly.
inline constexpr bool looks_up_quickly = vector_bytes == 64;

/// The low `places` bytes of 256 words, each in a table of its own.
template <std::size_t places>
struct BytePlanes {
  RANVIER_INLINE void fill(const std::int32_t* words) {
    for (std::size_t gap = 0; gap < 256; gap += vector_bytes) {
      for (std::size_t place = 0; place < places; ++place) {
        I32 parts[4];
        RANVIER_UNROLL
        for (std::size_t part = 0; part < 4; ++part)
          parts[part] = load<I32>(words + gap + part * lanes) >> (8 * place) & 0xFF;
        store(bytes[place] + gap, narrow_to_bytes(parts[0], parts[1], parts[2], parts[3]));
      }
    }
  }

  std::uint8_t bytes[places][256];
};

/// Words from their bytes, the lowest first, in the order of `widen_bytes`.
RANVIER_INLINE void join_planes(const U8 (&bytes)[4], I32 (&words)[4]) {
  const U16 low[]{as<U16>(zip_low(bytes[0], bytes[1])), as<U16>(zip_low(bytes[2], bytes[3]))};
  const U16 high[]{as<U16>(zip_high(bytes[0], bytes[1])), as<U16>(zip_high(bytes[2], bytes[3]))};
  words[0] = as<I32>(zip_low(low[0], low[1]));
  words[1] = as<I32>(zip_high(low[0], low[1]));
  words[2] = as<I32>(zip_low(high[0], high[1]));
  words[3] = as<I32>(zip_high(high[0], high[1]));
}

/// The steps of `fixed_point::reciprocal`, for sums that were shifted until bit 30 leads.
RANVIER_INLINE I32 reciprocal_mantissas(I32 half) {
  I32 inverse = 1515870810 + multiply_q31(splat<I32>(-1010580540), half);
  for (int step = 0; step < 3; ++step)
    inverse += 4 * multiply_q31((1 << 29) - multiply_q31(half, inverse), inverse);
  return as<I32>(min(as<U32>(inverse) * 2, splat<U32>(0x7FFFFFFF)));
}

/// Turns powers into outputs. It has one `Number` for all lanes, or a vector of them.
template <class Number>
struct Normaliser {
  Number mantissa;
  Number shift;  ///< All of it but the last bit, which rounds, since nothing is negative.

  RANVIER_INLINE I32 operator()(I32 power) const {
    const I32 halves = multiply_q31(power, mantissa + I32{}) >> shift;
    return halves - (halves >> 1);
  }
};

}  // namespace ranvier::cpu::RANVIER_SET
