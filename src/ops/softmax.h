#pragma once

#include <array>
#include <cstdint>

#include "ops/operator.h"

namespace ranvier::ops {

/// e^(beta x) over its sum along one axis, or the logarithm of that.
///
/// It takes float32, float64 and 8-bit tensors. An 8-bit output has a scale of 1/256 and the lowest
/// zero point; its logarithm has 1/16 and the highest. Both roundings give TensorFlow Lite's
/// integers, but for near ties of the logarithm, which it only approximates.
struct Softmax {
  static constexpr std::string_view name = "Softmax";

  std::int64_t axis = -1;
  float beta = 1.0F;
  bool log = false;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// The arithmetic of an 8-bit softmax. An element is known by its gap below the largest of its
/// line.
struct QuantizedSoftmax {
  static constexpr int sum_fraction_bits = 19;

  QuantizedSoftmax(float beta, float scale);

  /// What `probability` needs of a line whose `terms` add up to `sum`.
  static FixedPointMultiplier normaliser(std::int64_t sum);
  /// In 256ths, up to 255.
  [[nodiscard]] std::int32_t probability(std::size_t gap, FixedPointMultiplier normaliser) const {
    return std::min(multiply_exact(powers[gap], normaliser), 255);
  }

  std::array<std::int32_t, 256> exponents{};  ///< -beta * scale * gap, with 26 fraction bits.
  std::array<std::int32_t, 256> powers{};     ///< e to those, with 31.
  std::array<std::int32_t, 256> terms{};      ///< The same with `sum_fraction_bits`.
};

}  // namespace ranvier::ops
