#pragma once

// The operators that give the same elements, in the same order, another shape.

#include "ops/operator.h"

namespace ranvier::ops {

/// Inputs: x, and the new extents, of which one may be -1 for "whatever is left".
struct Reshape {
  static constexpr std::string_view name = "Reshape";

  /// Whether an extent of 0 stands for the input's on the same axis, as it may in ONNX.
  bool zero_keeps_extent = false;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 1; }
};

/// Removes axes of extent 1. Inputs: x, and optional axes; with none, every such axis goes.
struct Squeeze {
  static constexpr std::string_view name = "Squeeze";

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 1; }
};

/// Inserts axes of extent 1. Inputs: x, and the places of the new axes in the result.
struct ExpandDims {
  static constexpr std::string_view name = "ExpandDims";

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 1; }
};

}  // namespace ranvier::ops
