#pragma once

// The innermost step of a matrix product: a tile of sums takes in the next lanes of its rows.

#include "backends/cpu/kernels/loops/accumulate.h"
#include "backends/cpu/kernels/loops/weight_fields.h"

#if defined(RANVIER_ARM_SET)
#include "backends/cpu/kernels/arm/tile_steps.h"
#endif

namespace ranvier::cpu::RANVIER_SET {

/// `span` lanes, again and again.
template <class Vector, std::size_t span>
RANVIER_INLINE Vector load_repeated(const std::byte* from) {
  if constexpr (span == 1) return splat<Vector>(load<ElementOf<Vector>>(from));
  if constexpr (span == 2) return as<Vector>(splat<U64>(load<std::uint64_t>(from)));
  return span == lanes ? load<Vector>(from) : as<Vector>(load_in_each_segment(from));
}

struct Accumulation {
  template <class Sum, class Operand>
  RANVIER_INLINE static Sum add(Sum sum, Operand a, Operand weights) {
    return accumulate(sum, a, weights);
  }
};

/// Spreads `span` lanes of each row over a vector.
template <class Operand, std::size_t span = 1, class Product = Accumulation>
struct SpreadingSteps {
  static constexpr std::size_t most_lanes = 1;  ///< For one `add`: 1, or 4 and then also 2.
  static constexpr std::size_t least_rows = 1;  ///< A tile's are a multiple of it.

  /// Puts sums in the order that `add` works in, and back, unless there is a `restore` for that.
  template <class Sum, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void reorder(Sum (& /*sums*/)[rows][vectors]) {}

  /// Adds the products of `count` rows of weights with what lies `at` in each of `a`.
  template <std::size_t count, class Sum, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void add(const std::byte* const (&a)[rows], std::ptrdiff_t at,
                                 const std::byte* weights, Sum (&sums)[rows][vectors]) {
    Operand w[vectors];
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v) w[v] = load<Operand>(weights + v * vector_bytes);
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      const Operand operand = load_repeated<Operand, span>(a[row] + at);
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        sums[row][v] = Product::add(sums[row][v], operand, w[v]);
      }
    }
  }

  /// See `GemmKernel::arrange`.
  template <std::size_t vectors>
  static constexpr std::nullptr_t arrange = nullptr;
};

/// The first half of `a` and the first half of `b`, or their second halves.
template <std::size_t half, class Vector, std::size_t... lane>
RANVIER_INLINE Vector join_halves(Vector a, Vector b, std::index_sequence<lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (lane + (half + 2 * lane / lanes) * lanes / 2)...);
}

/// For a panel whose last vector is at most half full: two rows share that one, a half each.
template <class Operand>
struct SharingSteps {
  static constexpr std::size_t most_lanes = 1;
  static constexpr std::size_t least_rows = 2;
  static constexpr std::make_index_sequence<lanes> all{};

  template <class Sum, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void reorder(Sum (&sums)[rows][vectors]) {
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; row += 2) {
      const Sum upper = sums[row][vectors - 1];
      const Sum lower = sums[row + 1][vectors - 1];
      sums[row][vectors - 1] = join_halves<0>(upper, lower, all);
      sums[row + 1][vectors - 1] = join_halves<1>(upper, lower, all);
    }
  }

  template <std::size_t count, class Sum, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static void add(const std::byte* const (&a)[rows], std::ptrdiff_t at,
                                 const std::byte* weights, Sum (&sums)[rows][vectors]) {
    constexpr std::size_t last = vectors - 1;
    Operand w[vectors];
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v) w[v] = load<Operand>(weights + v * vector_bytes);
    w[last] = join_halves<0>(w[last], w[last], all);
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; row += 2) {
      const Operand upper = in_register(load_repeated<Operand, 1>(a[row] + at));
      const Operand lower = in_register(load_repeated<Operand, 1>(a[row + 1] + at));
      RANVIER_UNROLL
      for (std::size_t v = 0; v < last; ++v) {
        sums[row][v] = accumulate(sums[row][v], upper, w[v]);
        sums[row + 1][v] = accumulate(sums[row + 1][v], lower, w[v]);
      }
      sums[row][last] = accumulate(sums[row][last], join_halves<0>(upper, lower, all), w[last]);
    }
  }
};

#if !defined(RANVIER_ARM_SET)
using IntegerSteps = SpreadingSteps<I32>;

// `dot_small` of one lane of operands with each lane of weights, which have this offset added.
inline constexpr std::int32_t shared_weight_offset = 0;

RANVIER_INLINE I32 load_shared(const std::byte* from) { return load_repeated<I32, 1>(from); }

RANVIER_INLINE I32 dot_shared(I32 sum, I32 shared, I32 weights) {
  return dot_small(sum, shared, weights);
}
#endif

}  // namespace ranvier::cpu::RANVIER_SET
