#pragma once

// Kernels for 16-bit activations, but for the layers with 8-bit weights.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/binary.h"

namespace ranvier::cpu {

/// One pixel of results, from a window of pixels. The steps count elements.
struct Int16Window {
  enum class Fold : std::uint8_t {
    max,
    average,   ///< (sum + offset) / divisor, with ties away from zero.
    rescaled,  ///< (sum + offset) through `rescale`, plus `zero_point`.
  };

  Fold fold = Fold::max;
  std::size_t channels = 0;
  std::int64_t lines = 1;
  std::int64_t line_step = 0;
  std::int64_t pixels = 1;
  std::int64_t pixel_step = 0;
  std::int32_t offset = 0;
  std::int32_t divisor = 1;
  Rescale rescale{};
  Rounding rounding = Rounding::nearest_even;
  std::int32_t zero_point = 0;
  std::int32_t low = -32768;
  std::int32_t high = 32767;
};

/// uint16 counts as the int16 that is 32768 less, with its top bit flipped.
struct Int16Code {
  float scale;
  std::int32_t zero_point;
  std::int32_t sign_flip;  ///< 0 or -32768.
};

struct Int16Kernel {
  static constexpr std::size_t tile_rows = 4;
  static constexpr std::size_t most_tile_columns = 16;
  /// The sum of so many of a softmax's powers stays below 2^30.
  static constexpr std::int64_t longest_softmax = 1 << 15;

  KernelInfo info;
  /// For add, sub, mul, min, max and squared_difference.
  void (*combine)(const ops::QuantizedBinary& op, const BroadcastRows& rows);
  void (*fold)(const Int16Window& window, const std::int16_t* x, std::int16_t* y);
  void (*quantize)(const float* x, std::size_t count, Int16Code code, Rounding rounding,
                   std::int16_t* y);
  void (*dequantize)(const std::int16_t* x, std::size_t count, Int16Code code, float* y);
  /// One line. `powers` has `ops::Int16Softmax::power` of every gap.
  void (*softmax)(const std::int16_t* powers, const std::int16_t* x, std::size_t count,
                  std::int16_t* y);
  /// Sums of products of int16 need more than 32 bits, and doubles hold them exactly. This gives a
  /// tile of them, from rows of `depth`, and a panel with `tile_columns` for each of those.
  void (*multiply)(const double* rows, std::size_t depth, const double* panel, double* sums);
  std::size_t tile_columns;
};

}  // namespace ranvier::cpu
