#pragma once

// Arithmetic on single values that the elementwise and reducing operators share.

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "base/requantize.h"
#include "base/tensor_type.h"

namespace ranvier::ops {

/// NaN if either is.
template <class T>
constexpr T maximum(T a, T b) {
  return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

template <class T>
constexpr T minimum(T a, T b) {
  return a < b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

/// For sums and products that may overflow: integers become unsigned, which wraps.
template <class T>
constexpr auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(value);
  } else {
    return value;
  }
}

/// To the nearest integer, with ties as `rounding` has them: to even, or else away from zero. It
/// saturates as `round_to_even` does.
std::int32_t round_real(float value, Rounding rounding);

/// Brings stored values from one per-tensor quantisation to another, saturating.
class Requantizer {
 public:
  Requantizer(const TensorType& from, const TensorType& to, Rounding rounding);

  [[nodiscard]] std::int32_t operator()(std::int32_t stored) const;

 private:
  Rescale rescale_;
  std::int32_t from_zero_;
  std::int32_t to_zero_;
  IntegerRange range_;
  Rounding rounding_;
};

/// For an operator that works on stored values: throws unless those of `type` mean what those of
/// `expected` do. Converters leave scales a last digit apart, which passes.
void expect_same_meaning(std::string_view role, const TensorType& type, const TensorType& expected);

/// Functions that give the same bits on every machine, as the C library's do not. They are good to
/// about 1e-14, so a result rounded to float32 is the correct one in all but the rarest case.
namespace portable {

double exp(double x);
double expm1(double x);
double log(double x);
double tanh(double x);
double erf(double x);
double erfc(double x);

}  // namespace portable
}  // namespace ranvier::ops
