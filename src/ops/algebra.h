#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ops/operator.h"

namespace ranvier::ops {

/// Running sums or products along an axis, in float32, float64, int32 or int64, which wrap.
/// Inputs: x, and the axis.
struct Cumulate {
  static constexpr std::string_view name = "Cumulate";

  enum class Function : std::uint8_t {
    sum,
    product,
    log_sum_exp,  ///< For floats.
  };

  Function function = Function::sum;
  bool exclusive = false;  ///< An element does not count towards its own result.
  bool reverse = false;

  void check(const Signature& signature) const;
  [[nodiscard]] static Shape infer(Operands inputs);
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  static bool shape_reads(std::size_t input) { return input == 1; }
};

/// A sum of products in Einstein's notation, in float32, float64, int32 or int64, which wrap.
struct Einsum {
  static constexpr std::string_view name = "Einsum";

  /// A letter for each axis of each input. One '.' stands for the axes that have none.
  std::vector<std::string> terms;
  std::string result;

  /// Reads NumPy's notation, such as "...ij,...jk->...ik". Throws if it is malformed.
  static Einsum parse(std::string_view equation);

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// The determinant of each square matrix in the last two axes, in float32 or float64.
struct Determinant {
  static constexpr std::string_view name = "Determinant";

  static void check(const Signature& signature);
  [[nodiscard]] static Shape infer(Operands inputs);
  static void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation);
};

}  // namespace ranvier::ops
