#pragma once

// The two searches of a non-maximum suppression.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "ops/boxes.h"

namespace ranvier::cpu {

/// Kept boxes, side by side. A block that is not full repeats one of its own.
struct BoxBlock {
  static constexpr std::size_t room = 16;

  float x1[room], y1[room], x2[room], y2[room];
};

struct SuppressKernel {
  static constexpr bool skips_sse41 = true;

  KernelInfo info;
  /// The position of the first score from `first` on that exceeds `floor`, or else `count`.
  std::size_t (*find_above)(const float* scores, std::size_t first, std::size_t count, float floor);
  /// Whether `ops::overlap` with one of `count` boxes is at least `max_overlap`.
  bool (*hides)(const BoxBlock* kept, std::size_t count, const ops::Box& box, float max_overlap);
};

}  // namespace ranvier::cpu
