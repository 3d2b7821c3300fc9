#pragma once

// The primitives of generic/portable.h, in AVX-512, with or without VNNI.

#include "backends/cpu/kernels/x86/intrinsics.h"

#if defined(RANVIER_DOT_BYTES)
RANVIER_ENABLE_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#else
RANVIER_ENABLE_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
#endif
#define RANVIER_TARGET_IS_OPEN
#define RANVIER_PAIRS
#define RANVIER_VNNI(instruction) instruction

namespace ranvier::cpu::RANVIER_SET {
inline constexpr Isa set_isa = Isa::RANVIER_SET;
inline constexpr std::size_t vector_bytes = 64;
inline constexpr std::size_t vector_registers = 32;
inline constexpr std::size_t dot_group = set_isa == Isa::avx512vnni ? 4 : 2;
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/vector_types.h"

namespace ranvier::cpu::RANVIER_SET {

template <class Vector>
RANVIER_INLINE __m512i raw(Vector vector) {
  return as<__m512i>(vector);
}

RANVIER_INLINE __mmask64 first_bytes(std::size_t count) {
  return (std::uint64_t{count < 64} << (count % 64)) - 1;
}

RANVIER_INLINE U8 load_bytes(const void* from, std::size_t count) {
  return as<U8>(_mm512_maskz_loadu_epi8(first_bytes(count), from));
}

RANVIER_INLINE U8 load_between(const void* from, std::size_t begin, std::size_t end, U8 fill) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie before the tensor, and is masked off
  const auto* start = reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(from) - begin);
  return as<U8>(_mm512_mask_loadu_epi8(raw(fill), first_bytes(end) ^ first_bytes(begin), start));
}

template <std::size_t most = vector_bytes>
RANVIER_INLINE void store_bytes(void* to, U8 vector, std::size_t count) {
  const __mmask64 mask = first_bytes(count);
  if constexpr (most <= 16) {
    _mm_mask_storeu_epi8(to, static_cast<__mmask16>(mask), _mm512_castsi512_si128(raw(vector)));
  } else if constexpr (most <= 32) {
    _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(mask), _mm512_castsi512_si256(raw(vector)));
  } else {
    _mm512_mask_storeu_epi8(to, mask, raw(vector));
  }
}

RANVIER_INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
RANVIER_INLINE F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }

RANVIER_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
RANVIER_INLINE I32 round_to_int(F32 value) { return as<I32>(_mm512_cvtps_epi32(value)); }

#define RANVIER_ROUNDS_DOWN
RANVIER_INLINE F32 multiply_add_fused(F32 a, F32 b, F32 c) { return multiply_add(a, b, c); }

RANVIER_INLINE F32 multiply_add_down(F32 a, F32 b, F32 c) {
  asm("vfmadd231ps %{rd-sae%}, %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;
}

RANVIER_INLINE I32 floor_to_int(F32 value) {
  I32 whole;
  asm("vcvtps2dq %{rd-sae%}, %1, %0" : "=v"(whole) : "v"(value));
  return whole;
}

RANVIER_INLINE I16 multiply_q15(I16 a, I16 b) {
  return as<I16>(_mm512_mulhrs_epi16(raw(a), raw(b)));
}

RANVIER_INLINE I32 multiply_q31(I32 a, I32 b) {
  const __m512i half = _mm512_set1_epi64(1 << 30);
  const __m512i even = _mm512_mul_epi32(raw(a), raw(b)) + half;
  const __m512i odd = _mm512_mul_epi32(_mm512_shuffle_epi32(raw(a), _MM_PERM_DDBB),
                                       raw(_mm512_movehdup_ps(as<F32>(b)))) +
                      half;
  return as<I32>(_mm512_mask_blend_epi32(0xAAAA, _mm512_srli_epi64(even, 31), odd + odd));
}

RANVIER_INLINE U8 zip_low(U8 a, U8 b) { return as<U8>(_mm512_unpacklo_epi8(raw(a), raw(b))); }
RANVIER_INLINE U8 zip_high(U8 a, U8 b) { return as<U8>(_mm512_unpackhi_epi8(raw(a), raw(b))); }
RANVIER_INLINE U16 zip_low(U16 a, U16 b) { return as<U16>(_mm512_unpacklo_epi16(raw(a), raw(b))); }
RANVIER_INLINE U16 zip_high(U16 a, U16 b) { return as<U16>(_mm512_unpackhi_epi16(raw(a), raw(b))); }

RANVIER_INLINE I16 pack_to_i16(I32 a, I32 b) { return as<I16>(_mm512_packs_epi32(raw(a), raw(b))); }
RANVIER_INLINE U8 pack_to_u8(I16 a, I16 b) { return as<U8>(_mm512_packus_epi16(raw(a), raw(b))); }

RANVIER_INLINE U8 gather_quarters(U8 packed) {
  constexpr I32 order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return as<U8>(_mm512_permutexvar_epi32(raw(order), raw(packed)));
}

template <std::size_t quarter>
RANVIER_INLINE U8 from_quarter(U8 vector) {
  if constexpr (quarter == 0) {
    return vector;
  } else {
    return as<U8>(_mm512_alignr_epi32(raw(vector), raw(vector), quarter * 4));
  }
}

RANVIER_INLINE I16 add_saturating(I16 a, I16 b) {
  return as<I16>(_mm512_adds_epi16(raw(a), raw(b)));
}

RANVIER_INLINE I32 load_widened(const std::uint8_t* from) {
  return as<I32>(_mm512_cvtepu8_epi32(load<__m128i>(from)));
}

RANVIER_INLINE I32 load_widened(const std::int8_t* from) {
  return as<I32>(_mm512_cvtepi8_epi32(load<__m128i>(from)));
}

// In assembly, since with the intrinsics g++ copies and spills the sums of a full tile.
RANVIER_INLINE I32 dot(I32 sum, I32 activations, I32 weights) {
  if constexpr (dot_group == 4) {
    asm("vpdpbusd %2, %1, %0"
        : "+v"(sum)
        : "v"(activations), RANVIER_REGISTER_OR_MEMORY("v")(weights));
  } else {
    I32 products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum), "=&v"(products)
        : "v"(activations), RANVIER_REGISTER_OR_MEMORY("v")(weights));
  }
  return sum;
}

