#include "base/requantize.h"

#include <cmath>

namespace ranvier {

FixedPointMultiplier FixedPointMultiplier::of(double real) {
  constexpr std::int64_t one = std::int64_t{1} << 31;
  constexpr int max_exponent = 30;
  if (!(real > 0)) return {};
  int exponent = 0;
  const double fraction = std::frexp(std::min(real, 0x1p31), &exponent);
  std::int64_t mantissa = std::llround(fraction * static_cast<double>(one));
  if (mantissa == one) {
    mantissa /= 2;
    ++exponent;
  }
  if (exponent < -31) return {};
  if (exponent > max_exponent) return {std::numeric_limits<std::int32_t>::max(), max_exponent};
  return {static_cast<std::int32_t>(mantissa), exponent};
}

Rescale Rescale::of(double real) {
  // The bounds change no result. They keep infinities and denormals out of the kernels.
  return {static_cast<float>(std::clamp(real, 0x1p-64, 0x1p64)), FixedPointMultiplier::of(real)};
}

}  // namespace ranvier
