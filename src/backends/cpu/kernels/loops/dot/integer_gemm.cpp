#include "backends/cpu/kernels/gemm.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/integer_output.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

using Operand = std::conditional_t<dot_group == 4, std::uint8_t, std::uint16_t>;

template <class Sum>
void sum_rows(const GemmRows& a, std::int32_t factor, std::int32_t* sums) {
  const Sum ones = as<Sum>(splat<U8>(1));
  const std::size_t whole = (a.segment_bytes - 1) / vector_bytes * vector_bytes;
  const std::size_t rest = a.segment_bytes - whole;
  const std::span<const std::ptrdiff_t> segments = a.segments;
  // The zeros after a segment's end have the offset taken off too.
  const auto excess =
      static_cast<std::uint32_t>(dot_offset * (vector_bytes - rest) * segments.size());
  for (RowCursor cursor(a); cursor.left() > 0; sums += 4) {
    const std::byte* rows[4];
    cursor.take(rows);
    Sum totals[4] = {};
    for (const std::ptrdiff_t segment : segments) {
      for (std::size_t at = 0; at < whole; at += vector_bytes) {
        RANVIER_UNROLL
        for (std::size_t row = 0; row < 4; ++row) {
          totals[row] = dot(totals[row], load<Sum>(rows[row] + segment + at), ones);
        }
      }
      RANVIER_UNROLL
      for (std::size_t row = 0; row < 4; ++row) {
        totals[row] =
            dot(totals[row], as<Sum>(load_bytes(rows[row] + segment + whole, rest)), ones);
      }
    }
    const U32 scaled = (as<U32>(sum_lanes(totals)) + excess) * static_cast<std::uint32_t>(factor);
    store_bytes<16>(sums, as<U8>(scaled), 16);
  }
}

template <std::size_t rows, std::size_t vectors>
constexpr IntegerGemmKernel kernel() {
  IntegerGemmKernel row{{kernel_info("q8_gemm_", rows, "x", vectors * lanes), rows, vectors * lanes,
                         dot_group, multiply_panel<IntegerOutput, rows, vectors>,
                         prepare_operands<Operand>}};
  if constexpr (dot_group == 4 && rows != 0) row.sum_rows = sum_rows<I32>;
  row.arrange = IntegerSteps::arrange<vectors>;
  return row;
}

template <std::size_t registers>
constexpr auto kernels() {
  if constexpr (set_isa == Isa::generic && registers == 16) {
    return std::array{kernel<2, 2>()};
  } else if constexpr (IntegerSteps::most_lanes == 4) {
    return std::array{kernel<4, 4>(), kernel<4, 3>(), kernel<8, 2>(), kernel<8, 1>()};
  } else if constexpr (lanes == 4) {
    return std::array{kernel<2, 4>(), kernel<4, 2>()};
  } else if constexpr (registers == 32) {
    return std::array{kernel<6, 4>(), kernel<8, 3>(), kernel<8, 2>(), kernel<8, 1>()};
  } else {
    return std::array{kernel<6, 2>(), kernel<8, 1>()};
  }
}

constexpr auto rows = kernels<vector_registers>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(IntegerGemmKernel, rows);
