#pragma once

// The primitives of generic/portable.h, in SSE4.1.

#include "backends/cpu/kernels/x86/intrinsics.h"

RANVIER_ENABLE_TARGET("sse4.1")
#define RANVIER_TARGET_IS_OPEN
#define RANVIER_PRIMITIVE RANVIER_INLINE

namespace ranvier::cpu::RANVIER_SET {
inline constexpr Isa set_isa = Isa::sse41;
inline constexpr std::size_t vector_bytes = 16;
inline constexpr std::size_t vector_registers = 16;
inline constexpr std::size_t dot_group = 2;
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/x86/sse_common.h"

namespace ranvier::cpu::RANVIER_SET {

RANVIER_INLINE I16 multiply_q15(I16 a, I16 b) { return as<I16>(_mm_mulhrs_epi16(raw(a), raw(b))); }

RANVIER_INLINE I32 multiply_q31(I32 a, I32 b) {
  const __m128i half = _mm_set1_epi64x(1 << 30);
  const __m128i even = _mm_mul_epi32(raw(a), raw(b)) + half;
  const __m128i odd =
      _mm_mul_epi32(_mm_shuffle_epi32(raw(a), 0xF5), _mm_shuffle_epi32(raw(b), 0xF5)) + half;
  return as<I32>(_mm_blend_epi16(_mm_srli_epi64(even, 31), odd + odd, 0xCC));
}

RANVIER_INLINE I32 load_widened(const std::uint8_t* from) {
  return as<I32>(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(load<std::int32_t>(from))));
}

RANVIER_INLINE I32 load_widened(const std::int8_t* from) {
  return as<I32>(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(load<std::int32_t>(from))));
}

RANVIER_INLINE bool any_lane(I32 vector) { return _mm_testz_si128(raw(vector), raw(vector)) == 0; }

}  // namespace ranvier::cpu::RANVIER_SET
