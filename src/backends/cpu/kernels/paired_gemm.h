#pragma once

// Some cores have adders beside their multipliers, which a plain product leaves idle. Winograd's
// inner product of 1968 gives them work. It takes two terms with one multiplication:
//
//     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
//
// The sums of x0 x1 are needed once for each row, and those of w0 w1 once for each column. A tile
// takes as many of its terms this way as keeps both kinds of unit busy.
//
// Adding x to w is only accurate where they are of one size. So each row, each column and each
// place in depth is scaled by a power of two, which is exact, and the results are scaled back.

#include <cstddef>
#include <span>

#include "backends/cpu/kernels/gemm.h"

namespace ranvier::cpu {

/// The weights of a plainly packed panel of floats. After them there is room for a row of scales,
/// and a row of terms for each block of the depth.
struct PairedWeights {
  std::byte* rows;
  std::size_t vectors;  ///< In a row.
  std::size_t depth;    ///< Of all segments together.
  std::size_t block_depth;
};

/// One block of the depth of some rows, scaled, in workspace.
struct ScaledRows {
  static constexpr std::size_t tile_rows = 5;
  static constexpr std::size_t grain = 16;  ///< Of the depth, in any set's vectors.
  static constexpr std::size_t header_bytes = 64;
  static constexpr std::size_t spare_rows = 3 * tile_rows;

  std::byte* data;  ///< With room for `spare_rows` beyond the last.
  std::size_t first_place;
  std::size_t depth;
  std::size_t count = 0;
  bool are_regular = true;  ///< Otherwise some row has no usable size, as with an infinity in it.

  [[nodiscard]] constexpr std::size_t row_bytes() const {
    return header_bytes + (depth + grain - 1) / grain * grain * sizeof(float);
  }
};

/// One block of the depth of a panel that has been balanced.
struct PairedPanel : GemmPanel {
  static constexpr std::size_t together = 4;

  std::size_t vectors;
  const std::byte* scales;
  const std::byte* terms;
  std::size_t next;  ///< From its weights to those that are used next, which it prefetches.
};

/// In products of a plain tile.
struct PairingCosts {
  double product;
  double input;
  double result;
  double row;
  /// Where the number of rows is open, the most that a product may cost on average.
  double most_for_any_rows;
};

/// It stands in for its own set's plain tiles that have from two vectors to `most_vectors`.
struct PairedGemmKernel {
  KernelInfo info;
  std::size_t most_vectors;
  PairingCosts costs;
  std::size_t cached_bytes;  ///< Under half of the second cache, in the cores that it is for.
  /// Adds to a vector for each place in depth, so that its lanes add up to the place's share of the
  /// columns' sizes. False if some weight is NaN, or too large to be scaled.
  bool (*weigh)(const PairedWeights& panel, float* shares);
  /// Writes the inputs' scales, and turns the shares into the weights' factors, which undo them.
  /// `depth` is in whole grains. Returns how many places have weights of any size.
  std::size_t (*scale_depth)(std::size_t depth, float* shares, float* scales);
  /// Scales the weights, and writes what follows them. Or else leaves them plain and returns false,
  /// if they are sparse: an output should not feel the rounding of inputs that it has no use for.
  bool (*balance)(const PairedWeights& panel, const float* factors, std::size_t live_places);
  void (*scale_rows)(const GemmRows& a, const float* scales, ScaledRows& scaled);
  /// Takes up to `together` panels, and moves them past the rows.
  void (*run)(const ScaledRows& a, std::span<PairedPanel> panels, const Epilogue& epilogue);
};

}  // namespace ranvier::cpu
