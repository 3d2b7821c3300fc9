#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernel_table.h"
#include "base/requantize.h"

namespace ranvier::cpu {

/// How bytes stand for real numbers.
struct ByteCode {
  float scale = 1;
  std::uint8_t zero_point = 0;  ///< As an unsigned byte.
  Rounding rounding = Rounding::nearest_even;
  std::uint8_t sign_flip = 0;
};

/// Between float32 and another type.
struct ConvertKernel {
  enum class Kind : std::uint8_t {
    quantize,
    dequantize,
    to_float16,
    to_float32,
    // These are `ops::Cast`.
    to_uint8,
    to_int16,
    to_int32,
    from_int16,
  };

  KernelInfo info;
  Kind kind;
  void (*run)(const ByteCode& code, const void* x, void* y, std::size_t count);
};

}  // namespace ranvier::cpu
