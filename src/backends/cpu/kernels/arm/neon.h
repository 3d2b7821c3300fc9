#pragma once

// The primitives of generic/portable.h, in the NEON that every Arm64 CPU has.

#include <arm_neon.h>

#define RANVIER_PRIMITIVE RANVIER_INLINE

namespace ranvier::cpu::RANVIER_SET {
inline constexpr Isa set_isa = Isa::neon;
inline constexpr std::size_t vector_bytes = 16;
inline constexpr std::size_t vector_registers = 32;
inline constexpr std::size_t dot_group = 2;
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

template <class Vector>
RANVIER_INLINE Vector max(Vector a, Vector b) {
  return a > b ? a : b;
}

template <class Vector>
RANVIER_INLINE Vector min(Vector a, Vector b) {
  return a < b ? a : b;
}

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
RANVIER_INLINE I32 dot(I32 sum, I32 activations, I32 weights) {
  sum = vmlal_s16(sum, vmovn_s32(activations), vmovn_s32(weights));
  return vmlal_s16(sum, vshrn_n_s32(activations, 16), vshrn_n_s32(weights, 16));
}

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
