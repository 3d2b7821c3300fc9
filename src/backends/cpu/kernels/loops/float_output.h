#pragma once

// Finishes the tiles of a matrix product whose sums are floats.

#include "backends/cpu/kernels/loops/gemm_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

class FloatOutput {
 public:
  using Sum = F32;
  using Operand = F32;
  static constexpr std::size_t group = 1;

  RANVIER_INLINE explicit FloatOutput(const Epilogue& epilogue) : epilogue_(epilogue) {}

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish(F32 (&sums)[rows][vectors], std::size_t live, GemmPanel& panel) const {
    finish_columns(sums, live, panel.columns, panel);
    advance(panel, live);
  }

 protected:
  RANVIER_INLINE static void advance(GemmPanel& panel, std::size_t rows) {
    const std::ptrdiff_t done = static_cast<std::ptrdiff_t>(rows) * panel.y_step;
    panel.y += done;
    if (panel.addends != nullptr) panel.addends += done;
  }

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish_columns(F32 (&sums)[rows][vectors], std::size_t live,
                                     std::size_t columns, const GemmPanel& panel) const {
    // With masks, the last vector may be part of one.
    if (columns < (has_masks ? (vectors - 1) * lanes : vectors * lanes)) [[unlikely]] {
      F32 spilled[rows][vectors];
      spill(sums, spilled);
      return finish_narrow(&spilled[0][0], live, vectors, columns, GemmPanel(panel), epilogue_.min,
                           epilogue_.max);
    }
    const std::size_t last = has_masks ? columns - (vectors - 1) * lanes : lanes;
    if (const std::byte* addends = panel.addends; addends != nullptr) {
      RANVIER_UNROLL
      for (std::size_t row = 0; row < rows; ++row, addends += row < live ? panel.y_step : 0) {
        RANVIER_UNROLL
        for (std::size_t v = 0; v < vectors; ++v)
          sums[row][v] +=
              load_first<F32>(addends + v * vector_bytes, v + 1 < vectors ? lanes : last);
      }
    }
    if (panel.slopes != nullptr) {
      RANVIER_UNROLL
      for (std::size_t index = 0; index < rows * vectors; ++index) {
        F32& sum = sums[index % rows][index / rows];
        sum = sloped(sum, load<F32>(panel.slopes + index / rows * lanes));
      }
    }
    const F32 low = splat<F32>(epilogue_.min);
    const F32 high = splat<F32>(epilogue_.max);
    std::byte* y = panel.y;
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row, y += panel.y_step) {
      if (row >= live) break;
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        store_first(y + v * vector_bytes, clamp(sums[row][v], low, high),
                    v + 1 < vectors ? lanes : last);
      }
    }
  }

 private:
  [[gnu::noinline]] static void finish_narrow(const F32* sums, std::size_t live,
                                              std::size_t vectors, std::size_t columns,
                                              const GemmPanel& panel, float low, float high) {
    const std::ptrdiff_t y_step = panel.y_step;
    for (std::size_t column = 0; column < columns; column += lanes) {
      const std::size_t count = std::min(columns - column, lanes);
      std::byte* const y = panel.y + column * sizeof(float);
      const std::byte* const addends = panel.addends;
      const float* const slopes = panel.slopes;
      for (std::size_t row = 0; row < live; ++row) {
        const std::ptrdiff_t at = static_cast<std::ptrdiff_t>(row) * y_step;
        F32 value = sums[row * vectors + column / lanes];
        if (addends != nullptr) value += load_first<F32>(addends + at + column * 4, count);
        if (slopes != nullptr) value = sloped(value, load<F32>(slopes + column));
        store_first(y + at, clamp(value, splat<F32>(low), splat<F32>(high)), count);
      }
    }
  }

  // Read anew for each tile. Copies would take two registers from the loop before.
  const Epilogue& epilogue_;
};

}  // namespace ranvier::cpu::RANVIER_SET
