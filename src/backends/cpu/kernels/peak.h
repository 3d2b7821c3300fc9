#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"

namespace ranvier::cpu {

/// Loops that do nothing but keep one part of a core busy. Each returns how much it did.
struct PeakKernel {
  static constexpr bool uses_dot = true;

  KernelInfo info;
  std::int64_t (*float_multiply_adds)(std::int64_t rounds);
  std::int64_t (*integer_multiply_adds)(std::int64_t rounds);
  /// Copies one half of `buffer` to the other. `bytes` is a multiple of 512.
  std::int64_t (*move_bytes)(std::int64_t rounds, std::byte* buffer, std::size_t bytes);
};

}  // namespace ranvier::cpu
