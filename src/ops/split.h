#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/move.h"

namespace ranvier::ops {

/// Cuts a tensor into `count` outputs. Inputs: x, the axis, and optional sizes, of which one may be
/// -1 for "whatever is left". Without sizes the parts are equal.
struct Split {
  static constexpr std::string_view name = "Split";

  std::size_t count = 1;

  [[nodiscard]] static std::size_t axis_of(Operands inputs);
  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input > 0; }
};

/// One output for each of the `count` indices of an axis, which they lack: the inverse of `Stack`.
struct Unstack {
  static constexpr std::string_view name = "Unstack";

  std::int64_t axis = 0;
  std::size_t count = 1;

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
};

}  // namespace ranvier::ops
