#include "ops/softmax.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ops/fixed_point.h"
#include "ops/int16.h"
#include "ops/lines.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {
namespace {

constexpr int exponent_fraction_bits = 26;

void float_softmax(const Softmax& op, std::span<double> line) {
  double largest = -std::numeric_limits<double>::infinity();
  for (double& value : line) {
    value *= op.beta;
    largest = maximum(largest, value);
  }
  // The 1 of the largest is kept out of the sum, where it would swamp a near-certain class's loss.
  double rest = static_cast<double>(std::ranges::count(line, largest)) - 1;
  for (const double value : line) rest += value - largest == 0 ? 0 : std::exp(value - largest);
  for (double& value : line) {
    value = op.log ? value - largest - std::log1p(rest) : std::exp(value - largest) / (1 + rest);
  }
}

void quantized_softmax(const QuantizedSoftmax& tables, bool log, std::int32_t zero_point,
                       std::span<std::int32_t> line) {
  const std::int32_t largest = std::ranges::max(line);
  const auto gap = [&](std::int32_t value) { return static_cast<std::size_t>(largest - value); };
  std::int64_t sum = 0;
  for (const std::int32_t value : line) sum += tables.terms[gap(value)];
  if (!log) {
    const FixedPointMultiplier normaliser = tables.normaliser(sum);
    for (std::int32_t& value : line)
      value = tables.probability(gap(value), normaliser) + zero_point;
    return;
  }
  const double real_sum =
      std::ldexp(static_cast<double>(sum), -QuantizedSoftmax::sum_fraction_bits);
  const std::int64_t log_sum =
      std::llround(std::ldexp(portable::log(real_sum), exponent_fraction_bits));
  for (std::int32_t& value : line) {
    const auto result = static_cast<std::int32_t>(
        std::max<std::int64_t>(tables.exponents[gap(value)] - log_sum, -(1 << 30)));
    value = std::max(shift_right_rounding(result, exponent_fraction_bits - 4), -255) + zero_point;
  }
}

}  // namespace

QuantizedSoftmax::QuantizedSoftmax(const Softmax& op, const TensorType& x, const TensorType& y) {
  const auto step =
      FixedPointMultiplier::of(std::ldexp(double{op.beta} * x.scale(), exponent_fraction_bits));
  // Beyond this gap the exponent might not fit, and the power is as good as zero.
  const std::int32_t widest = (31 << exponent_fraction_bits) >> std::max(step.exponent, 0);
  exponents.fill(std::numeric_limits<std::int32_t>::min());
  for (std::int32_t gap = 0; gap <= std::min(widest, 255); ++gap) {
    const auto at = static_cast<std::size_t>(gap);
    exponents[at] = multiply_exact(-gap, step);
    powers[at] = fixed_point::exp_of_negative(exponents[at]);
    terms[at] = shift_right_rounding(powers[at], 31 - sum_fraction_bits);
  }
  if (!op.rescales) return;
  const auto steps = FixedPointMultiplier::of(1.0 / y.scale());
  output_bits = steps.exponent;
  for (std::int32_t& power : powers) power = multiply_q31(power, steps.mantissa);
}

FixedPointMultiplier QuantizedSoftmax::normaliser(std::int64_t sum) const {
  const FixedPointMultiplier inverse = fixed_point::reciprocal(sum);
  return {inverse.mantissa, std::max(inverse.exponent + sum_fraction_bits + output_bits - 31, -62)};
}

void Softmax::check(const Signature& signature) const {
  using enum DataType;
  signature.expect_inputs(1);
  signature.expect_outputs(1);
  require(std::isfinite(beta), "beta must be finite, got {}", beta);
  const TensorType& x = signature.input(0);
  const TensorType& y = signature.output();
  expect_dtype("the input", x, {float32, float64, int8, uint8, int16});
  expect_dtype("the output", y, {x.dtype});
  if (is_floating(x.dtype)) return;
  expect_per_tensor("the input", x);
  expect_per_tensor("the output", y);
  require(beta >= 0, "with an integer input, beta must not be negative, got {}", beta);
  if (log) expect_dtype("the input of a logarithm", x, {float32, float64, int8, uint8});
  const IntegerRange range = range_of(y.dtype);
  if (rescales) {
    expect_dtype("to be rescaled, the input", x, {int8, uint8});
    require(!log && y.zero_point() == range.min && y.scale() >= 0x1p-20F,
            "to rescale, it must have no logarithm, and an output with the lowest zero point and a "
            "scale of at least 2^-20, got {}",
            y);
    return;
  }
  const TensorType expected =
      y.dtype == int16
          ? TensorType::quantized(int16, 1.0F / 32768, 0)
          : TensorType::quantized(y.dtype, log ? 1.0F / 16 : 1.0F / 256,
                                  static_cast<std::int32_t>(log ? range.max : range.min));
  // Old converters wrote 1/255 for the scale, and their runtime took it for 1/256.
  require(y.zero_point() == expected.zero_point() &&
              std::abs(y.scale() - expected.scale()) <= expected.scale() / 200,
          "the output must be {}, got {}", expected, y);
}

Shape Softmax::infer(Operands inputs) const {
  resolve_axis(axis, inputs[0].shape.rank());
  return inputs[0].shape;
}

void Softmax::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Operand& x = inputs[0];
  const Result& y = outputs[0];
  const Lines lines = Lines::along(x.shape, axis);
  if (is_floating(x.dtype())) {
    dispatch<float, double>(x.dtype(), [&]<class T>(T) {
      map_lines<double>(lines, x.as<T>(), y.as<T>(),
                        [&](std::span<double> line) { float_softmax(*this, line); });
    });
    return;
  }
  if (x.dtype() == DataType::int16) {
    const Int16Softmax softmax(beta, x.type->scale());
    for (std::int64_t line = 0; line < lines.outer * lines.inner; ++line) {
      const std::int64_t first =
          line / lines.inner * lines.extent * lines.inner + line % lines.inner;
      softmax.apply(x.as<std::int16_t>() + first, y.as<std::int16_t>() + first, lines.extent,
                    lines.inner);
    }
    return;
  }
  const QuantizedSoftmax tables(*this, *x.type, *y.type);
  dispatch<std::int8_t, std::uint8_t>(x.dtype(), [&]<class T>(T) {
    map_lines<std::int32_t>(lines, x.as<T>(), y.as<T>(), [&](std::span<std::int32_t> line) {
      quantized_softmax(tables, log, y.type->zero_point(), line);
    });
  });
}

}  // namespace ranvier::ops
