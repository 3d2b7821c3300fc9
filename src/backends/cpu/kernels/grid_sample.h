#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "ops/resample.h"

namespace ranvier::cpu {

/// Some places in one image or volume, as `ops::GridSample` has them.
struct GridPlaces {
  /// Floats count positions exactly below this, and int32 counts the elements of `x`.
  static constexpr std::int64_t most_extent = 1 << 22;
  static constexpr std::int64_t most_elements = 1 << 30;

  ops::GridSample op;  ///< Linear or nearest, and not mirrored.
  const float* x = nullptr;
  std::array<std::int32_t, 3> extents{};  ///< Innermost first.
  std::size_t channels = 0;
  const float* zeros = nullptr;  ///< A pixel of them.
  const float* places = nullptr;
  std::size_t count = 0;
  float* y = nullptr;
};

struct GridSampleKernel {
  static constexpr bool skips_sse41 = true;

  KernelInfo info;
  std::size_t axes;
  void (*run)(const GridPlaces& places);
};

}  // namespace ranvier::cpu
