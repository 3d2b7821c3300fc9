#pragma once

#include <cstddef>

#include "backends/cpu/kernels/kernel_table.h"

namespace ranvier::cpu {

/// As many signals as a vector has lanes, one in each, so that no butterfly needs a shuffle. An
/// element is a vector of real parts and then one of imaginary parts.
struct FourierBatch {
  enum class Kind : std::uint8_t {
    forward,
    inverse,
    /// From a real signal of even length, with no imaginary parts between its elements, to the
    /// first length / 2 + 1 of its spectrum.
    from_real,
    /// From such a half of a spectrum, of any length.
    inverse_of_half,
  };

  Kind kind = Kind::forward;
  std::size_t length = 0;
  const float* roots = nullptr;  ///< e^(-2 pi i k / length) for each k, as pairs.
};

struct FourierKernel {
  static constexpr bool skips_sse41 = true;

  KernelInfo info;
  std::size_t lanes;
  /// Both buffers have room for the input and for the result. Returns the one that has the result.
  const float* (*run)(const FourierBatch& batch, float* signals, float* spare);
};

}  // namespace ranvier::cpu
