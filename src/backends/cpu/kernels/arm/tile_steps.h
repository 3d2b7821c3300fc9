#pragma once

// How Arm's integer tiles multiply. One load fetches four lanes of a row, and each product names
// its lane, so nothing is spread over a vector. loops/tile_steps.h describes the members.

namespace ranvier::cpu::RANVIER_SET {

/// The first `count` lanes. The others hold anything.
template <std::size_t count>
RANVIER_INLINE I32 load_lanes(const std::byte* from) {
  if constexpr (count == lanes) return load<I32>(from);
#if defined(__clang__)
  I32 vector{};  // It cannot tie a scalar to a vector, and needs no help to make this one load.
  std::memcpy(&vector, from, count * lane_bytes);
#else
  using Part = std::conditional_t<count == 2, double, float>;
  I32 vector;
  asm("" : "=w"(vector) : "0"(load<Part>(from)));
#endif
  return vector;
}

// These take values, since g++ keeps a whole tile in memory if assembly names one of its elements.

template <int lane>
RANVIER_INLINE I32 dot_lane(I32 sum, I32 operands, I32 weights) {
  asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(weights), "w"(operands), "i"(lane));
  return sum;
}

template <class Vector>
RANVIER_INLINE Vector multiply_pairs(Vector sums, Vector rows, Vector columns) {
  asm("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(rows), "w"(columns));
  return sums;
}

template <Isa isa>
struct ArmSteps {
  static constexpr std::size_t most_lanes = 4;
  static constexpr std::size_t least_rows = 1;

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void reorder(I32 (& /*sums*/)[rows][vectors]) {}

  template <std::size_t count, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void add(const std::byte* const (&a)[rows], std::ptrdiff_t at,
                                 const std::byte* weights, I32 (&sums)[rows][vectors]) {
    I32 operands[rows];
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      operands[row] = dot_operands(load_lanes<count>(a[row] + at));
    }
    add_from<0, count>(operands, weights, sums);
  }

  /// For smlal, each vector has its columns' first weights, and then their second ones.
  template <std::size_t vectors>
  static void arrange(std::byte* rows, std::size_t count) {
    if constexpr (isa == Isa::neon) {
      for (std::size_t index = 0; index < count * vectors; ++index, rows += vector_bytes) {
        const I32 pairs = load<I32>(rows);
        store(rows, vshrn_high_n_s32(vmovn_s32(pairs), pairs, 16));
      }
    }
  }

 private:
  template <int lane, std::size_t count, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void add_from(const I32 (&operands)[rows], const std::byte* weights,
                                      I32 (&sums)[rows][vectors]) {
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v, weights += vector_bytes) {
      const I32 w = load<I32>(weights);
      RANVIER_UNROLL
      for (std::size_t row = 0; row < rows; ++row) {
        I32& sum = sums[row][v];
        if constexpr (isa == Isa::neon) {
          sum = vmlal_laneq_s16(sum, vget_low_s16(as<I16>(w)), as<I16>(operands[row]), 2 * lane);
        } else {
          sum = dot_lane<lane>(sum, operands[row], w);
        }
      }
      RANVIER_UNROLL
      for (std::size_t row = 0; row < (isa == Isa::neon ? rows : 0); ++row) {
        sums[row][v] =
            vmlal_high_laneq_s16(sums[row][v], as<I16>(w), as<I16>(operands[row]), 2 * lane + 1);
      }
    }
    if constexpr (lane + 1 < count) add_from<lane + 1, count>(operands, weights, sums);
  }
};

// usmmla multiplies two rows by two columns, eight deep. So while it works, each two vectors of
// sums that lie one above the other hold the left and the right half of both.
template <>
struct ArmSteps<Isa::i8mm> {
  static constexpr std::size_t most_lanes = 4;
  static constexpr std::size_t least_rows = 2;

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void reorder(I32 (&sums)[rows][vectors]) {
    RANVIER_UNROLL
    for (std::size_t index = 0; index < rows / 2 * vectors; ++index) {
      I32& upper = sums[index / vectors * 2][index % vectors];
      I32& lower = sums[index / vectors * 2 + 1][index % vectors];
      const I32 left = halves<0>(upper, lower);
      lower = halves<1>(upper, lower);
      upper = left;
    }
  }

  template <std::size_t count, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void add(const std::byte* const (&a)[rows], std::ptrdiff_t at,
                                 const std::byte* weights, I32 (&sums)[rows][vectors]) {
    I32 pairs[2][rows / 2];
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; row += 2) {
      const I32 upper = load_lanes<count>(a[row] + at);
      const I32 lower = load_lanes<count>(a[row + 1] + at);
      pairs[0][row / 2] = halves<0>(upper, lower);
      pairs[1][row / 2] = halves<1>(upper, lower);
    }
    RANVIER_UNROLL
    for (std::size_t index = 0; index < (count + 1) / 2 * 2 * vectors; ++index) {
      const I32 w = count == 1
                        ? columns(load<I32>(weights + index / 2 * vector_bytes), I32{}, index)
                        : load<I32>(weights + index * vector_bytes);
      RANVIER_UNROLL
      for (std::size_t row = 0; row < rows; row += 2) {
        I32& sum = sums[row + index % 2][index / 2 % vectors];
        sum = multiply_pairs(sum, pairs[index / (2 * vectors)][row / 2], w);
      }
    }
  }

  /// Each two rows of weights become one of twice the length, with eight for each column. An odd
  /// last one stays as it is.
  template <std::size_t vectors>
  static void arrange(std::byte* rows, std::size_t count) {
    for (; count >= 2; count -= 2) {
      I32 plain[2][vectors];
      std::memcpy(plain, rows, sizeof plain);
      for (std::size_t index = 0; index < 2 * vectors; ++index, rows += vector_bytes) {
        store(rows, columns(plain[0][index / 2], plain[1][index / 2], index));
      }
    }
  }

 private:
  template <int half>
  RANVIER_INLINE static I32 halves(I32 a, I32 b) {
    return as<I32>(half == 0 ? vzip1q_u64(as<U64>(a), as<U64>(b))
                             : vzip2q_u64(as<U64>(a), as<U64>(b)));
  }

  // The left two columns of two rows of weights for an even `index`, and otherwise the right two.
  RANVIER_INLINE static I32 columns(I32 first, I32 second, std::size_t index) {
    return index % 2 == 0 ? vzip1q_s32(first, second) : vzip2q_s32(first, second);
  }
};

using IntegerSteps = ArmSteps<set_isa>;

/// What `dot_shared` needs added to signed weights: without mixed signs, both sides are unsigned.
inline constexpr std::int32_t shared_weight_offset = set_isa == Isa::dotprod ? 128 : 0;

RANVIER_INLINE I32 load_shared(const std::byte* from) { return load_lanes<1>(from); }

template <Isa isa = set_isa>
RANVIER_INLINE I32 dot_shared(I32 sum, I32 shared, I32 weights) {
  if constexpr (isa == Isa::i8mm) {
    asm("sudot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(weights), "w"(shared));
  } else if constexpr (isa == Isa::dotprod) {
    asm("udot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(weights), "w"(shared));
  }
  return sum;
}

}  // namespace ranvier::cpu::RANVIER_SET
