#include "ops/weighted_sum.h"

#include "base/error.h"

namespace ranvier::ops {
namespace {

constexpr float no_scale = 1;

}  // namespace

void check_weighted_sum(const Signature& signature, const Activation& activation,
                        bool may_give_sums) {
  using enum DataType;
  signature.expect_inputs(2, 1);
  signature.expect_outputs(1);
  activation.check();
  const TensorType& x = signature.input(0);
  const TensorType& weights = signature.input(1);
  expect_dtype("the input", x, {float32, int8, uint8, int16});
  if (x.dtype == int16) {
    expect_dtype("with an int16 input, the weight tensor", weights, {int8, int16});
    expect_dtype("the output", signature.output(), {int16});
    if (signature.has_input(2)) expect_dtype("the bias", signature.input(2), {int32, int64});
    expect_per_tensor("the input", x);
    expect_per_tensor("the output", signature.output());
    require(weights.is_quantized(), "the weights are {}, but have no scale", weights);
    return;
  }
  const bool gives_sums = may_give_sums && x.dtype != float32 && signature.output().dtype == int32;
  if (!gives_sums) expect_dtype("the output", signature.output(), {x.dtype});
  if (signature.has_input(2)) {
    expect_dtype("the bias", signature.input(2), {x.dtype == float32 ? float32 : int32});
  }
  if (x.dtype == float32) {
    expect_dtype("with a float32 input, the weight tensor", weights, {float32});
    return;
  }
  expect_dtype("with an 8-bit input, the weight tensor", weights, {int8, uint8});
  expect_per_tensor("the input", x);
  if (!gives_sums) expect_per_tensor("the output", signature.output());
  require(!gives_sums || activation == Activation::none(), "int32 sums have no activation");
  require(weights.is_quantized(), "the weights are {}, but have no scale", weights);
}

void check_output_channels(Operands inputs, std::size_t axis, std::int64_t channels) {
  const TensorType& weights = *inputs[1].type;
  require(!weights.is_per_channel() || weights.quantization.axis == axis,
          "the weights' scales must lie along the output channels, axis {}, not axis {}", axis,
          weights.quantization.axis);
  const Operand& bias = optional_operand(inputs, 2);
  require(!bias.present() || bias.shape.elements() == channels,
          "the bias must have {} elements, one for each output channel, got {}", channels,
          bias.shape);
}

SumFactors::SumFactors(const TensorType& x, const TensorType& weights, const TensorType& y,
                       Layer layer)
    : weight_scales_(weights.is_quantized() ? weights.quantization.scales.begin() : &no_scale),
      scale_step_(weights.is_per_channel() ? 1 : 0),
      x_scale_(x.scale()),
      y_scale_(y.scale()),
      // TensorFlow Lite multiplies the scales in float32, except in its per-channel kernels, which
      // also serve every int8 convolution.
      in_float32_(weights.dtype == DataType::uint8 ||
                  (layer == Layer::matrix_product && !weights.is_per_channel())) {}

Rescale weighted_sum_rescale(const TensorType& x, const TensorType& weights, const TensorType& y,
                             std::int64_t channel, Layer layer) {
  return Rescale::of(SumFactors(x, weights, y, layer).of_channel(channel));
}

Int16Sums::Int16Sums(Operands inputs, const TensorType& y, Rounding rounding, Layer layer)
    : inputs_(inputs), y_(&y), layer_(layer) {
  const Operand& bias = optional_operand(inputs, 2);
  wraps_ = rounding == Rounding::exact && bias.present() && bias.dtype() == DataType::int32;
}

std::int64_t Int16Sums::biased(std::int64_t sum, std::int64_t channel) const {
  const Operand& bias = optional_operand(inputs_, 2);
  if (!bias.present()) return sum;
  const std::int64_t term = bias.dtype() == DataType::int32 ? bias.as<std::int32_t>()[channel]
                                                            : bias.as<std::int64_t>()[channel];
  return static_cast<std::int64_t>(wrapping(sum) + wrapping(term));
}

FixedPointMultiplier Int16Sums::multiplier(std::int64_t channel) const {
  const FixedPointMultiplier full =
      weighted_sum_rescale(*inputs_[0].type, *inputs_[1].type, *y_, channel, layer_).multiplier;
  if (wraps_) return full;
  return {std::min(shift_right_rounding(full.mantissa, 16), 32767),
          std::min(full.exponent - 15, -1)};
}

std::int32_t Int16Sums::rescale(std::int64_t sum, FixedPointMultiplier multiplier) const {
  if (wraps_) return multiply_exact(wrap_to_int32(sum), multiplier);
  return rescale_wide(sum, multiplier);
}

}  // namespace ranvier::ops
