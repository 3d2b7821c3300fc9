#pragma once

// Kernels that find the best elements of lines. They compare keys: int32 that order as the elements
// do, so one loop serves every type, both directions and any rule for NaN.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "backends/cpu/kernels/kernel_table.h"
#include "ranvier/tensor.h"

namespace ranvier::cpu {

struct KeyRule {
  static constexpr std::int32_t best = std::numeric_limits<std::int32_t>::max();
  static constexpr std::int32_t worst = std::numeric_limits<std::int32_t>::min();

  bool prefers_small = false;
  std::int32_t nan_key = best;
  std::uint8_t sign_flip = 0;
};

struct RankedLines {
  const std::byte* x = nullptr;
  const std::byte* x_end = nullptr;  ///< Of the whole tensor, any of which may be read.
  std::size_t count = 0;
  std::size_t extent = 0;  ///< At least 1, and within int32.
  /// In elements: from one row to the next, or from one element of a column to the next.
  std::size_t step = 0;
  KeyRule rule{};
};

/// An array of int32 or int64.
struct IndexArray {
  std::byte* data = nullptr;
  std::size_t index_bytes = sizeof(std::int32_t);

  [[nodiscard]] IndexArray from(std::size_t first) const {
    return {data + first * index_bytes, index_bytes};
  }
};

struct RankKernel {
  /// A multiple of every set's lanes.
  static constexpr std::size_t key_grain = 16;

  KernelInfo info;
  DataType dtype;  ///< uint8 stands for all bytes.
  /// The first of the best in each line.
  void (*best_of_rows)(const RankedLines& lines, IndexArray y);
  void (*best_of_columns)(const RankedLines& lines, IndexArray y);
  /// The keys of the first row, which need room up to a multiple of `key_grain`, and the best of
  /// those at each position modulo `groups`, which is such a multiple.
  void (*list_keys)(const RankedLines& lines, std::int32_t* keys, std::size_t groups,
                    std::int32_t* best_of_groups);
  /// The positions of the listed keys that are at least `floor`, in order. Returns how many.
  std::size_t (*find_keys)(const std::int32_t* keys, std::size_t count, std::int32_t floor,
                           std::int32_t* positions);
  /// How many of `count` keys come before each: the better ones, and equal ones that are earlier.
  /// Both arrays have room up to a multiple of `key_grain`.
  void (*place_keys)(const std::int32_t* keys, std::size_t count, std::int32_t* places);
  std::size_t most_placed;  ///< It compares every pair, so sorting is quicker for more keys.
};

}  // namespace ranvier::cpu
