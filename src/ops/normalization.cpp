#include "ops/normalization.h"

#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "ops/broadcast.h"
#include "ops/fixed_point.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {
namespace {

void expect_floats(const Signature& signature, std::size_t required, std::size_t optional = 0) {
  signature.expect_inputs(required, optional);
  signature.expect_outputs(1);
  for (const TensorType* input : signature.inputs) {
    if (input != nullptr) expect_dtype("each input", *input, {DataType::float32});
  }
  expect_dtype("the output", signature.output(), {DataType::float32});
}

double sum_of_squares(std::span<const double> values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

void quantized_l2_norm(const TensorType& x, std::int32_t y_zero, std::span<std::int32_t> line) {
  std::int64_t squares = 0;
  for (std::int32_t& value : line) {
    value -= x.zero_point();
    squares += std::int64_t{value} * value;
  }
  int halvings = 0;
  for (; squares > std::numeric_limits<std::int32_t>::max(); squares /= 4) ++halvings;
  FixedPointMultiplier inverse = fixed_point::inverse_root(static_cast<std::int32_t>(squares));
  inverse.exponent -= halvings;
  // TensorFlow Lite brings in the output's 128 at different points for the two types.
  const bool is_signed = x.dtype == DataType::int8;
  if (is_signed) inverse.exponent += 7;
  for (std::int32_t& value : line) {
    value =
        std::clamp(multiply_exact(is_signed ? value : value * 128, inverse), -128, 127) + y_zero;
  }
}

}  // namespace

void L2Norm::check(const Signature& signature) {
  using enum DataType;
  signature.expect_inputs(1);
  signature.expect_outputs(1);
  const TensorType& x = signature.input(0);
  expect_dtype("the input", x, {float32, int8, uint8});
  expect_dtype("the output", signature.output(), {x.dtype});
  if (x.dtype == float32) return;
  expect_per_tensor("the input", x);
  expect_same_meaning("the output", signature.output(),
                      TensorType::quantized(x.dtype, 1.0F / 128, x.dtype == int8 ? 0 : 128));
}

Shape L2Norm::infer(Operands inputs) const {
  resolve_axis(axis, inputs[0].shape.rank());
  return inputs[0].shape;
}

void L2Norm::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Operand& x = inputs[0];
  const Result& y = outputs[0];
  const Lines lines = Lines::along(x.shape, axis);
  if (x.dtype() == DataType::float32) {
    map_lines<double>(lines, x.as<float>(), y.as<float>(), [&](std::span<double> line) {
      const double length = maximum(std::sqrt(sum_of_squares(line)), double{epsilon});
      for (double& value : line) value /= length;
    });
    return;
  }
  dispatch<std::int8_t, std::uint8_t>(x.dtype(), [&]<class T>(T) {
    map_lines<std::int32_t>(lines, x.as<T>(), y.as<T>(), [&](std::span<std::int32_t> line) {
      quantized_l2_norm(*x.type, y.type->zero_point(), line);
    });
  });
}

void LocalResponseNorm::check(const Signature& signature) const {
  expect_floats(signature, 1);
  require(radius >= 0, "the radius must not be negative, got {}", radius);
}

Shape LocalResponseNorm::infer(Operands inputs) const {
  resolve_axis(axis, inputs[0].shape.rank());
  return inputs[0].shape;
}

std::int64_t LocalResponseNorm::operations(Operands /*inputs*/, const Shape& output) const {
  return checked_multiply(output.elements(),
                          2 * std::min(radius, Lines::along(output, axis).extent));
}

