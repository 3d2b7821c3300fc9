#pragma once

// The primitives of generic/portable.h, in NEON: what every Arm64 CPU has, or that with the dot
// products of Armv8.2, or those and the 8-bit matrix products of Armv8.6.

#include <arm_neon.h>

#if defined(RANVIER_DOT_BYTES)
#if defined(__clang__) && defined(RANVIER_I8MM)
RANVIER_ENABLE_TARGET("dotprod,i8mm")
#elif defined(__clang__)
RANVIER_ENABLE_TARGET("dotprod")
#elif defined(RANVIER_I8MM)
RANVIER_ENABLE_TARGET("arch=armv8.2-a+dotprod+i8mm")
#else
RANVIER_ENABLE_TARGET("arch=armv8.2-a+dotprod")
#endif
#define RANVIER_TARGET_IS_OPEN
#endif
#define RANVIER_ARM_SET
#define RANVIER_PRIMITIVE RANVIER_INLINE

namespace ranvier::cpu::RANVIER_SET {
inline constexpr Isa set_isa = Isa::RANVIER_SET;
inline constexpr std::size_t vector_bytes = 16;
inline constexpr std::size_t vector_registers = 32;
inline constexpr std::size_t dot_group = set_isa == Isa::neon ? 2 : 4;
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/vector_types.h"

// After the types that it uses.
#include "backends/cpu/kernels/partial_bytes.h"

namespace ranvier::cpu::RANVIER_SET {

RANVIER_INLINE U8 load_bytes(const void* from, std::size_t count) {
  if (count == vector_bytes) [[likely]] {
    return load<U8>(from);
  }
  if (count == 8) return vcombine_u8(load<uint8x8_t>(from), vdup_n_u8(0));
  return load_between(from, 0, count, U8{});
}

RANVIER_INLINE F32 max(F32 a, F32 b) { return vmaxq_f32(a, b); }
RANVIER_INLINE F32 min(F32 a, F32 b) { return vminq_f32(a, b); }

RANVIER_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
RANVIER_INLINE I32 round_to_int(F32 value) { return vcvtnq_s32_f32(value); }
RANVIER_INLINE I16 multiply_q15(I16 a, I16 b) { return vqrdmulhq_s16(a, b); }
RANVIER_INLINE I32 multiply_q31(I32 a, I32 b) { return vqrdmulhq_s32(a, b); }

RANVIER_INLINE U8 zip_low(U8 a, U8 b) { return vzip1q_u8(a, b); }
RANVIER_INLINE U8 zip_high(U8 a, U8 b) { return vzip2q_u8(a, b); }
RANVIER_INLINE U16 zip_low(U16 a, U16 b) { return vzip1q_u16(a, b); }
RANVIER_INLINE U16 zip_high(U16 a, U16 b) { return vzip2q_u16(a, b); }

RANVIER_INLINE I16 pack_to_i16(I32 a, I32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
RANVIER_INLINE U8 pack_to_u8(I16 a, I16 b) { return vqmovun_high_s16(vqmovun_s16(a), b); }
RANVIER_INLINE U8 gather_quarters(U8 packed) { return packed; }

template <std::size_t quarter>
RANVIER_INLINE U8 from_quarter(U8 vector) {
  return vextq_u8(vector, vector, quarter * 4);
}

RANVIER_INLINE I16 add_saturating(I16 a, I16 b) { return vqaddq_s16(a, b); }

RANVIER_INLINE I32 load_widened(const std::uint8_t* from) {
  const uint8x8_t bytes = vcreate_u8(load<std::uint32_t>(from));
  return as<I32>(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
}

RANVIER_INLINE I32 load_widened(const std::int8_t* from) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(load<std::uint32_t>(from)))));
}

// The narrowing is shared by a whole row or column of a tile, which leaves two smlal for each sum.
RANVIER_INLINE I32 dot_halves(I32 sum, I32 a, I32 b) {
  sum = vmlal_s16(sum, vmovn_s32(a), vmovn_s32(b));
  return vmlal_s16(sum, vshrn_n_s32(a, 16), vshrn_n_s32(b, 16));
}

RANVIER_INLINE void add_widening(I32& low, I32& high, I16 a, I16 b) {
  low = vmlal_s16(low, vget_low_s16(a), vget_low_s16(b));
  high = vmlal_high_s16(high, a, b);
}

/// Unsigned bytes as the set's products take them.
RANVIER_INLINE I32 dot_operands(I32 bytes) {
  return set_isa == Isa::dotprod ? as<I32>(as<U8>(bytes) ^ 0x80) : bytes;
}

// In assembly, since older compilers hide these intrinsics unless the whole file may use them.
template <Isa isa = set_isa>
RANVIER_INLINE I32 dot(I32 sum, I32 activations, I32 weights) {
  if constexpr (isa == Isa::i8mm) {
    asm("usdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(activations), "w"(weights));
  } else if constexpr (isa == Isa::dotprod) {
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(dot_operands(activations)), "w"(weights));
  } else {
    sum = dot_halves(sum, activations, weights);
  }
  return sum;
}

RANVIER_INLINE I32 sum_lanes(const I32 (&vectors)[4]) {
  return vpaddq_s32(vpaddq_s32(vectors[0], vectors[1]), vpaddq_s32(vectors[2], vectors[3]));
}

RANVIER_INLINE U32 partial_sums(U8 bytes) { return vpaddlq_u16(vpaddlq_u8(bytes)); }

RANVIER_INLINE bool any_lane(I32 vector) { return vmaxvq_u32(as<U32>(vector)) != 0; }

RANVIER_INLINE F32 load_in_each_segment(const void* from) { return load<F32>(from); }
RANVIER_INLINE F32 add_pairs(F32 a, F32 b) { return vpaddq_f32(a, b); }

RANVIER_INLINE F32 square_root(F32 value) { return vsqrtq_f32(value); }
RANVIER_INLINE F32 load_float16(const Float16* from) {
  return vcvt_f32_f16(load<float16x4_t>(from));
}
RANVIER_INLINE void store_float16(Float16* to, F32 value) { store(to, vcvt_f16_f32(value)); }

class ByteLookup {
 public:
  RANVIER_INLINE explicit ByteLookup(const std::uint8_t* table)
      : quarters_{vld1q_u8_x4(table), vld1q_u8_x4(table + 64), vld1q_u8_x4(table + 128),
                  vld1q_u8_x4(table + 192)} {}

  RANVIER_INLINE U8 operator()(U8 bytes) const {
    U8 entries = vqtbl4q_u8(quarters_[0], bytes);
    entries = vqtbx4q_u8(entries, quarters_[1], bytes ^ 64);
    entries = vqtbx4q_u8(entries, quarters_[2], bytes ^ 128);
    return vqtbx4q_u8(entries, quarters_[3], bytes ^ 192);
  }

 private:
  uint8x16x4_t quarters_[4];
};

}  // namespace ranvier::cpu::RANVIER_SET
