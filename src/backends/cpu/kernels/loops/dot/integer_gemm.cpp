#include "backends/cpu/kernels/gemm.h"
#include "base/arithmetic.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/integer_output.h"
#include "backends/cpu/kernels/loops/narrow_steps.h"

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

RANVIER_INLINE GemmPanel panel_after(const GemmPanel& panel, std::int64_t rows) {
  GemmPanel rest = copy_by_fields(panel);
  rest.y += rows * panel.y_step;
  if (rest.addends != nullptr) rest.addends += rows * std::int64_t{lane_bytes};
  return rest;
}

// Shallow layers spend much of their time between the tiles' loops. So the whole tiles have a
// function for each common way of rounding, in which little is left to decide.
template <std::size_t rows, std::size_t vectors>
void multiply_by_rounding(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue) {
  // One vector is bound by its loads, and four have little to gain.
  using HalfFullSteps =
      std::conditional_t<vectors == 2 || vectors == 3, SharingSteps<I32>, IntegerSteps>;
  const auto multiply_any = multiply_panel<IntegerOutput, rows, vectors>;
  const std::int64_t whole = a.count / std::int64_t{rows} * std::int64_t{rows};
  if (whole == 0) return multiply_any(a, panel, epilogue);
  with_requantizer(
      epilogue, panel.packed, vectors * vector_bytes, [&]<class Rounder>(const Rounder&) {
        if constexpr (std::is_same_v<Rounder, AnyRequantizer>) {
          multiply_any(a, panel, epilogue);
        } else {
          using Output = WholeTileOutput<Rounder>;
          if (panel.columns <= vectors * lanes - lanes / 2) {
            multiply_whole_tiles<Output, rows, vectors, HalfFullSteps>(a, panel, epilogue);
          } else {
            multiply_whole_tiles<Output, rows, vectors, IntegerSteps>(a, panel, epilogue);
          }
          if (whole == a.count) return;
          multiply_any(a.after(whole), panel_after(panel, whole), epilogue);
        }
      });
}

template <std::size_t rows, std::size_t vectors>
constexpr IntegerGemmKernel kernel() {
  IntegerGemmKernel row{{kernel_info("q8_gemm_", rows, "x", vectors * lanes), rows, vectors * lanes,
                         dot_group, nullptr, prepare_operands<Operand>}};
  if constexpr (rescales_by_fma && rows != 0) {
    row.run = multiply_by_rounding<rows, vectors>;
  } else if constexpr (!is_arm(set_isa) && set_isa != Isa::generic && vector_registers == 16 &&
                       dot_group == 2 && rows != 0) {
    row.run = multiply_then_round<rows, vectors>;
  } else {
    row.run = multiply_panel<IntegerOutput, rows, vectors>;
  }
  if constexpr (dot_group == 4 && rows != 0) row.sum_rows = sum_rows<I32>;
  if constexpr (!is_arm(set_isa) && dot_group == 4 && vectors == vector_registers / 8) {
    row.run_row = multiply_row<IntegerOutput, vectors>;
    row.row_panels = row_sums / vectors;
  }
  row.rescales_by_fma = rescales_by_fma;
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

// It has one size of tile, since such layers have many rows or take no time.
template <std::size_t height, std::size_t span>
void multiply_narrow(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue) {
  std::int64_t done = 0;
  if constexpr (rescales_by_fma) {
    // Out of line, exact mode's rounding would take as long as the products.
    using Exact =
        WholeTileOutput<Requantizer<Epilogue::Kind::exact_bytes, Shortcut::split_factors>>;
    if (a.count >= std::int64_t{height} && epilogue.is_exact() &&
        has_split_factors(panel.packed, vector_bytes)) {
      multiply_whole_tiles<Exact, height, 1, NarrowSteps<span>>(a, panel, epilogue);
      done = a.count / std::int64_t{height} * std::int64_t{height};
    }
  }
  if (done == a.count) return;
  PanelProduct<IntegerOutput, 1, 1, NarrowSteps<span>> product(
      done == 0 ? a : a.after(done), panel_after(panel, done), epilogue,
      divide_up(static_cast<std::size_t>(a.count), height));
  while (product.rows_left() > 0) product.template run_tile<height>();
}

template <std::size_t height, std::size_t span>
constexpr NarrowGemmKernel narrow_kernel() {
  NarrowGemmKernel row{{kernel<height, 1>()}, lanes / span};
  row.info = kernel_info("q8_gemm_", height, "x", lanes / span, "k", span);
  row.run = multiply_narrow<height, span>;
  row.arrange = NarrowSteps<span>::arrange;
  return row;
}

template <std::size_t group>
constexpr auto narrow_kernels() {
  if constexpr (group == 4 && vector_bytes == 64) {
    return std::array{narrow_kernel<8, 4>(), narrow_kernel<8, 2>()};
  } else {
    return std::array<NarrowGemmKernel, 0>{};
  }
}

constexpr auto narrow_rows = narrow_kernels<dot_group>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(IntegerGemmKernel, rows);
RANVIER_KERNEL_ROWS(NarrowGemmKernel, narrow_rows);
