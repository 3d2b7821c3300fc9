#pragma once

// The operators that read their input with a step along each axis.

#include <cstdint>

#include "ops/move.h"

namespace ranvier::ops {

/// Python's slicing. Inputs: x, begin, end, optional steps, and optional axes.
///
/// The lists have one length. Their entries stand for the leading axes of x, unless `axes` names
/// others; the remaining axes are taken whole. Bit i of a mask belongs to entry i. The masks stay
/// attributes because an importer can fold them away only if the lists are constant.
struct Slice {
  static constexpr std::string_view name = "Slice";

  /// What the third input holds.
  enum class End : std::uint8_t {
    position,  ///< Both bounds count from the end if negative, and are cut to the axis.
    offset,    ///< The same, but given as the distance from `begin`.
    size,      ///< A count, or -1 for the rest. There are no steps, and the range must exist.
  };

  End end = End::position;
  std::uint32_t begin_mask = 0;     ///< Start from the first element in the step's direction.
  std::uint32_t end_mask = 0;       ///< Run to the last one.
  std::uint32_t shrink_mask = 0;    ///< Take the element at `begin`, and drop the axis.
  std::uint32_t ellipsis_mask = 0;  ///< The entry stands for all the axes that no other does.
  std::uint32_t new_axis_mask = 0;  ///< The entry inserts an axis of extent 1.

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input > 0; }
};

/// Reverses the order along some axes. Inputs: x, and the axes.
struct Reverse {
  static constexpr std::string_view name = "Reverse";

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 1; }
};

/// Repeats a tensor. Inputs: x, and the number of copies along each axis.
struct Tile {
  static constexpr std::string_view name = "Tile";

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 1; }
};

}  // namespace ranvier::ops
