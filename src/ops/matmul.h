#pragma once

#include <cstdint>

#include "ops/activation.h"
#include "ops/operator.h"

namespace ranvier::ops {

/// A matrix product, with leading axes broadcast as batches. A fully connected layer is the case
/// with `transpose_b` and a `b` of two axes.
///
/// Inputs: a [..., rows, depth], b [..., depth, columns], and an optional bias [columns].
/// An `a` of one axis is a single row, and the result then lacks that axis too.
/// Besides the types of a weighted sum it takes plain int32, which wraps and has no bias.
/// With 8-bit inputs, an int32 output gets the sums without rescaling.
struct MatMul {
  static constexpr std::string_view name = "MatMul";

  /// One of b's matrices.
  struct Weights {
    std::int64_t depth = 0;
    std::int64_t columns = 0;
    std::int64_t depth_step = 0;
    std::int64_t column_step = 0;
  };

  bool transpose_a = false;  ///< a is [..., depth, rows].
  bool transpose_b = false;  ///< b is [..., columns, depth].
  /// Reads `a` as [elements / depth, depth] whatever its shape, as fully connected layers do.
  bool flatten_a = false;
  Activation activation{};

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& output) const;

  /// Checks b and the bias, which needs no shape of a.
  [[nodiscard]] Weights checked_weights(Operands inputs) const;
  /// `b` has two axes or more.
  [[nodiscard]] Weights weights_of(const Shape& b) const;
  /// The shape that `a` is read in, with at least two axes.
  [[nodiscard]] Shape matrix_shape(const Shape& a, std::int64_t depth) const;
  /// All but the last two axes.
  static Shape batch_shape(const Shape& matrices);
};

}  // namespace ranvier::ops
