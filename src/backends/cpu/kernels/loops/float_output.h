#pragma once

// Finishes the tiles of a matrix product whose sums are floats.

#include "backends/cpu/kernels/loops/gemm_tiles.h"

namespace ranvier::cpu::RANVIER_SET {

class FloatOutput {
 public:
  using Sum = F32;
  using Operand = F32;
  static constexpr std::size_t group = 1;

  RANVIER_INLINE explicit FloatOutput(const Epilogue& epilogue)
      : min_(epilogue.min), max_(epilogue.max) {}

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish(const F32 (&sums)[rows][vectors], std::size_t live,
                             GemmPanel& panel) const {
    // With masks, the last vector may be part of one.
    if (panel.columns < (has_masks ? (vectors - 1) * lanes : vectors * lanes)) [[unlikely]] {
      F32 spilled[rows][vectors];
      spill(sums, spilled);
      finish_narrow(&spilled[0][0], live, vectors, GemmPanel(panel), min_, max_);
    } else if (panel.addends == nullptr) {
      finish_in_registers<false>(sums, live, panel);
    } else {
      finish_in_registers<true>(sums, live, panel);
    }
    advance(panel, live);
  }

 protected:
  RANVIER_INLINE static void advance(GemmPanel& panel, std::size_t rows) {
    const std::ptrdiff_t done = static_cast<std::ptrdiff_t>(rows) * panel.y_step;
    panel.y += done;
    if (panel.addends != nullptr) panel.addends += done;
  }

  /// Finishes `count` sums, which go `at` bytes into the tile.
  template <bool adds>
  RANVIER_INLINE void finish_vector(F32 sum, std::size_t count, std::ptrdiff_t at,
                                    const GemmPanel& panel) const {
    if constexpr (adds) sum += load_first<F32>(panel.addends + at, count);
    store_first(panel.y + at, clamp(sum, splat<F32>(min_), splat<F32>(max_)), count);
  }

 private:
  template <bool adds, std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish_in_registers(const F32 (&sums)[rows][vectors], std::size_t live,
                                          const GemmPanel& panel) const {
    const std::size_t last = has_masks ? panel.columns - (vectors - 1) * lanes : lanes;
    std::ptrdiff_t at = 0;
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row, at += panel.y_step) {
      if (row >= live) break;
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        finish_vector<adds>(sums[row][v], v + 1 < vectors ? lanes : last,
                            at + static_cast<std::ptrdiff_t>(v * vector_bytes), panel);
      }
    }
  }

  [[gnu::noinline]] static void finish_narrow(const F32* sums, std::size_t live,
                                              std::size_t vectors, const GemmPanel& panel,
                                              float low, float high) {
    const std::ptrdiff_t y_step = panel.y_step;
    for (std::size_t column = 0; column < panel.columns; column += lanes) {
      const std::size_t count = std::min(panel.columns - column, lanes);
      std::byte* const y = panel.y + column * sizeof(float);
      const std::byte* const addends = panel.addends;
      for (std::size_t row = 0; row < live; ++row) {
        const std::ptrdiff_t at = static_cast<std::ptrdiff_t>(row) * y_step;
        F32 value = sums[row * vectors + column / lanes];
        if (addends != nullptr) value += load_first<F32>(addends + at + column * 4, count);
        store_first(y + at, clamp(value, splat<F32>(low), splat<F32>(high)), count);
      }
    }
  }

  float min_;
  float max_;
};

}  // namespace ranvier::cpu::RANVIER_SET
