#pragma once

// Winograd's filtering along one axis: six products, of a transformed input and a transformed
// filter, give four outputs of 3 taps or two of 5. An image takes it along each axis in turn.

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/weighted_sum.h"

namespace ranvier::cpu {

inline constexpr std::int64_t winograd_points = 6;

/// Rows of elements at each position along the axis. A pass may work in place.
struct WinogradPass {
  std::array<const std::byte*, winograd_points> from{};
  std::array<std::byte*, winograd_points> to{};  ///< Outputs that are null are left out.
  std::size_t width = 0;                         ///< In elements.
  std::int64_t rows = 1;
  std::ptrdiff_t from_step = 0;
  std::ptrdiff_t to_step = 0;
};

/// How the first pass reads bytes.
struct WinogradStart {
  std::uint8_t sign_flip = 0;
  std::uint8_t zero_point = 0;  ///< After the flip.
};

/// What the last pass does to each output.
struct WinogradFinish {
  /// As weighted_sum.h describes it. Each row reaches this many lanes beyond the pass's width.
  static constexpr std::size_t spare_lanes = 64;

  const std::byte* header = nullptr;
  std::size_t header_row_bytes = 0;
  /// For bytes: the header's columns start again after this many, so a row may be several pixels.
  std::uint32_t period = std::numeric_limits<std::uint32_t>::max();
  int axes = 1;  ///< That have been transformed.
  /// For floats: null, or laid out as the outputs, which they may be.
  std::array<const std::byte*, winograd_points> addends{};
  /// For floats: null, or what each column's negative results are multiplied by, after those.
  const float* slopes = nullptr;
  Epilogue epilogue;
};

struct WinogradKernel {
  KernelInfo info;
  std::int64_t taps;
  std::size_t lanes;
  void (*filter)(const WinogradPass& pass);
  void (*first_input)(const WinogradPass& pass, const WinogradStart& start);
  void (*input)(const WinogradPass& pass);
  void (*output)(const WinogradPass& pass);
  void (*last_output)(const WinogradPass& pass, const WinogradFinish& finish);
  /// Null, or `filter` for one point alone, from taps of int8: `width` of each, in whole vectors.
  void (*filter_bytes)(const WinogradPass& pass, std::int64_t point) = nullptr;

  [[nodiscard]] constexpr std::int64_t outputs() const { return winograd_points + 1 - taps; }
};

struct FloatWinogradKernel : WinogradKernel {
  static constexpr bool skips_sse41 = true;
};

/// From bytes to bytes, over int16 operands and int32 sums. Nothing is rounded on the way, so it
/// gives a plain product's very sums, as long as each, without its bias, is below `sum_limit`.
struct IntegerWinogradKernel : WinogradKernel {
  static constexpr std::int64_t sum_limit(int axes) { return std::int64_t{1} << (31 - 3 * axes); }
};

}  // namespace ranvier::cpu
