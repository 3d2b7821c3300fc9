#pragma once

// The operators that list indices, whose number depends on the data. Every output is int64.

#include <cstdint>
#include <vector>

#include "ops/operator.h"

namespace ranvier::ops {

/// Where a boolean tensor is true, as [rank, count]. A scalar counts as one axis.
struct NonZero {
  static constexpr std::string_view name = "NonZero";

  static void check(const Signature& signature);
  [[nodiscard]] static Shape infer(Operands inputs);
  static void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation);
  static bool shape_reads(std::size_t /*input*/) { return true; }
};

/// Sorts the slices along an axis into classes of equal ones.
/// Outputs: the first slice of each class, the class of each slice, and the size of each class.
struct Unique {
  static constexpr std::string_view name = "Unique";

  std::int64_t axis = 0;
  bool sorted = true;  ///< Classes ascend. Otherwise they stand in the order of their first slices.

  static void check(const Signature& signature);
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  static bool shape_reads(std::size_t /*input*/) { return true; }
};

/// Non-maximum suppression, for each image and class on its own.
///
/// Inputs: boxes [images, count, 4], scores [images, classes, count], and one element each of: the
/// most boxes to keep, the most that a box may overlap a better one, and optionally a score that a
/// box must exceed. Output: rows of (image, class, box), the best of each class first.
///
/// The number of those rows takes the whole search to find, before it is done again for the rows.
/// `pads` saves that: zeros fill up the most rows that there could be, and a second output, an
/// int64 [1], has their number.
struct SelectBoxes {
  static constexpr std::string_view name = "SelectBoxes";

  bool centred = false;  ///< A box is its centre and its size, not two opposite corners.
  bool pads = false;

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return !pads || input == 2; }

  /// The least overlap that exceeds the `allowed` one. Throws unless that is from 0 to 1.
  [[nodiscard]] static float least_hiding(float allowed);
};

}  // namespace ranvier::ops
