#include "ops/int16.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "ops/q15.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {
namespace {

constexpr float q15_scale = 1.0F / 32768;

// The logistic function at steps of 1/24, in 65536ths. Each knot is moved by half of what the
// straight piece after it is off in its middle.
const std::array<std::int32_t, 256>& sigmoid_knots() {
  static const auto knots = [] {
    const auto real = [](double step) { return 65536 / (1 + portable::exp(-step / 24)); };
    std::array<std::int32_t, 256> all{};
    for (double step = 0; std::int32_t& knot : all) {
      const double error = real(step + 0.5) - (real(step) + real(step + 1)) / 2;
      knot = static_cast<std::int32_t>(std::lround(real(step) + error / 2));
      step += 1;
    }
    all.back() = 65535;
    return all;
  }();
  return knots;
}

// `place` counts 2^`bits` to a knot. The result has those bits too.
std::int32_t sigmoid_between_knots(std::int64_t place, int bits, std::int32_t beyond) {
  const auto index = static_cast<std::size_t>(place >> bits);
  if (index >= 255) return beyond;
  const std::array<std::int32_t, 256>& knots = sigmoid_knots();
  return (knots[index] << bits) +
         static_cast<std::int32_t>(place & ((1 << bits) - 1)) * (knots[index + 1] - knots[index]);
}

}  // namespace

// The order of the operations is TensorFlow Lite's. The knots are moved as the sigmoid's are.
template <class Real, class Function>
Int16Curve::Int16Curve(Real x_scale, std::int32_t x_zero_point, Real y_scale,
                       const Function& function) {
  const auto stored = [](Real value) {
    return q15::saturate(round_real(static_cast<float>(std::round(value)), Rounding::exact));
  };
  const Real first = x_scale * static_cast<Real>(-32768 - x_zero_point);
  const Real last = x_scale * static_cast<Real>(32767 - x_zero_point);
  const Real step = (last - first) / 512;
  const Real steps_in_one = 65536 / (y_scale * 32767 + y_scale * 32768);
  const auto at = [&](Real place) -> Real { return function(place) * steps_in_one; };
  for (std::size_t index = 0; index < 512; ++index) {
    const Real place = first + static_cast<Real>(index) * step;
    const Real knot = std::round(at(place));
    const Real between = std::round((at(first + static_cast<Real>(index + 1) * step) + knot) / 2);
    const Real shift = std::round((between - std::round(at(place + step / 2))) / 2);
    knots_[index] = stored(std::isfinite(shift) ? knot - shift : knot);
  }
  knots_.back() = stored(at(last));
}

std::int32_t Int16Curve::operator()(std::int32_t stored) const {
  const auto index = static_cast<std::size_t>((stored + 32768) >> 7);
  return knots_[index] + (((knots_[index + 1] - knots_[index]) * (stored & 127) + 64) >> 7);
}

Int16Unary::Int16Unary(const Unary& op, const TensorType& x, const TensorType& y, Rounding rounding)
    : op_(op),
      x_scale_(x.scale()),
      y_scale_(y.scale()),
      rounding_(rounding),
      range_(op.function == Unary::Function::clamp ? op.bounds.stored_range(y) : range_of(y.dtype)),
      rescale_(Rescale::of(x.scale() / y.scale())),
      negative_rescale_(Rescale::of(x.scale() * std::abs(op.alpha) / y.scale())) {
  using enum Unary::Function;
  const Unary::Function function = op.function;
  if ((function == logistic || function == tanh) && y.scale() == q15_scale) {
    // It takes the input to 12288ths, in which the logistic function's knots are 512 apart.
    double factor = std::min(double{x.scale()} * 12288, 0x1p30);
    // TensorFlow Lite takes a scale that is within a thousandth of an octave of these for exact.
    for (const double usual : {3.0, function == tanh ? 6.0 : 3.0}) {
      if (rounding == Rounding::exact && factor > usual / 1.0006934 && factor < usual * 1.0006934)
        factor = usual;
    }
    for (; factor <= 32767.0 / 2 && sigmoid_shift_ <= 30; factor *= 2) ++sigmoid_shift_;
    sigmoid_factor_ = static_cast<std::int32_t>(factor);
  } else if (function == exp || function == log || function == rsqrt || function == gelu ||
             function == gelu_tanh) {
    curve_.emplace(x.scale(), 0, y.scale(), [&](float value) {
      if (value > 0 || (function != log && function != rsqrt)) return op.apply(value);
      return y.scale() * (function == log ? -32768.0F : 32767.0F);
    });
  }
}

