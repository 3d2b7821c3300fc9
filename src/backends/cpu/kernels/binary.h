#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "ops/binary.h"

namespace ranvier::cpu {

/// Rows of two operands, and of their dense result, which may replace either.
struct BinaryRows {
  struct Input {
    const std::byte* data = nullptr;
    std::size_t row_step = 0;  ///< In bytes.
    bool is_spread = false;    ///< One element stands for the whole row.
  };

  Input a;
  Input b;
  std::byte* y = nullptr;
  std::size_t rows = 0;
  std::size_t row_bytes = 0;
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
  Epilogue epilogue;
};

struct BinaryKernel {
  KernelInfo info;
  ops::Binary::Function function;
  bool takes_floats;
  void (*run)(const BinaryArithmetic& arithmetic, const BinaryRows& rows);
};

}  // namespace ranvier::cpu
