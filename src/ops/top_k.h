#pragma once

#include <cstdint>
#include <vector>

#include "ops/operator.h"

namespace ranvier::ops {

/// Integers that order as the elements of `x` do, with NaN last, so that one sort serves all types.
std::vector<std::int64_t> order_keys(const Operand& x);

/// The k largest elements along an axis, in order. NaN counts as larger than any number.
/// Inputs: x and k. Outputs: the elements, and their int32 or int64 indices.
struct TopK {
  static constexpr std::string_view name = "TopK";

  std::int64_t axis = -1;
  bool smallest = false;         ///< The k smallest instead.
  bool later_wins_ties = false;  ///< As in NNAPI. TensorFlow Lite and ONNX prefer the earlier.

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 1; }
};

}  // namespace ranvier::ops
