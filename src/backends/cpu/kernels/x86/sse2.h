#pragma once

// The primitives of generic/portable.h for any x86-64, where they are the generic set's. What the
// compiler makes of the portable ones is both longer and slower.

#include "backends/cpu/kernels/x86/intrinsics.h"

#define RANVIER_PRIMITIVE RANVIER_INLINE

namespace ranvier::cpu::RANVIER_SET {
inline constexpr Isa set_isa = Isa::generic;
inline constexpr std::size_t vector_bytes = 16;
inline constexpr std::size_t vector_registers = 16;
inline constexpr std::size_t dot_group = 2;
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/x86/sse_common.h"

namespace ranvier::cpu::RANVIER_SET {

RANVIER_INLINE I16 multiply_q15(I16 a, I16 b) {
  const I16 high = as<I16>(_mm_mulhi_epi16(raw(a), raw(b)));
  const U16 low = as<U16>(a) * as<U16>(b);
  return as<I16>((as<U16>(high) << 1) + (((low >> 14) + 1) >> 1));
}

// SSE2 only multiplies unsigned numbers. A negative one reads 2^32 too large.
RANVIER_INLINE I32 multiply_q31(I32 a, I32 b) {
  const U64 even = as<U64>(_mm_mul_epu32(raw(a), raw(b))) + (1U << 30);
  const U64 odd = as<U64>(_mm_mul_epu32(raw(as<U64>(a) >> 32), raw(as<U64>(b) >> 32))) + (1U << 30);
  const U32 product = as<U32>(even << 1 >> 32 | odd >> 31 << 32);
  return as<I32>(product - (as<U32>(a >> 31 & b) << 1));
}

template <class Byte>
RANVIER_INLINE I32 load_widened(const Byte* from) {
  const U8 bytes = as<U8>(_mm_cvtsi32_si128(load<std::int32_t>(from)));
  const U16 pairs = as<U16>(zip_low(bytes, bytes));
  const U32 fours = as<U32>(zip_low(pairs, pairs));
  return std::is_signed_v<Byte> ? as<I32>(fours) >> 24 : as<I32>(fours >> 24);
}

RANVIER_INLINE bool any_lane(I32 vector) { return _mm_movemask_epi8(raw(vector == 0)) != 0xFFFF; }

}  // namespace ranvier::cpu::RANVIER_SET
