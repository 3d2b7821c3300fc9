#pragma once

#include <cstddef>
#include <span>

#include "backends/cpu/kernels/kernel_table.h"

namespace ranvier::cpu {

/// A row or a column of pixels, and what all samples of a bin give it together.
struct BinTap {
  std::size_t offset;  ///< In elements.
  float weight;
};

struct RoiBinKernel {
  static constexpr bool skips_sse41 = true;

  KernelInfo info;
  /// Sums the pixel at each row and column, times both their weights.
  void (*run)(const float* image, std::span<const BinTap> rows, std::span<const BinTap> columns,
              std::size_t channels, float* y);
};

}  // namespace ranvier::cpu
