#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"

namespace ranvier::cpu {

/// How far a sample lies from one pixel to the next, in the forms that the kernels need.
struct BilinearFraction {
  float real = 0;
  std::int32_t fixed = 0;  ///< Of `BilinearKernel::fixed_bits` bits.
};

/// Where an output column reads, in elements from the start of an input row.
struct BilinearColumn {
  std::ptrdiff_t left = 0;
  std::ptrdiff_t right = 0;
  BilinearFraction fraction;
};

/// One output row, and the two input rows that it lies between.
struct BilinearRow {
  const std::byte* top;
  const std::byte* bottom;
  std::ptrdiff_t input_elements;
  BilinearFraction down;
  const BilinearColumn* columns;
  std::ptrdiff_t column_count;
  std::ptrdiff_t channels;
  std::byte* y;
  /// Two lines, each of four bytes for every input element and `line_slack` bytes more.
  std::byte* lines[2];
  /// For bytes: what to XOR the input and the output with, to go to and from unsigned ones.
  std::uint8_t input_flip;
  std::uint8_t output_flip;
};

/// One output row, and the two input rows that it lies between, already as wide as itself.
struct StretchedRows {
  const std::byte* top;  ///< Four bytes for each element, then `BilinearKernel::stretched_slack`.
  const std::byte* bottom;
  std::size_t elements;
  BilinearFraction down;
  std::byte* y;
  std::uint8_t output_flip;
  std::uint8_t zero;  ///< For bytes: ties go away from this unsigned value.
};

/// How to blend a row of floats across, where each vector of outputs reads within two vectors.
struct StretchTable {
  static constexpr int right_shift = 8;

  struct Windows {
    std::int32_t left;  ///< Where those two begin in the input row.
    std::int32_t right;
  };

  const Windows* windows;
  /// For each output, and up to a whole vector: its lane in the left window, and above
  /// `right_shift` that in the right one.
  const std::int32_t* picks;
  const float* fractions;
  std::size_t vectors;
};

/// The integer ones round exactly as `ops::Resize` does.
struct BilinearKernel {
  static constexpr int fixed_bits = 10;
  static constexpr std::size_t line_slack = 64;
  static constexpr std::size_t stretched_slack = 256;

  KernelInfo info;
  std::ptrdiff_t lanes;
  void (*floats)(const BilinearRow& row);
  void (*floats_across_first)(const BilinearRow& row);  ///< Rounds as `blend_floats` does.
  void (*bytes_in_float)(const BilinearRow& row);       ///< uint8's rule.
  void (*bytes_in_fixed)(const BilinearRow& row);       ///< int8's rule.
  void (*int16_in_fixed)(const BilinearRow& row);
  /// Blends `top` across, into int32 with `fixed_bits` of fraction. `floats` does that for floats.
  void (*stretch_bytes)(const BilinearRow& row);
  /// With the bits of `floats`. It writes whole vectors.
  void (*stretch_floats)(const StretchTable& table, const std::byte* x, std::byte* y);
  void (*blend_floats)(const StretchedRows& rows);
  void (*blend_bytes)(const StretchedRows& rows);
};

}  // namespace ranvier::cpu