RANVIER_INLINE I32 sum_lanes(const I32 (&vectors)[4]) {
  const auto fold_pair = [](I32 a, I32 b) {
    return raw(as<I32>(_mm512_unpacklo_epi32(raw(a), raw(b))) +
               as<I32>(_mm512_unpackhi_epi32(raw(a), raw(b))));
  };
  const __m512i first = fold_pair(vectors[0], vectors[1]);
  const __m512i second = fold_pair(vectors[2], vectors[3]);
  I32 sums =
      as<I32>(_mm512_unpacklo_epi64(first, second)) + as<I32>(_mm512_unpackhi_epi64(first, second));
  sums += as<I32>(from_quarter<2>(as<U8>(sums)));
  return sums + as<I32>(from_quarter<1>(as<U8>(sums)));
}

RANVIER_INLINE U32 partial_sums(U8 bytes) {
  return as<U32>(_mm512_sad_epu8(raw(bytes), __m512i{}));
}

RANVIER_INLINE bool any_lane(I32 vector) {
  return _mm512_test_epi32_mask(raw(vector), raw(vector)) != 0;
}

RANVIER_INLINE F32 load_in_each_segment(const void* from) {
  return _mm512_broadcast_f32x4(load<__m128>(from));
}

RANVIER_INLINE F32 add_pairs(F32 a, F32 b) {
  constexpr I32 even{0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  return _mm512_permutex2var_ps(a, raw(even), b) + _mm512_permutex2var_ps(a, raw(even + 1), b);
}

#define RANVIER_PICKS_FLOATS
/// Looks up each lane in a table of one vector. Only the low four bits of an index count.
RANVIER_INLINE F32 pick_floats(const float* table, I32 indices) {
  return _mm512_permutexvar_ps(raw(indices), load<F32>(table));
}

RANVIER_INLINE F32 square_root(F32 value) { return _mm512_sqrt_ps(value); }
RANVIER_INLINE F32 load_float16(const Float16* from) {
  return _mm512_cvtph_ps(load<__m256i>(from));
}

RANVIER_INLINE void store_float16(Float16* to, F32 value) {
  store(to, _mm512_maskz_cvtps_ph(0xFFFF, value, _MM_FROUND_TO_NEAREST_INT));
}

// Byte permutations need VBMI. Without that it looks up pairs of entries, and picks one of each.
class ByteLookup {
 public:
  RANVIER_INLINE explicit ByteLookup(const std::uint8_t* table)
      : quarters_{load<U8>(table), load<U8>(table + 64), load<U8>(table + 128),
                  load<U8>(table + 192)} {}

  RANVIER_INLINE U8 operator()(U8 bytes) const {
    if (has_vbmi_) {
      return as<U8>(_mm512_mask_blend_epi8(_mm512_movepi8_mask(raw(bytes)),
                                           raw(from_half(0, bytes)), raw(from_half(1, bytes))));
    }
    constexpr __mmask64 odd_bytes = 0xAAAAAAAAAAAAAAAA;
    const U16 even = pairs(as<U16>(bytes) >> 1);
    const U16 odd = pairs(as<U16>(bytes) >> 9);
    const __m512i firsts = _mm512_mask_blend_epi8(odd_bytes, raw(even), raw(odd << 8));
    const __m512i seconds = _mm512_mask_blend_epi8(odd_bytes, raw(even >> 8), raw(odd));
    return as<U8>(_mm512_mask_blend_epi8(_mm512_test_epi8_mask(raw(bytes), _mm512_set1_epi8(1)),
                                         firsts, seconds));
  }

 private:
  // In these two, only the low seven bits of an index count.
  [[nodiscard]] RANVIER_INLINE U8 from_half(std::size_t half, U8 index) const {
    const U8 first = quarters_[2 * half];
    const U8 second = quarters_[2 * half + 1];
    // Volatile, or it might be moved ahead of the test for it.
    asm volatile("vpermi2b %2, %1, %0" : "+v"(index) : "v"(first), "v"(second));
    return index;
  }

  [[nodiscard]] RANVIER_INLINE U16 pairs(U16 index) const {
    return as<U16>(_mm512_mask_blend_epi16(
        _mm512_test_epi16_mask(raw(index), _mm512_set1_epi16(64)),
        _mm512_permutex2var_epi16(raw(quarters_[0]), raw(index), raw(quarters_[1])),
        _mm512_permutex2var_epi16(raw(quarters_[2]), raw(index), raw(quarters_[3]))));
  }

  U8 quarters_[4];
  bool has_vbmi_ = set_isa == Isa::avx512vnni && __builtin_cpu_supports("avx512vbmi");
};

}  // namespace ranvier::cpu::RANVIER_SET
