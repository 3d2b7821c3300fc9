#pragma once

// Functions of 32-bit fixed-point numbers, with the roundings of TensorFlow Lite's reference
// kernels. Qm has m integer bits and 31 - m fraction bits.

#include <cstdint>

#include "base/requantize.h"

namespace ranvier::ops::fixed_point {

/// e^x as Q0, for x <= 0 as Q5.
std::int32_t exp_of_negative(std::int32_t x);

/// 1 / x, for a positive integer x. The mantissa is in [2^30, 2^31).
FixedPointMultiplier reciprocal(std::int64_t x);

/// 1 / sqrt(x) for an integer x >= 0, where 0 counts as 1. The exponent is at most 0.
FixedPointMultiplier inverse_root(std::int32_t x);

}  // namespace ranvier::ops::fixed_point