std::int32_t Int16Unary::unbounded(std::int32_t x) const {
  using enum Unary::Function;
  if (curve_) return (*curve_)(x);
  if (sigmoid_factor_ != 0) {
    const std::int64_t place =
        (std::int64_t{x} * sigmoid_factor_ + ((std::int64_t{1} << sigmoid_shift_) >> 1)) >>
        sigmoid_shift_;
    // tanh(x) = 2 logistic(2 x) - 1
    if (op_.function == tanh) {
      const std::int32_t size = sigmoid_between_knots(std::abs(place), 8, 65535 << 8) - (1 << 23);
      return (place >= 0 ? 128 + size : 127 - size) >> 8;
    }
    const std::int32_t upper = sigmoid_between_knots(std::abs(place), 9, 32767 << 10);
    return (place >= 0 ? 512 + upper : 511 + (1 << 25) - upper) >> 10;
  }
  if (op_.function == abs) return rescale_.apply(std::abs(x), rounding_);
  if (op_.function == leaky_relu && x < 0)
    return negative_rescale_.apply(op_.alpha < 0 ? -x : x, rounding_);
  if (op_.function == clamp || op_.function == leaky_relu) return rescale_.apply(x, rounding_);
  return round_real(op_.apply(x_scale_ * static_cast<float>(x)) / y_scale_, rounding_);
}

std::int16_t Int16Unary::operator()(std::int16_t x) const {
  return static_cast<std::int16_t>(std::clamp<std::int64_t>(unbounded(x), range_.min, range_.max));
}

Int16Softmax::Int16Softmax(float beta, float scale)
    : to_curve_(FixedPointMultiplier::of(scale * beta / (10.0 / 65535))),
      widest_(std::max((1 << 30) >> std::max(to_curve_.exponent, 0), 1)) {}

std::int16_t Int16Softmax::power(std::int32_t gap) const {
  static const Int16Curve curve(10.0 / 65535, 32767, 2.0 / 65535, portable::exp);  // From -10 to 0.
  const std::int64_t place = multiply_exact(-std::min(gap, widest_), to_curve_);
  return static_cast<std::int16_t>(curve(q15::saturate(place + 32767)));
}

Int16Softmax::Normaliser Int16Softmax::normaliser(std::uint64_t sum) {
  static const Int16Curve reciprocal(1.0 / 65535, -32768, 2.0 / 65535,
                                     [](double rest) { return 1 / (1 + rest); });  // From 0 to 1.
  // sum = 2^shift * (1 + fraction)
  const int shift = static_cast<int>(std::bit_width(sum)) - 1;
  const auto fraction = static_cast<std::int64_t>((((sum << 17) >> shift) + 1) / 2) - 65536;
  return {reciprocal(q15::saturate(fraction - 32768)), shift};
}

void Int16Softmax::apply(const std::int16_t* x, std::int16_t* y, std::int64_t count,
                         std::int64_t step) const {
  const std::int64_t end = count * step;
  std::int32_t largest = x[0];
  for (std::int64_t at = 0; at < end; at += step) largest = std::max<std::int32_t>(largest, x[at]);
  std::uint64_t sum = 0;
  for (std::int64_t at = 0; at < end; at += step) {
    y[at] = power(largest - x[at]);
    sum += static_cast<std::uint64_t>(y[at]);
  }
  const auto [factor, shift] = normaliser(sum);
  for (std::int64_t at = 0; at < end; at += step)
    y[at] =
        q15::saturate((y[at] * std::int64_t{factor} + (std::int64_t{1} << (shift - 1))) >> shift);
}

void expect_symmetric(std::string_view role, const TensorType& type) {
  expect_per_tensor(role, type);
  require(type.zero_point() == 0, "{} must have a zero point of 0, got {}", role, type);
}

}  // namespace ranvier::ops
