#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/tensor_type.h"

namespace ranvier {

/// An input of an operator.
struct Operand {
  const TensorType* type = nullptr;  ///< Null for an optional input that is left out.
  Shape shape;
  /// In `infer`, only the inputs that the operator names in `shape_reads` are sure to have data.
  const void* data = nullptr;

  [[nodiscard]] bool present() const { return type != nullptr; }
  [[nodiscard]] DataType dtype() const { return type->dtype; }
  [[nodiscard]] std::size_t bytes() const { return byte_size(dtype(), shape); }
  template <class T>
  [[nodiscard]] const T* as() const {
    return static_cast<const T*>(data);
  }
  /// The elements of an integer tensor, such as axes or a shape.
  [[nodiscard]] std::vector<std::int64_t> integers() const;
};

/// An output of an operator, with the shape that `infer` gave. It never overlaps an input.
struct Result {
  const TensorType* type = nullptr;
  Shape shape;
  void* data = nullptr;

  [[nodiscard]] DataType dtype() const { return type->dtype; }
  [[nodiscard]] std::size_t bytes() const { return byte_size(dtype(), shape); }
  template <class T>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(data);
  }
};

using Operands = std::span<const Operand>;
using Results = std::span<const Result>;

/// Input number `index`, or an absent one if the list ends before it.
const Operand& optional_operand(Operands inputs, std::size_t index);

/// Counts a negative `axis` from the end, and throws if it is out of range.
std::size_t resolve_axis(std::int64_t axis, std::size_t rank);

}  // namespace ranvier
