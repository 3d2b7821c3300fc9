#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "ranvier/builder.h"

namespace ranvier::test {

/// Makes the operands of a small operation on elements of one type. The 8-bit
/// and 16-bit integers are quantised.
struct ProbeOperands {
  [[nodiscard]] ElementType type(float scale = 1.0F / 128, std::int32_t int8_zero_point = 0) const;
  TensorId input(const Shape& shape) { return input(shape, type()); }
  TensorId input(const Shape& shape, const ElementType& element);
  TensorId constant(const Shape& shape) { return constant(shape, type()); }
  TensorId constant(const Shape& shape, const ElementType& element, int value = 0);
  TensorId bias(std::int64_t count);
  TensorId integers(const std::vector<std::int32_t>& values);
  TensorId image() { return input({1, 4, 4, 8}); }

  DataType dtype;
  ModelBuilder builder{};
};

/// A typical use of an operator.
struct Probe {
  std::string_view op;
  /// The case that it stands for. If that is an attribute, each of its choices is tried.
  std::string_view variant;
  /// All but the operator's name.
  Operation (*make)(ProbeOperands& operands);
};

std::span<const Probe> probes();

}  // namespace ranvier::test
