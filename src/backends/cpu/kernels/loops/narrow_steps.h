#pragma once

// A tile's steps for integer columns that would fill half of one vector or less. Each column takes
// `span` lanes, for as many neighbours in depth, which are added up at the end.

#include "backends/cpu/kernels/loops/across_lanes.h"
#include "backends/cpu/kernels/loops/tile_steps.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {

template <std::size_t span>
struct NarrowSteps {
  static constexpr std::size_t most_lanes = 4;
  static constexpr std::size_t least_rows = 1;

  /// Moves each bias to its column's first lane.
  template <std::size_t rows>
  RANVIER_INLINE static void reorder(I32 (&sums)[rows][1]) {
    RANVIER_UNROLL
    for (auto& row : sums) row[0] = spread(row[0], std::make_index_sequence<lanes>{});
  }

  template <std::size_t rows>
  RANVIER_INLINE static void restore(I32 (&sums)[rows][1]) {
    RANVIER_UNROLL
    for (auto& row : sums) {
      U32 parts = fold_pairs(as<U32>(row[0]), as<U32>(row[0]), Add{});
      if constexpr (span == 4) parts = fold_pairs(parts, parts, Add{});
      row[0] = as<I32>(parts);
    }
  }

  template <std::size_t count, std::size_t rows>
  RANVIER_INLINE static void add(const std::byte* const (&a)[rows], std::ptrdiff_t at,
                                 const std::byte* weights, I32 (&sums)[rows][1]) {
    constexpr std::size_t together = std::min(count, span);
    RANVIER_UNROLL
    for (std::size_t first = 0; first < count; first += together) {
      const I32 w = load<I32>(weights + first * vector_bytes);
      RANVIER_UNROLL
      for (std::size_t row = 0; row < rows; ++row) {
        const I32 operand = load_repeated<I32, together>(a[row] + at + first * lane_bytes);
        sums[row][0] = accumulate(sums[row][0], operand, w);
      }
    }
  }

  /// Gathers the rows that one product takes in the first of them. A segment's last products may
  /// take fewer than `span`, and their other lanes get weights of zero.
  static void arrange(std::byte* rows, std::size_t count) {
    for (std::size_t together = span; count > 0;
         count -= together, rows += together * vector_bytes) {
      while (together > count) together /= 2;
      I32 gathered{};
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        if (lane % span >= together) continue;
        gathered[lane] =
            load<std::int32_t>(rows + lane % span * vector_bytes + lane / span * lane_bytes);
      }
      store(rows, gathered);
    }
  }

 private:
  template <std::size_t... lane>
  RANVIER_INLINE static I32 spread(I32 columns, std::index_sequence<lane...> /*lanes*/) {
    return __builtin_shufflevector(columns, I32{}, (lane % span == 0 ? lane / span : lanes)...);
  }
};

}  // namespace ranvier::cpu::RANVIER_SET
