#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"

namespace ranvier::cpu {

/// One loop of a copy. Its steps are in bytes.
struct CopyLoop {
  std::ptrdiff_t count = 1;
  std::ptrdiff_t from = 0;
  std::ptrdiff_t to = 0;
};

/// Three nested loops around a copy of `unit` contiguous bytes.
struct CopyBlock {
  CopyLoop planes;
  CopyLoop rows;
  CopyLoop columns;
  std::ptrdiff_t unit = 0;
};

/// They touch only the bytes that they copy, at any alignment.
struct CopyKernel {
  static constexpr bool skips_sse41 = true;

  KernelInfo info;
  /// Any block. With units of 1, 2, 4 or 8 bytes and columns that are written densely, it has
  /// vector loops for a fill, for a reversal, and for a transpose: rows that are read densely.
  void (*copy)(const CopyBlock& block, const std::byte* from, std::byte* to);
  /// The same, but it flips each byte's top bit, and always goes unit by unit.
  void (*copy_flipped)(const CopyBlock& block, const std::byte* from, std::byte* to);
  /// Writes `count` units densely, and reads each at its offset in bytes.
  void (*gather)(const std::byte* from, const std::ptrdiff_t* offsets, std::ptrdiff_t count,
                 std::ptrdiff_t unit, std::byte* to);
};

}  // namespace ranvier::cpu
