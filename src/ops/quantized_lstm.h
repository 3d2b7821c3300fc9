#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ops/lstm.h"

namespace ranvier::ops {

/// `Lstm` with tanh, in integers. It is fixed point throughout, under either `Rounding`.
///
/// x and h are int8; weights and the projection are symmetric int8; peepholes and norms are
/// symmetric int16; c is int16, with a scale of 2^-9 to 2^-15 that is a power of two. Biases are
/// int32, and whatever they declare their scale is: the norm's / 1024 where there are norms, and
/// otherwise that of x times that of the gate's weights; the hidden scale times the projection's.
struct QuantizedLstm {
  static constexpr std::string_view name = "QuantizedLstm";
  /// A gate's sum has so many when it enters logistic or tanh.
  static constexpr int gate_fraction_bits = 12;
  /// A normalised sum has 10 fraction bits. This bound keeps its product with a norm in an int32.
  static constexpr std::int32_t max_normalized = 65535;

  /// The integers that a step computes with. They follow from the types alone.
  struct Arithmetic {
    struct Gate {
      FixedPointMultiplier input, recurrent, peephole;  ///< Each term, to the scale of the sum.
      FixedPointMultiplier norm;                        ///< To `gate_fraction_bits`.
    };
    std::array<Gate, 4> gates;
    int cell_fraction_bits = 0;
    IntegerRange cell_range;
    FixedPointMultiplier hidden;
    FixedPointMultiplier projection;
    IntegerRange projection_range;
  };

  /// normalised = (1024 * sum - mean) * inverse_deviation
  struct Moments {
    std::int32_t mean = 0;
    FixedPointMultiplier inverse_deviation;

    /// `Rounding::exact` truncates 1 / count to 20 bits, as TensorFlow Lite does.
    static Moments of(std::int64_t sum, std::int64_t sum_of_squares, std::int64_t count,
                      Rounding rounding);
  };

  Traversal traversal{};
  float cell_clip = 0;        ///< Bounds the real magnitude of c. 0 is no bound.
  float projection_clip = 0;  ///< The same for a projected h.
  /// The scale of each gate's int16 sum before it is normalised. Only norms need it.
  std::array<float, 4> sum_scales{};
  /// Of the int8 value that enters the projection. Without a projection, that value is stored as h.
  float hidden_scale = 0;
  std::int32_t hidden_zero_point = 0;

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const {
    return lstm::infer(traversal, inputs);
  }
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& /*output*/) const {
    return lstm::multiply_adds(inputs);
  }

  [[nodiscard]] Arithmetic arithmetic(Operands inputs, const TensorType& h,
                                      const TensorType& c) const;
};

/// One step of the first quantised LSTM of TensorFlow Lite and Android, whose gates come from one
/// product of the joined row [x, h].
///
/// Inputs: x [batch, width]; the uint8 weights [4 * units, width + units] and the int32 bias
/// [4 * units], with the gates in the order of `lstm::gates`; h and c [batch, units].
/// Outputs: the next h and c. x and h are uint8 with scale 1/128 and zero point 128, and c is int16
/// with scale 2^-11.
struct JoinedLstm {
  static constexpr std::string_view name = "JoinedLstm";
  static constexpr std::int32_t zero_point = 128;
  static constexpr int cell_fraction_bits = 11;
  enum Input : std::uint8_t { x, weights, bias, h, c };

  void check(const Signature& signature) const;
  [[nodiscard]] std::vector<Shape> infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] std::int64_t multiply_adds(Operands inputs, const Shape& output) const;

  /// Checks the weights and the bias, which needs no shape of x.
  static void check_weights(Operands inputs);
  /// From a gate's int32 sum to `QuantizedLstm::gate_fraction_bits`.
  static FixedPointMultiplier gate_multiplier(const TensorType& weight_type);
};

}  // namespace ranvier::ops
