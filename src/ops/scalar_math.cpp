#include "ops/scalar_math.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "ops/signature.h"

namespace ranvier::ops {

std::int32_t round_real(float value, Rounding rounding) {
  return round_to_even(rounding == Rounding::exact ? std::round(value) : value);
}

Requantizer::Requantizer(const TensorType& from, const TensorType& to, Rounding rounding)
    : rescale_(Rescale::of(static_cast<double>(from.scale()) / to.scale())),
      from_zero_(from.zero_point()),
      to_zero_(to.zero_point()),
      range_(range_of(to.dtype)),
      rounding_(rounding) {}

std::int32_t Requantizer::operator()(std::int32_t stored) const {
  const auto centred = static_cast<std::int32_t>(std::int64_t{stored} - from_zero_);
  const std::int64_t value = std::int64_t{rescale_.apply(centred, rounding_)} + to_zero_;
  return static_cast<std::int32_t>(std::clamp(value, range_.min, range_.max));
}

void expect_same_meaning(std::string_view role, const TensorType& type,
                         const TensorType& expected) {
  expect_dtype(role, type, {expected.dtype});
  require(!type.is_per_channel() && !expected.is_per_channel(),
          "{} and the input must have one scale each, got {} and {}", role, type, expected);
  require(type.zero_point() == expected.zero_point() &&
              std::abs(type.scale() - expected.scale()) <= 1e-4F * expected.scale(),
          "{} must be {}, got {}", role, expected, type);
}

namespace portable {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
// Beyond it the error function's continued fraction converges sooner than its series.
constexpr double erf_series_limit = 2;

// e^x - 1 for |x| <= 0.35, by its Taylor series.
double expm1_near_zero(double x) {
  static constexpr auto inverse_factorials = [] {
    std::array<double, 13> terms{};
    double term = 1;
    for (std::size_t n = 1; n <= terms.size(); ++n) {
      terms[terms.size() - n] = term /= static_cast<double>(n);
    }
    return terms;
  }();
  double sum = 0;
  for (const double term : inverse_factorials) sum = (sum + term) * x;
  return sum;
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (std::abs(x) > 700) return x > 0 ? infinity : 0;
  const double twos = std::floor(x * std::numbers::log2e + 0.5);
  const auto power = std::bit_cast<double>((static_cast<std::int64_t>(twos) + 1023) << 52);
  return (1 + expm1_near_zero(x - twos * std::numbers::ln2)) * power;
}

double expm1(double x) { return std::abs(x) <= 0.35 ? expm1_near_zero(x) : exp(x) - 1; }

double log(double x) {
  if (x == 0) return -infinity;
  if (!(x > 0)) return std::numeric_limits<double>::quiet_NaN();
  if (x == infinity) return x;
  int twos = 0;
  double fraction = std::frexp(x, &twos);
  if (fraction < std::numbers::sqrt2 / 2) {
    fraction *= 2;
    --twos;
  }
  // log(f) = 2 atanh((f - 1) / (f + 1))
  const double ratio = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int odd = 21; odd > 0; odd -= 2) sum = sum * ratio * ratio + 1.0 / odd;
  return 2 * ratio * sum + twos * std::numbers::ln2;
}

double tanh(double x) {
  const double fall = expm1(-2 * std::abs(x));
  return std::copysign(fall / (2 + fall), x);
}

double erf(double x) {
  if (std::abs(x) > erf_series_limit) return std::copysign(1 - erfc(std::abs(x)), x);
  double sum = 1;
  for (int odd = 71; odd > 1; odd -= 2) sum = 1 + sum * 2 * x * x / odd;
  return 2 * std::numbers::inv_sqrtpi * x * exp(-x * x) * sum;
}

double erfc(double x) {
  if (!(x > erf_series_limit)) return 1 - erf(x);
  double denominator = x;
  for (int level = 60; level > 0; --level) denominator = x + level / (2 * denominator);
  return std::numbers::inv_sqrtpi * exp(-x * x) / denominator;
}

}  // namespace portable
}  // namespace ranvier::ops
