#pragma once

// Kernels that make each output element from one element of each of several inputs.

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "ops/binary.h"

namespace ranvier::cpu {

/// Rows of the inputs, and of their dense result, which may replace one whose elements have its
/// size.
struct BroadcastRows {
  static constexpr std::size_t max_inputs = 3;

  struct Input {
    const std::byte* data = nullptr;
    std::size_t row_step = 0;  ///< In bytes.
    bool is_spread = false;    ///< One element stands for the whole row.
  };

  std::array<Input, max_inputs> inputs{};
  std::byte* y = nullptr;
  std::size_t rows = 0;
  std::size_t width = 0;  ///< In elements.
};

/// The numbers of `ops::QuantizedBinary`, for unsigned bytes. Floats use only the epilogue.
struct BinaryArithmetic {
  /// With larger factors, a rescaled value might not fit a lane.
  static constexpr float largest_factor = 0x1p14F;

  struct Input {
    Rescale rescale;
    std::uint8_t zero_point = 0;
    std::uint8_t sign_flip = 0;
  };

  Input a;
  Input b;
  Rescale y_rescale;
  std::int32_t headroom = 0;
  bool has_one_type = false;  ///< Then a minimum or a maximum is one of the stored bytes.
  Epilogue epilogue;
};

struct BinaryKernel {
  KernelInfo info;
  ops::Binary::Function function;
  DataType dtype;  ///< uint8 stands for all bytes.
  void (*run)(const BinaryArithmetic& arithmetic, const BroadcastRows& rows);
};

/// What a comparison gives, 0 or 1, for each order of its operands.
struct Relation {
  std::int32_t if_less = 0;
  std::int32_t if_equal = 0;
  std::int32_t if_greater = 0;
  std::int32_t if_unordered = 0;
  /// For bytes. The factor is the scale.
  BinaryArithmetic::Input a{};
  BinaryArithmetic::Input b{};
};

struct CompareKernel {
  KernelInfo info;
  DataType dtype;  ///< uint8 stands for all bytes.
  void (*run)(const Relation& relation, const BroadcastRows& rows);
};

/// The inputs are those of `ops::Select`.
struct SelectKernel {
  KernelInfo info;
  std::size_t element_bytes;
  void (*run)(const BroadcastRows& rows);
};

}  // namespace ranvier::cpu
