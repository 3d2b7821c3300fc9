#pragma once

// The primitives of generic/portable.h, in AVX2, with or without AVX-VNNI.

#include "backends/cpu/kernels/x86/intrinsics.h"

RANVIER_ENABLE_TARGET("avx2,fma,f16c")
#if defined(RANVIER_EVEX_VNNI)
#define RANVIER_VNNI(instruction) "%{evex%} " instruction
#else
#define RANVIER_VNNI(instruction) "%{vex%} " instruction
#endif
#define RANVIER_TARGET_IS_OPEN
#define RANVIER_PRIMITIVE RANVIER_INLINE

namespace ranvier::cpu::RANVIER_SET {
#if !defined(RANVIER_DOT_BYTES)
#define RANVIER_AVX2_SET
#define RANVIER_PAIRS
inline constexpr Isa set_isa = Isa::avx2;
#elif defined(RANVIER_EVEX_VNNI)
// The same instructions in AVX-512's encoding, with which tests run this set on more CPUs.
inline constexpr Isa set_isa = Isa::avx512vnni;
#else
inline constexpr Isa set_isa = Isa::avxvnni;
#endif
inline constexpr std::size_t vector_bytes = 32;
inline constexpr std::size_t vector_registers = 16;
// vpmaddubsw would take four bytes, but it saturates, and gives wrong sums.
inline constexpr std::size_t dot_group = set_isa == Isa::avx2 ? 2 : 4;
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/vector_types.h"

// After the types that it uses.
#include "backends/cpu/kernels/partial_bytes.h"

namespace ranvier::cpu::RANVIER_SET {

template <class Vector>
RANVIER_INLINE __m256i raw(Vector vector) {
  return as<__m256i>(vector);
}

RANVIER_INLINE U8 load_bytes(const void* from, std::size_t count) {
  if (count == vector_bytes) [[likely]] {
    return load<U8>(from);
  }
  // Thin layers have these counts.
  if (count == 16) return as<U8>(_mm256_zextsi128_si256(load<__m128i>(from)));
  if (count == 8) return as<U8>(_mm256_zextsi128_si256(_mm_loadu_si64(from)));
  return load_between(from, 0, count, U8{});
}

#if defined(RANVIER_AVX2_SET)
RANVIER_INLINE U8 load_halves(const void* low, const void* high) {
  return as<U8>(_mm256_set_m128i(load<__m128i>(high), load<__m128i>(low)));
}
#endif

RANVIER_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
RANVIER_INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }

RANVIER_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
RANVIER_INLINE I32 round_to_int(F32 value) { return as<I32>(_mm256_cvtps_epi32(value)); }

RANVIER_INLINE I16 multiply_q15(I16 a, I16 b) {
  return as<I16>(_mm256_mulhrs_epi16(raw(a), raw(b)));
}

RANVIER_INLINE I32 multiply_q31(I32 a, I32 b) {
  const __m256i half = _mm256_set1_epi64x(1 << 30);
  const __m256i even = _mm256_mul_epi32(raw(a), raw(b)) + half;
  const __m256i odd =
      _mm256_mul_epi32(_mm256_shuffle_epi32(raw(a), 0xF5), raw(_mm256_movehdup_ps(as<F32>(b)))) +
      half;
  return as<I32>(_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xAA));
}

RANVIER_INLINE U8 zip_low(U8 a, U8 b) { return as<U8>(_mm256_unpacklo_epi8(raw(a), raw(b))); }
RANVIER_INLINE U8 zip_high(U8 a, U8 b) { return as<U8>(_mm256_unpackhi_epi8(raw(a), raw(b))); }
RANVIER_INLINE U16 zip_low(U16 a, U16 b) { return as<U16>(_mm256_unpacklo_epi16(raw(a), raw(b))); }
RANVIER_INLINE U16 zip_high(U16 a, U16 b) { return as<U16>(_mm256_unpackhi_epi16(raw(a), raw(b))); }

RANVIER_INLINE I16 pack_to_i16(I32 a, I32 b) { return as<I16>(_mm256_packs_epi32(raw(a), raw(b))); }
RANVIER_INLINE U8 pack_to_u8(I16 a, I16 b) { return as<U8>(_mm256_packus_epi16(raw(a), raw(b))); }

