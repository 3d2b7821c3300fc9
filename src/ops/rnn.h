#pragma once

#include <cstdint>
#include <vector>

#include "ops/operator.h"
#include "ops/recurrent.h"

namespace ranvier::ops {

/// A plain recurrent layer over a sequence, in float32: h = function(x Wt + h Rt + bias).
///
/// Inputs: x (see `Sequence`), W [units, width], R [units, units], and optionally the bias [units],
/// h [batch, units] and the lengths. Outputs: every step's h, laid out as x is, and the final h.
struct Rnn {
  static constexpr std::string_view name = "Rnn";
  enum Input : std::uint8_t { x, weights, recurrent_weights, bias, state, lengths };

  Traversal traversal{};
  CellFunction function = CellFunction::tanh;

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& output) const;

  /// Checks the weights and the bias, which needs no shape of x.
  static void check_weights(Operands inputs);
};

/// One step of a rank-limited filter over time, in float32. Each filter projects x onto one number,
/// and weighs the last `memory` of those. A unit sums `rank` consecutive filters.
///
/// Inputs: x [batch, width], the feature weights [filters, width], the time weights
/// [filters, memory], and optionally the bias [units] and the state [batch, filters * memory].
/// Outputs: y [batch, units] and the next state. A filter's state is its past projections, oldest
/// first, and one last slot that is ignored on the way in and zero on the way out.
struct Svdf {
  static constexpr std::string_view name = "Svdf";
  enum Input : std::uint8_t { x, feature_weights, time_weights, bias, state };

  std::int64_t rank = 1;
  CellFunction function = CellFunction::identity;

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& output) const;

  /// Checks the weights and the bias, which needs no shape of x.
  void check_weights(Operands inputs) const;
};

}  // namespace ranvier::ops
