#pragma once

// What convolutions and matrix products share: each output is a bias plus a sum of products of
// inputs and weights, brought to the output's scale and bounded by the activation.

#include <cstdint>
#include <optional>
#include <type_traits>
#include <vector>

#include "base/arithmetic.h"
#include "ops/activation.h"
#include "ops/operator.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {

/// Checks inputs (x, weights, optional bias) and one output: all float32, 8-bit with an int32 bias,
/// or int16 with int8 or int16 weights and an int32 or int64 bias. The weights may have a scale and
/// zero point for each output channel. Where `may_give_sums`, an int32 output gets the sums as they
/// are, whatever its scales.
void check_weighted_sum(const Signature& signature, const Activation& activation,
                        bool may_give_sums = false);

/// Checks that the bias has `channels` elements, and that per-channel weights vary along `axis`.
void check_output_channels(Operands inputs, std::size_t axis, std::int64_t channels);

/// TensorFlow Lite derives the two kinds' factors a last digit apart, which exact mode shows.
enum class Layer : std::uint8_t { convolution, matrix_product };

/// From the sum's scale to the output's. The weights' type must outlive it.
class SumFactors {
 public:
  SumFactors(const TensorType& x, const TensorType& weights, const TensorType& y, Layer layer);

  [[nodiscard]] double of_channel(std::int64_t channel) const {
    return with_weight_scale(weight_scales_[channel * scale_step_]);
  }
  [[nodiscard]] double with_weight_scale(float scale) const {
    return (in_float32_ ? static_cast<double>(x_scale_ * scale)
                        : static_cast<double>(x_scale_) * scale) /
           y_scale_;
  }

 private:
  const float* weight_scales_;
  std::int64_t scale_step_;
  float x_scale_;
  float y_scale_;
  bool in_float32_;
};

Rescale weighted_sum_rescale(const TensorType& x, const TensorType& weights, const TensorType& y,
                             std::int64_t channel, Layer layer = Layer::convolution);

/// How the sums of int16 inputs become int16. They have 64 bits, and meet a mantissa of 15 with one
/// rounding, in either mode. But in exact mode an int32 bias makes them wrap and round as those of
/// 8-bit inputs do, since that is what TensorFlow Lite does.
class Int16Sums {
 public:
  Int16Sums(Operands inputs, const TensorType& y, Rounding rounding, Layer layer);

  [[nodiscard]] bool wraps() const { return wraps_; }
  [[nodiscard]] std::int64_t biased(std::int64_t sum, std::int64_t channel) const;
  /// Unless it `wraps`, this is mantissa * 2^exponent, with an exponent from -46 to -1.
  [[nodiscard]] FixedPointMultiplier multiplier(std::int64_t channel) const;
  /// A result beyond int32 wraps.
  [[nodiscard]] std::int32_t rescale(std::int64_t sum, FixedPointMultiplier multiplier) const;
  /// The same for sums that do not wrap.
  static std::int32_t rescale_wide(std::int64_t sum, FixedPointMultiplier multiplier) {
    const std::uint64_t half = std::uint64_t{1} << (-multiplier.exponent - 1);
    return wrap_to_int32(static_cast<std::int64_t>(
                             wrapping(sum) * wrapping(std::int64_t{multiplier.mantissa}) + half) >>
                         -multiplier.exponent);
  }

 private:
  Operands inputs_;
  const TensorType* y_;
  Layer layer_;
  bool wraps_;
};

/// The arithmetic of a reference loop, for elements `X` and weights `W`.
template <class X, class W>
class WeightedSum {
 public:
  /// Floats are summed in double, so that the reference is the more accurate side of a comparison.
  using Sum = std::conditional_t<std::is_floating_point_v<X>, double, std::int64_t>;