RANVIER_INLINE U8 gather_quarters(U8 packed) {
  return as<U8>(_mm256_permutevar8x32_epi32(raw(packed), raw(I32{0, 4, 1, 5, 2, 6, 3, 7})));
}

template <std::size_t quarter>
RANVIER_INLINE U8 from_quarter(U8 vector) {
  if constexpr (quarter == 0) return vector;
  if constexpr (quarter == 1) return as<U8>(_mm256_unpackhi_epi64(raw(vector), raw(vector)));
  if constexpr (quarter == 2) {
    return as<U8>(_mm256_castsi128_si256(_mm256_extracti128_si256(raw(vector), 1)));
  }
  return as<U8>(_mm256_permute4x64_epi64(raw(vector), 3));
}

RANVIER_INLINE I16 add_saturating(I16 a, I16 b) {
  return as<I16>(_mm256_adds_epi16(raw(a), raw(b)));
}

RANVIER_INLINE I32 load_widened(const std::uint8_t* from) {
  return as<I32>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

RANVIER_INLINE I32 load_widened(const std::int8_t* from) {
  return as<I32>(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}

// In assembly, or g++ does all of a tile's multiplies first, and runs out of registers. With one
// operand for both the old sum and the new, it would copy sums between registers in the loop.
RANVIER_INLINE I32 dot(I32 sum, I32 activations, I32 weights) {
  if constexpr (dot_group == 4) {
    asm(RANVIER_VNNI("vpdpbusd %2, %1, %0")
        : "+x"(sum)
        : "x"(activations), RANVIER_REGISTER_OR_MEMORY("x")(weights));
  } else {
    I32 products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %4, %0"
        : "=x"(sum), "=&x"(products)
        : "x"(activations), RANVIER_REGISTER_OR_MEMORY("x")(weights), "x"(sum));
  }
  return sum;
}

// The same for int16, but the old sum may stay where it is, even in memory: for more sums than
// registers.
RANVIER_INLINE I32 dot_from(I32 sum, I32 activations, I32 weights) {
  I32 products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %4, %1, %0"
      : "=x"(sum), "=&x"(products)
      : "x"(activations), RANVIER_REGISTER_OR_MEMORY("x")(weights),
        RANVIER_REGISTER_OR_MEMORY("x")(sum));
  return sum;
}

RANVIER_INLINE I32 sum_lanes(const I32 (&vectors)[4]) {
  const I32 sums = as<I32>(_mm256_hadd_epi32(_mm256_hadd_epi32(raw(vectors[0]), raw(vectors[1])),
                                             _mm256_hadd_epi32(raw(vectors[2]), raw(vectors[3]))));
  return sums + as<I32>(_mm256_permute4x64_epi64(raw(sums), 0x4E));
}

RANVIER_INLINE U32 partial_sums(U8 bytes) {
  return as<U32>(_mm256_sad_epu8(raw(bytes), __m256i{}));
}

RANVIER_INLINE bool any_lane(I32 vector) {
  return _mm256_testz_si256(raw(vector), raw(vector)) == 0;
}

RANVIER_INLINE F32 load_in_each_segment(const void* from) {
  return _mm256_broadcast_ps(static_cast<const __m128*>(from));
}

RANVIER_INLINE F32 add_pairs(F32 a, F32 b) {
  const F32 sums = _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xDD);
  return as<F32>(_mm256_permute4x64_epi64(raw(sums), 0xD8));
}

RANVIER_INLINE F32 square_root(F32 value) { return _mm256_sqrt_ps(value); }
RANVIER_INLINE F32 load_float16(const Float16* from) {
  return _mm256_cvtph_ps(load<__m128i>(from));
}

