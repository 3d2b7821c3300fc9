#pragma once

// The primitives for which SSE4.1 has nothing better than SSE2.

#include "backends/cpu/kernels/vector_types.h"

// After the types that they use.
#include "backends/cpu/kernels/generic/lane_by_lane.h"
#include "backends/cpu/kernels/partial_bytes.h"

namespace ranvier::cpu::RANVIER_SET {

template <class Vector>
RANVIER_INLINE __m128i raw(Vector vector) {
  return as<__m128i>(vector);
}

RANVIER_INLINE U8 load_bytes(const void* from, std::size_t count) {
  if (count == vector_bytes) [[likely]] {
    return load<U8>(from);
  }
  if (count == 8) return as<U8>(_mm_loadu_si64(from));
  return load_between(from, 0, count, U8{});
}

RANVIER_INLINE F32 max(F32 a, F32 b) { return _mm_max_ps(a, b); }
RANVIER_INLINE F32 min(F32 a, F32 b) { return _mm_min_ps(a, b); }

RANVIER_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return a * b + c; }
RANVIER_INLINE I32 round_to_int(F32 value) { return as<I32>(_mm_cvtps_epi32(value)); }

RANVIER_INLINE U8 zip_low(U8 a, U8 b) { return as<U8>(_mm_unpacklo_epi8(raw(a), raw(b))); }
RANVIER_INLINE U8 zip_high(U8 a, U8 b) { return as<U8>(_mm_unpackhi_epi8(raw(a), raw(b))); }
RANVIER_INLINE U16 zip_low(U16 a, U16 b) { return as<U16>(_mm_unpacklo_epi16(raw(a), raw(b))); }
RANVIER_INLINE U16 zip_high(U16 a, U16 b) { return as<U16>(_mm_unpackhi_epi16(raw(a), raw(b))); }

RANVIER_INLINE I16 pack_to_i16(I32 a, I32 b) { return as<I16>(_mm_packs_epi32(raw(a), raw(b))); }
RANVIER_INLINE U8 pack_to_u8(I16 a, I16 b) { return as<U8>(_mm_packus_epi16(raw(a), raw(b))); }
RANVIER_INLINE U8 gather_quarters(U8 packed) { return packed; }

template <std::size_t quarter>
RANVIER_INLINE U8 from_quarter(U8 vector) {
  return as<U8>(_mm_srli_si128(raw(vector), quarter * 4));
}

RANVIER_INLINE I16 add_saturating(I16 a, I16 b) { return as<I16>(_mm_adds_epi16(raw(a), raw(b))); }

// In assembly, or g++ does all of a tile's multiplies first, and runs out of registers.
RANVIER_INLINE I32 dot(I32 sum, I32 activations, I32 weights) {
  asm("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum), "+x"(weights) : "x"(activations));
  return sum;
}

RANVIER_INLINE U32 partial_sums(U8 bytes) { return as<U32>(_mm_sad_epu8(raw(bytes), __m128i{})); }

RANVIER_INLINE F32 load_in_each_segment(const void* from) { return load<F32>(from); }

RANVIER_INLINE F32 add_pairs(F32 a, F32 b) {
  return _mm_shuffle_ps(a, b, 0x88) + _mm_shuffle_ps(a, b, 0xDD);
}

RANVIER_INLINE F32 square_root(F32 value) { return _mm_sqrt_ps(value); }

}  // namespace ranvier::cpu::RANVIER_SET
