#pragma once

// Weights of 4 or 8 bits fill a 32-bit lane, and `dot` takes them in parts of a `group`. Each of
// its operands has room for a field from every part, so a shift and a mask bring out a whole part.

namespace ranvier::cpu::RANVIER_SET {

/// Whether `dot_small` is there in place of a `dot` of bytes.
inline constexpr bool has_small_dot = set_isa == Isa::avx2 || set_isa == Isa::avx512;
/// The group for weights that suit `dot_small`.
inline constexpr std::size_t small_group = has_small_dot ? 4 : dot_group;

/// `dot` with a group of `small_group`, for operands so small that no two products add up to more
/// than an int16 holds. Then `vpmaddubsw` cannot saturate.
RANVIER_INLINE I32 dot_small(I32 sum, I32 unsigned_bytes, I32 signed_bytes) {
#if defined(__x86_64__)
  if constexpr (has_small_dot) {
    static constexpr I16 ones = I16{} + 1;
    I32 products;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum), "=&v"(products)
        : "v"(unsigned_bytes), "v"(signed_bytes), "vm"(ones));
    return sum;
  }
#endif
  return dot(sum, unsigned_bytes, signed_bytes);
}

#if defined(RANVIER_AVX2_SET)
/// The same with half the multiplications, for as long as each half of a lane holds its sum.
RANVIER_INLINE I16 dot_small(I16 sums, I32 unsigned_bytes, I32 signed_bytes) {
  I16 products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
      : "+x"(sums), "=&x"(products)
      : "x"(unsigned_bytes), "x"(signed_bytes));
  return sums;
}

RANVIER_INLINE I32 add_halves(I16 sums) {
  return as<I32>(_mm256_madd_epi16(raw(sums), _mm256_set1_epi16(1)));
}
#endif

template <std::size_t bits, std::size_t group = dot_group>
struct WeightFields {
  static constexpr std::size_t depth = 32 / bits;  ///< Weights in a lane.
  static constexpr std::size_t parts = depth / group;
  static constexpr std::size_t operand_bits = 32 / group;

  /// The lowest bit of weight `k` of a lane.
  static constexpr std::size_t place(std::size_t k) {
    return k % group * operand_bits + k / group * bits;
  }

  RANVIER_INLINE static I32 unsigned_part(I32 lane, std::size_t part) {
    constexpr std::uint32_t mask = ((1U << bits) - 1) * (group == 4 ? 0x01010101U : 0x10001U);
    return parts == 1 ? lane : as<I32>(as<U32>(lane) >> (part * bits) & mask);
  }

  /// For 8 bits.
  RANVIER_INLINE static I32 signed_part(I32 lane, std::size_t part) {
    if (parts == 1) return lane;
    return as<I32>(as<I16>(part == 0 ? as<U16>(lane) << 8 : as<U16>(lane)) >> 8);
  }
};

}  // namespace ranvier::cpu::RANVIER_SET
