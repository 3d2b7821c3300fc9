#pragma once

#include <cstdint>
#include <vector>

#include "ops/operator.h"

// Operators that read images within boxes. ops/boxes.h says which types their tensors may have.
namespace ranvier::ops {

/// Cuts each box out of a feature map, as a grid of bins of one size.
///
/// Inputs: x [images, height, width, channels], boxes [count, 4] as (x1, y1, x2, y2), and each
/// box's image, int32 [count]. Output: [count, rows.bins, columns.bins, channels].
struct RoiPool {
  static constexpr std::string_view name = "RoiPool";

  enum class Kind : std::uint8_t {
    max,    ///< Corners are rounded to pixels, and a bin is the maximum of those it touches.
    align,  ///< A bin is the mean of bilinear samples on a regular grid.
  };
  struct Axis {
    std::int64_t bins = 1;
    float stride = 1;          ///< Units of a box in one pixel of x.
    std::int64_t samples = 0;  ///< In a bin, for `align`. 0 is the bin's size, rounded up.
  };

  Kind kind = Kind::align;
  Axis rows{};
  Axis columns{};

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// Finds the peak of each heat map to a fraction of a pixel, by fitting a quadratic around it.
///
/// Inputs: the maps [count, side, side, points], and the boxes that they cover, [count, 4].
/// Outputs: the peaks' heights [count, points], and their (x, y) [count, points, 2].
struct HeatmapPeaks {
  static constexpr std::string_view name = "HeatmapPeaks";

  /// A fit whose determinant is within this, absolute plus relative, leaves the peak on its pixel.
  float flatness = 1e-5F;

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

}  // namespace ranvier::ops
