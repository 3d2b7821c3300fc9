#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace ranvier {

/// For `value` >= 0 and `divisor` > 0.
template <std::integral T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

/// Sizes that come from a model go through these, which throw on overflow.
std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);

/// Two's complement arithmetic, as vector instructions do it.
constexpr std::int32_t wrap_to_int32(std::int64_t value) {
  return static_cast<std::int32_t>(value);
}

}  // namespace ranvier
