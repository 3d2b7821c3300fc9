#pragma once

#include <array>
#include <cstdint>

#include "ops/move.h"

namespace ranvier::ops {

/// Joins its inputs along an axis. 8-bit inputs may each have their own scale and zero point.
struct Concat {
  static constexpr std::string_view name = "Concat";

  /// The output's byte for each of an input's.
  using Table = std::array<std::uint8_t, 256>;

  std::int64_t axis = 0;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  /// One for each input, in order. Those that `needs_rescale` then go through `rescale_table`.
  [[nodiscard]] Moves moves(Operands inputs) const;

  static bool needs_rescale(const TensorType& input, const TensorType& output);
  /// It rounds as TensorFlow Lite 2.19 does, in exact mode or not.
  static Table rescale_table(const TensorType& input, const TensorType& output);
};

/// Joins inputs of one shape along a new axis.
struct Stack {
  static constexpr std::string_view name = "Stack";

  std::int64_t axis = 0;  ///< In the result.

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
};

}  // namespace ranvier::ops