  WeightedSum(Operands inputs, const Result& output, std::int64_t channels,
              const Activation& activation, Rounding rounding, Layer layer)
      : x_(inputs[0].as<X>()),
        weights_(inputs[1].as<W>()),
        bias_(optional_operand(inputs, 2).as<Bias>()),
        y_(output.as<X>()),
        sums_(output.dtype() == DataType::int32 ? output.as<std::int32_t>() : nullptr),
        weight_type_(inputs[1].type),
        x_zero_(inputs[0].type->zero_point()),
        y_zero_(output.type->zero_point()),
        activation_(activation),
        rounding_(rounding) {
    if constexpr (sizeof(X) == 2) {
      range_ = activation.stored_range(*output.type);
      wide_.emplace(inputs, *output.type, rounding, layer);
    } else if constexpr (std::is_integral_v<X>) {
      if (sums_ != nullptr) return;
      range_ = activation.stored_range(*output.type);
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        rescales_.push_back(
            weighted_sum_rescale(*inputs[0].type, *weight_type_, *output.type, channel, layer));
      }
    }
  }

  /// The sum of `count` products for `channel`, from the given elements on and `*_step` apart.
  [[nodiscard]] Sum dot(std::int64_t channel, std::int64_t count, std::int64_t x_at,
                        std::int64_t x_step, std::int64_t weight_at,
                        std::int64_t weight_step) const {
    const Sum weight_zero = weight_type_->zero_point(channel);
    Sum sum = 0;
    for (std::int64_t k = 0; k < count; ++k) {
      sum += (Sum{x_[x_at + k * x_step]} - x_zero_) *
             (Sum{weights_[weight_at + k * weight_step]} - weight_zero);
    }
    return sum;
  }

  /// Finishes output element `index`, which belongs to `channel`.
  void store(std::int64_t index, std::int64_t channel, Sum sum) const {
    if (bias_ != nullptr && !wide_) sum += bias_[channel];
    if constexpr (sizeof(X) == 2) {
      if (!wide_) return;
      const std::int64_t value =
          wide_->rescale(wide_->biased(sum, channel), wide_->multiplier(channel)) + y_zero_;
      y_[index] = static_cast<X>(std::clamp(value, range_.min, range_.max));
    } else if constexpr (std::is_integral_v<X>) {
      if (sums_ != nullptr) {
        sums_[index] = wrap_to_int32(sum);
        return;
      }
      const Rescale& rescale = rescales_[static_cast<std::size_t>(channel)];
      const std::int64_t value = rescale.apply(wrap_to_int32(sum), rounding_) + y_zero_;
      y_[index] = static_cast<X>(std::clamp(value, range_.min, range_.max));
    } else {
      y_[index] = activation_.apply(static_cast<float>(sum));
    }
  }

 private:
  using Bias = std::conditional_t<std::is_floating_point_v<X>, float, std::int32_t>;

  const X* x_;
  const W* weights_;
  const Bias* bias_;
  X* y_;
  std::int32_t* sums_;  // In place of `y_`.
  const TensorType* weight_type_;
  Sum x_zero_;
  Sum y_zero_;
  Activation activation_;
  Rounding rounding_;
  IntegerRange range_;
  std::vector<Rescale> rescales_;
  std::optional<Int16Sums> wide_;
};

/// Calls `loop(weighted_sum)` with the `WeightedSum` for the operands' types.
template <class Loop>
void with_weighted_sum(Operands inputs, const Result& output, std::int64_t channels,
                       const Activation& activation, Rounding rounding, const Loop& loop,
                       Layer layer = Layer::convolution) {
  if (output.dtype() == DataType::float32) {
    loop(WeightedSum<float, float>(inputs, output, channels, activation, rounding, layer));
    return;
  }
  if (output.dtype() == DataType::int16) {
    dispatch<std::int8_t, std::int16_t>(inputs[1].dtype(), [&]<class W>(W) {
      loop(WeightedSum<std::int16_t, W>(inputs, output, channels, activation, rounding, layer));
    });
    return;
  }
  dispatch<std::int8_t, std::uint8_t>(inputs[0].dtype(), [&]<class X>(X) {
    dispatch<std::int8_t, std::uint8_t>(inputs[1].dtype(), [&]<class W>(W) {
      loop(WeightedSum<X, W>(inputs, output, channels, activation, rounding, layer));
    });
  });
}

}  // namespace ranvier::ops
