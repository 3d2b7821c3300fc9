#include "base/requantize.h"

#include <bit>

namespace ranvier {

FixedPointMultiplier FixedPointMultiplier::of(double real) {
  constexpr std::int64_t one = std::int64_t{1} << 31;
  constexpr int max_exponent = 30;
  if (!(real > 0)) return {};
  // As frexp and llround would, which are slow for a model's tens of thousands of channels.
  constexpr std::int64_t hidden_bit = std::int64_t{1} << 52;
  const auto bits = std::bit_cast<std::int64_t>(std::min(real, 0x1p31));
  int exponent = static_cast<int>(bits >> 52) - 1022;
  std::int64_t mantissa = (hidden_bit + bits % hidden_bit + (1 << 21)) >> 22;
  if (mantissa == one) {
    mantissa /= 2;
    ++exponent;
  }
  if (exponent < -31) return {};
  if (exponent > max_exponent) return {std::numeric_limits<std::int32_t>::max(), max_exponent};
  return {static_cast<std::int32_t>(mantissa), exponent};
}

Rescale Rescale::of(double real) { return {factor_of(real), FixedPointMultiplier::of(real)}; }

}  // namespace ranvier
