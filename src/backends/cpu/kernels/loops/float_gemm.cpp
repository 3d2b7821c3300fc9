#include "backends/cpu/kernels/gemm.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/float_output.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// Adds up the `span` lanes of each column first.
template <std::size_t span>
class SpanOutput : public FloatOutput {
 public:
  RANVIER_INLINE explicit SpanOutput(const Epilogue& epilogue) : FloatOutput(epilogue) {}

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish(const F32 (&sums)[rows][vectors], std::size_t live,
                             GemmPanel& panel) const {
    constexpr std::size_t columns = vectors * lanes / span;
    // Short rows that follow each other in memory share their vectors.
    if constexpr (columns % lanes != 0 && rows >= 6) {
      if (live == rows && panel.columns == columns && panel.y_step == columns * lane_bytes) {
        static_assert(rows * columns <= GemmPanel::spare_slopes);
        F32 joined[1][rows * vectors];
        RANVIER_UNROLL
        for (std::size_t index = 0; index < rows * vectors; ++index)
          joined[0][index] = sums[index / vectors][index % vectors];
        auto row = added_up<span>(joined);
        finish_columns(row.sums, 1, rows * columns, panel);
        return advance(panel, rows);
      }
    }
    auto tile = added_up<span>(sums);
    FloatOutput::finish(tile.sums, live, panel);
  }

 private:
  template <std::size_t rows, std::size_t vectors>
  struct Tile {
    F32 sums[rows][vectors];
  };

  template <std::size_t left, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE static auto added_up(const F32 (&sums)[rows][vectors]) {
    constexpr std::size_t halves = (vectors + 1) / 2;
    if constexpr (left == 1) {
      Tile<rows, vectors> same;
      spill(sums, same.sums);
      return same;
    } else {
      F32 halved[rows][halves];
      RANVIER_UNROLL
      for (std::size_t index = 0; index < rows * halves; ++index) {
        const std::size_t v = index % halves * 2;
        halved[index / halves][v / 2] =
            add_pairs(sums[index / halves][v], sums[index / halves][v + 1 < vectors ? v + 1 : v]);
      }
      return added_up<left / 2>(halved);
    }
  }
};

template <std::size_t rows, std::size_t vectors, std::size_t span = 1>
constexpr FloatGemmKernel kernel() {
  constexpr std::size_t columns = vectors * lanes / span;
  FloatGemmKernel row{{.info = span == 1 ? kernel_info("f32_gemm_", rows, "x", columns)
                                         : kernel_info("f32_gemm_", rows, "x", columns, "k", span),
                       .rows = rows,
                       .columns = columns,
                       .group = 1,
                       .run = multiply_panel<SpanOutput<span>, rows, vectors, span>,
                       .span = span,
                       .vectors = vectors}};
  // With more registers, the widest panel has enough sums.
  if constexpr (vector_registers == 16 && vectors == 2 && span == 1) {
    row.run_row = multiply_row<FloatOutput, vectors>;
    row.row_panels = row_sums / vectors;
  }
  return row;
}

template <std::size_t registers>
constexpr auto kernels() {
  if constexpr (registers == 32 && lanes == 16) {
    return std::array{kernel<6, 4>(),    kernel<8, 3>(),       kernel<8, 2>(),    kernel<8, 1>(),
                      kernel<8, 3, 2>(), kernel<8, 2, 2>(),    kernel<8, 3, 4>(), kernel<8, 2, 4>(),
                      kernel<8, 1, 4>(), kernel<8, 1, lanes>()};
  } else if constexpr (registers == 32) {
    return std::array{kernel<6, 4>(), kernel<8, 3>(), kernel<8, 2>(), kernel<8, 1>(),
                      kernel<8, 1, lanes>()};
  } else if constexpr (lanes == 4) {
    return std::array{kernel<4, 2>(), kernel<4, 1>(), kernel<4, 1, lanes>()};
  } else {
    return std::array{kernel<6, 2>(),    kernel<4, 3>(),    kernel<8, 1>(),
                      kernel<6, 2, 2>(), kernel<6, 2, 4>(), kernel<8, 1, lanes>()};
  }
}

constexpr auto rows = kernels<vector_registers>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(FloatGemmKernel, rows);
