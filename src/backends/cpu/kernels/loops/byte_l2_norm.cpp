// The L2 normalisation of rows of bytes.

#include "backends/cpu/kernels/normalize.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "ops/fixed_point.h"

// After every ordinary header.
#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/byte_lanes.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

void byte_l2(const ByteLines& shared_lines) {
  const ByteLines lines = shared_lines;
  const ByteWriter writer({.zero_point = 128, .sign_flip = lines.y_flip});
  for (std::size_t row = 0; row < lines.count; ++row) {
    const std::uint8_t* x = lines.x + row * lines.extent;
    I32 values[4];
    I32 squares{};
    for (std::size_t at = 0; at < lines.extent; at += vector_bytes) {
      widen_bytes(read_bytes(x + at, lines.extent - at, lines.x_flip, lines.x_zero_point), values);
      RANVIER_UNROLL
      for (const I32 value : values) {
        squares += (value - lines.x_zero_point) * (value - lines.x_zero_point);
      }
    }
    const auto inverse = ops::fixed_point::inverse_root(fold_lanes(squares, Add{})[0]);
    // The output's scale comes in where the reference loop has it.
    const int early_bits = lines.is_signed ? 0 : 7;
    const I32 exponent = splat<I32>(inverse.exponent + 7 - early_bits);
    for (std::size_t at = 0; at < lines.extent; at += vector_bytes) {
      const std::size_t bytes = std::min(lines.extent - at, vector_bytes);
      widen_bytes(load_bytes(x + at, bytes) ^ lines.x_flip, values);
      RANVIER_UNROLL
      for (I32& value : values) {
        value = multiply_exact((value - lines.x_zero_point) << early_bits,
                               splat<I32>(inverse.mantissa), exponent);
      }
      store_bytes(lines.y + row * lines.extent + at, writer.narrow(values), bytes);
    }
  }
}

constexpr std::array byte_l2_rows{ByteL2Kernel{{kernel_info("u8_l2_norm_rows"), byte_l2}}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(ByteL2Kernel, byte_l2_rows);
