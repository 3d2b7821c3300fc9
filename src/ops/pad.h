#pragma once

#include <cstdint>

#include "ops/move.h"

namespace ranvier::ops {

/// Inputs: x, the paddings [rank, 2] as (before, after), and for `Mode::constant` an optional
/// element of x's type to fill with. The default is real zero, so the output's zero point.
struct Pad {
  static constexpr std::string_view name = "Pad";

  /// As in NumPy. The comments show 1 2 3 with two more elements in front.
  enum class Mode : std::uint8_t {
    constant,   ///< 0 0 1 2 3
    reflect,    ///< 3 2 1 2 3; a pad is less than the extent.
    symmetric,  ///< 2 1 1 2 3; a pad is at most the extent.
    edge,       ///< 1 1 1 2 3
    wrap,       ///< 2 3 1 2 3
  };

  Mode mode = Mode::constant;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 1; }
};

}  // namespace ranvier::ops
