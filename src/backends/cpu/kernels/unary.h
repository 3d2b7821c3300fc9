#pragma once

// Kernels that make each output element from one input element. Where the two have one size, they
// may work in place.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "ops/unary.h"

namespace ranvier::cpu {

struct FloatUnaryKernel {
  enum class Form : std::uint8_t {
    plain,
    times_input,  ///< x f(x), as in the swish.
    mish,         ///< x tanh(f(x)), where f is the softplus.
  };

  KernelInfo info;
  ops::Unary::Function function;
  void (*run)(const ops::Unary& op, const float* x, float* y, std::size_t count);
  Form form = Form::plain;
};

/// y = clamp(x ^ x_flip, low, high) ^ y_flip
struct ByteClamp {
  std::uint8_t x_flip = 0;
  std::uint8_t low = 0;
  std::uint8_t high = 255;
  std::uint8_t y_flip = 0;
};

struct ByteClampKernel {
  KernelInfo info;
  void (*run)(const ByteClamp& bounds, const std::uint8_t* x, std::uint8_t* y, std::size_t count);
};

struct ByteTableKernel {
  static constexpr bool uses_dot = true;  ///< Most CPUs with AVX-512 VNNI also permute bytes.

  KernelInfo info;
  void (*run)(const ops::ByteTable& table, const std::uint8_t* x, std::uint8_t* y,
              std::size_t count);
  /// For `rows` of `length` bytes, which follow each other in `x` and are `y_step` apart in `y`.
  void (*run_rows)(const ops::ByteTable& table, const std::uint8_t* x, std::uint8_t* y,
                   std::size_t length, std::size_t rows, std::ptrdiff_t y_step);
};

}  // namespace ranvier::cpu