RANVIER_INLINE void store_float16(Float16* to, F32 value) {
  store(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

// For sifted products, which only this set has, and for its tables.

RANVIER_INLINE U8 subtract_saturating(U8 a, U8 b) {
  return as<U8>(_mm256_subs_epu8(raw(a), raw(b)));
}

RANVIER_INLINE I16 sum_of_pairs(U8 bytes) {
  return as<I16>(_mm256_maddubs_epi16(raw(bytes), _mm256_set1_epi8(1)));
}

RANVIER_INLINE U8 add_saturating(U8 a, U8 b) { return as<U8>(_mm256_adds_epu8(raw(a), raw(b))); }

/// By the top bit of each of `signs`.
RANVIER_INLINE U8 select(U8 signs, U8 if_set, U8 if_clear) {
  return as<U8>(_mm256_blendv_epi8(raw(if_clear), raw(if_set), raw(signs)));
}

RANVIER_INLINE U8 average(U8 a, U8 b) { return as<U8>(_mm256_avg_epu8(raw(a), raw(b))); }

/// Zero from 32 places on.
RANVIER_INLINE U32 shift_left(U32 vector, U32 places) {
  return as<U32>(_mm256_sllv_epi32(raw(vector), raw(places)));
}

/// Within each 16 bytes. An index from 128 on gives zero.
RANVIER_INLINE U8 pick_bytes(U8 bytes, U8 indices) {
  return as<U8>(_mm256_shuffle_epi8(raw(bytes), raw(indices)));
}

RANVIER_INLINE std::uint32_t byte_signs(U8 bytes) { return _mm256_movemask_epi8(raw(bytes)); }

/// Two `dot_small`s, whose pairs of products fit an int16 even together. It leaves its constant in
/// memory, for tiles that need every register.
RANVIER_INLINE I32 dot_joined(I32 sum, const I32 (&unsigned_bytes)[2],
                              const I32 (&signed_bytes)[2]) {
  static constexpr I16 ones = I16{} + 1;
  I32 a;
  I32 b;
  asm("vpmaddubsw %4, %3, %1\n\tvpmaddubsw %6, %5, %2\n\tvpaddw %2, %1, %1\n\t"
      "vpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
      : "+x"(sum), "=&x"(a), "=&x"(b)
      : "x"(unsigned_bytes[0]), "x"(signed_bytes[0]), "x"(unsigned_bytes[1]), "x"(signed_bytes[1]),
        "m"(ones));
  return sum;
}

// vpshufb looks up 16 entries, and gives zero for a negative index. So each quarter of the table is
// kept as the differences between its rows, and an index collects those up to its own row.
class ByteLookup {
 public:
  RANVIER_INLINE explicit ByteLookup(const std::uint8_t* table) {
    U8 previous{};
    for (std::size_t row = 0; row < 16; ++row) {
      const U8 entries = as<U8>(_mm256_broadcastsi128_si256(load<__m128i>(table + row * 16)));
      rows_[row] = row % 4 == 0 ? entries : entries ^ previous;
      previous = entries;
    }
  }

  /// The table outnumbers the registers, so a few vectors may share each load of it.
  template <std::size_t count>
  RANVIER_INLINE void operator()(U8 (&bytes)[count]) const {
    U8 indices[count];
    U8 quarters[count][4] = {};
    RANVIER_UNROLL
    for (std::size_t v = 0; v < count; ++v) indices[v] = bytes[v] & 0x3F;
    RANVIER_UNROLL
    for (std::size_t row = 0; row < 4; ++row) {
      RANVIER_UNROLL
      for (std::size_t index = 0; index < 4 * count; ++index) {
        U8& quarter = quarters[index % count][index / count];
        quarter ^= pick_bytes(rows_[index / count * 4 + row], indices[index % count]);
        asm("" : "+x"(quarter));  // Or g++ reorders them all, and spills.
      }
      RANVIER_UNROLL
      for (U8& index : indices) {
        index -= 16;
        asm("" : "+x"(index));
      }
    }
    RANVIER_UNROLL
    for (std::size_t v = 0; v < count; ++v) {
      const U8 sixth_bits = bytes[v] + bytes[v];
      bytes[v] = select(bytes[v], select(sixth_bits, quarters[v][3], quarters[v][2]),
                        select(sixth_bits, quarters[v][1], quarters[v][0]));
    }
  }

  RANVIER_INLINE U8 operator()(U8 bytes) const {
    U8 alone[] = {bytes};
    (*this)(alone);
    return alone[0];
  }

 private:
  U8 rows_[16];
};

}  // namespace ranvier::cpu::RANVIER_SET