void LocalResponseNorm::evaluate(Operands inputs, Results outputs,
                                 const Evaluation& /*evaluation*/) const {
  const auto reach = static_cast<std::size_t>(radius);
  std::vector<double> original;
  const auto normalise = [&](std::span<double> line) {
    original.assign(line.begin(), line.end());
    for (std::size_t at = 0; at < line.size(); ++at) {
      const std::size_t first = at - std::min(at, reach);
      const std::size_t end = std::min(at + reach + 1, line.size());
      const double sum = sum_of_squares(std::span(original).subspan(first, end - first));
      line[at] *= std::pow(bias + alpha * sum, -beta);
    }
  };
  map_lines<double>(Lines::along(inputs[0].shape, axis), inputs[0].as<float>(),
                    outputs[0].as<float>(), normalise);
}

void MomentNorm::check(const Signature& signature) const {
  expect_floats(signature, 1, 2);
  require(group > 0, "a group must have 1 element or more, got {}", group);
}

Lines MomentNorm::lines(const Shape& x) const {
  const std::size_t first = resolve_axis(first_axis, x.rank());
  const std::size_t end = resolve_axis(last_axis, x.rank()) + 1;
  require(first < end, "axes {} to {} of {} are not in order", first_axis, last_axis, x);
  require(x.elements(end, x.rank()) % group == 0,
          "what follows axis {} of {} does not divide into groups of {}", last_axis, x, group);
  return {x.elements(0, first), x.elements(first, end), x.elements(end, x.rank())};
}

Shape MomentNorm::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  static_cast<void>(lines(x));
  for (const Operand& parameter : inputs.subspan(1)) {
    require(!parameter.present() || broadcast_shapes(x, parameter.shape) == x,
            "a scale or bias of shape {} does not broadcast to the input {}", parameter.shape, x);
  }
  return x;
}

void MomentNorm::evaluate(Operands inputs, Results outputs,
                          const Evaluation& /*evaluation*/) const {
  const Shape& x = inputs[0].shape;
  auto* y = outputs[0].as<float>();
  const auto [outer, extent, inner] = lines(x);
  std::vector<double> line(static_cast<std::size_t>(extent * group));
  const auto count = static_cast<double>(line.size());
  for (std::int64_t first = 0; first < outer * inner; first += group) {
    const auto place = [&, step = inner, start = first / inner * extent * inner + first % inner](
                           std::int64_t at) { return start + at / group * step + at % group; };
    for (std::int64_t at = 0; double& value : line) value = inputs[0].as<float>()[place(at++)];
    const double mean = std::accumulate(line.begin(), line.end(), 0.0) / count;
    for (double& value : line) value -= mean;
    const double deviation = std::sqrt(sum_of_squares(line) / count + epsilon);
    for (std::int64_t at = 0; const double value : line)
      y[place(at++)] = static_cast<float>(value / deviation);
  }
  const Operand& scale = optional_operand(inputs, 1);
  const Operand& bias = optional_operand(inputs, 2);
  const std::int64_t elements = x.elements();
  for (std::int64_t index = 0; index < elements; ++index) {
    if (scale.present()) y[index] *= scale.as<float>()[broadcast_source(index, x, scale.shape)];
    if (bias.present()) y[index] += bias.as<float>()[broadcast_source(index, x, bias.shape)];
  }
}

void BatchNorm::check(const Signature& signature) { expect_floats(signature, 5); }

Shape BatchNorm::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const std::int64_t channels = Lines::along(x, axis).extent;
  for (const Operand& parameter : inputs.subspan(1)) {
    require(parameter.shape.elements() == channels,
            "the scale, bias, mean and variance must have {} elements each for input {}, got {}",
            channels, x, parameter.shape);
  }
  return x;
}

void BatchNorm::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const auto normalise = [&](std::span<double> line) {
    for (std::size_t channel = 0; channel < line.size(); ++channel) {
      const auto input = [&](std::size_t index) {
        return double{inputs[index].as<float>()[channel]};
      };
      line[channel] =
          input(1) * (line[channel] - input(3)) / std::sqrt(input(4) + epsilon) + input(2);
    }
  };
  map_lines<double>(Lines::along(inputs[0].shape, axis), inputs[0].as<float>(),
                    outputs[0].as<float>(), normalise);
}

}  // namespace ranvier::ops
