#pragma once

// The operators between tensors and their shapes.

#include "ops/move.h"

namespace ranvier::ops {

/// Inputs: the result's extents, and the one element that it holds everywhere.
struct Fill {
  static constexpr std::string_view name = "Fill";

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 0; }
};

/// The input's extents, as int32 or int64.
struct ShapeOf {
  static constexpr std::string_view name = "ShapeOf";
  static constexpr bool reads_shapes_only = true;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// The number of the input's axes, as an int32 or int64 scalar.
struct RankOf {
  static constexpr std::string_view name = "RankOf";
  static constexpr bool reads_shapes_only = true;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

}  // namespace ranvier::ops
