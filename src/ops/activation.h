#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/tensor_type.h"

namespace ranvier::ops {

/// The activation that an operator applies to its own result: bounds on the real value.
struct Activation {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  static constexpr Activation none() { return {}; }
  static constexpr Activation relu() { return {.min = 0}; }
  static constexpr Activation relu1() { return {.min = -1, .max = 1}; }
  static constexpr Activation relu6() { return {.min = 0, .max = 6}; }

  /// NaN passes through.
  [[nodiscard]] constexpr float apply(float value) const {
    return std::min(std::max(value, min), max);
  }

  /// The stored values that the bounds leave to a tensor of an integer `type`.
  [[nodiscard]] IntegerRange stored_range(const TensorType& type) const;

  /// Throws unless the bounds are in order.
  void check() const;

  friend bool operator==(const Activation&, const Activation&) = default;
};

}  // namespace ranvier::ops
