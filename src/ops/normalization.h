#pragma once

#include <cstdint>

#include "ops/lines.h"
#include "ops/operator.h"

namespace ranvier::ops {

/// x / max(|x|, epsilon), with the Euclidean length along one axis.
///
/// It takes float32 and 8-bit tensors. An 8-bit output has a scale of 1/128 and the middle zero
/// point, and both roundings give TensorFlow Lite's integers.
struct L2Norm {
  static constexpr std::string_view name = "L2Norm";

  std::int64_t axis = -1;
  float epsilon = 1e-6F;

  static void check(const Signature& signature);
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// x / (bias + alpha * sum)^beta in float32, where the sum is of the squares within `radius` places
/// along one axis.
struct LocalResponseNorm {
  static constexpr std::string_view name = "LocalResponseNorm";

  std::int64_t axis = -1;
  std::int64_t radius = 0;
  float bias = 1.0F;
  float alpha = 1.0F;
  float beta = 0.5F;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] std::int64_t operations(Operands inputs, const Shape& output) const;
};

/// scale * (x - mean) / sqrt(variance + epsilon) + bias in float32, with x's own mean and
/// population variance over a run of axes. Layer normalisation is the last axes; instance
/// normalisation, the spatial ones; and group normalisation, those with a `group` of channels.
///
/// Inputs: x, an optional scale and an optional bias, which broadcast to x.
struct MomentNorm {
  static constexpr std::string_view name = "MomentNorm";

  std::int64_t first_axis = -1;
  std::int64_t last_axis = -1;  ///< Included.
  float epsilon = 1e-5F;
  std::int64_t group = 1;  ///< So many neighbours after those axes share their moments.

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;

  [[nodiscard]] Lines lines(const Shape& x) const;
};

/// The same formula with recorded statistics.
///
/// Inputs: x, and then the scale, the bias, the mean and the variance, each with an element for
/// each index of `axis`.
struct BatchNorm {
  static constexpr std::string_view name = "BatchNorm";

  std::int64_t axis = -1;
  float epsilon = 1e-5F;

  static void check(const Signature& signature);
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

}  // namespace ranvier::ops
