#pragma once

#include <bitset>
#include <cstdint>
#include <optional>

#include "ops/lines.h"
#include "ops/operator.h"

namespace ranvier::ops {

/// Folds some axes away.
///
/// Inputs: x, and the axes as int32 or int64, which may be negative or repeat. Without that input
/// every axis goes; with an empty one, none. Over no elements a mean is NaN (or integer zero), and
/// the other functions give their identity.
///
/// `any` and `all` take booleans; the others float32, float64, int32 and int64, and all but
/// `product` take 8-bit tensors and quantised int16, whose mean or sum has its own quantisation.
struct Reduce {
  static constexpr std::string_view name = "Reduce";

  enum class Function : std::uint8_t { mean, sum, product, min, max, any, all };
  using Axes = std::bitset<Shape::max_rank>;

  Function function = Function::mean;
  bool keep_axes = false;  ///< They stay, with an extent of 1.

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  static bool shape_reads(std::size_t input) { return input == 1; }

  static Axes reduced_axes(Operands inputs);
  /// The reduced axes as one. Nothing if x is empty, or a kept axis lies between them.
  static std::optional<Lines> lines(const Shape& x, Axes axes);
  /// For an 8-bit mean or sum: from the sum of `count` inputs, less their zero point, to the
  /// output.
  [[nodiscard]] Rescale rescale(const TensorType& x, const TensorType& y, std::int64_t count) const;
};

/// The index of the largest or smallest element along an axis, as int32 or int64. The lowest index
/// wins a tie, and NaN beats any number.
struct ArgReduce {
  static constexpr std::string_view name = "ArgReduce";

  enum class Function : std::uint8_t { min, max };

  Function function = Function::max;
  bool keep_axis = false;

  /// Inputs: x, and the axis as one int32 or int64.
  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  static bool shape_reads(std::size_t input) { return input == 1; }
};

}  // namespace ranvier::ops
