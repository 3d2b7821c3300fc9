#pragma once

// The loops of a matrix product, for floats and integers alike. `Output` finishes a tile of sums.

#include "backends/cpu/kernels/loops/accumulate.h"

namespace ranvier::cpu::RANVIER_SET {

/// Copies a tile for code that needs it in memory, which leaves the tile itself in registers.
template <class Sum, std::size_t rows, std::size_t vectors>
RANVIER_INLINE void spill(const Sum (&sums)[rows][vectors], Sum (&spilled)[rows][vectors]) {
  RANVIER_UNROLL
  for (std::size_t index = 0; index < rows * vectors; ++index) {
    spilled[index / vectors][index % vectors] = sums[index / vectors][index % vectors];
  }
}

/// Walks the rows of a `GemmRows`, and stays on the last one, so a short tile reads nothing else.
class RowCursor {
 public:
  RANVIER_INLINE explicit RowCursor(const GemmRows& a)
      : row_(a.data),
        row_step_(a.row_step),
        line_gap_(a.line_step - (a.line_rows - 1) * a.row_step),
        line_rows_(a.line_rows == 0 ? a.count : a.line_rows),
        left_in_line_(line_rows_),
        left_(a.count) {}

  [[nodiscard]] RANVIER_INLINE std::int64_t left() const { return left_; }

  template <std::size_t count>
  RANVIER_INLINE void take(const std::byte* (&rows)[count]) {
    constexpr auto taken = static_cast<std::int64_t>(count);
    if (std::min(left_in_line_, left_) > taken) [[likely]] {
      RANVIER_UNROLL
      for (const std::byte*& row : rows) {
        row = row_;
        row_ += row_step_;
      }
      left_in_line_ -= taken;
      left_ -= taken;
      return;
    }
    RANVIER_UNROLL
    for (const std::byte*& row : rows) {
      row = row_;
      const bool ends_line = --left_in_line_ == 0;
      if (ends_line) left_in_line_ = line_rows_;
      if (--left_ > 0) row_ += ends_line ? line_gap_ : row_step_;
    }
  }

 private:
  const std::byte* row_;
  std::ptrdiff_t row_step_;
  std::ptrdiff_t line_gap_;
  std::int64_t line_rows_;
  std::int64_t left_in_line_;
  std::int64_t left_;
};

/// Multiplies rows by one panel that is `vectors` wide.
template <class Output, std::size_t vectors>
class PanelProduct {
  using Sum = typename Output::Sum;
  static constexpr std::size_t row_bytes = vectors * vector_bytes;

 public:
  RANVIER_INLINE PanelProduct(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue)
      : cursor_(a),
        segments_(a.segments),
        segment_bytes_(a.segment_bytes),
        panel_(panel),
        weights_(panel.packed + header_rows(Output::group) * row_bytes),
        ahead_(reinterpret_cast<std::uintptr_t>(weights_) +
               a.segments.size() * ((a.segment_bytes + lane_bytes - 1) / lane_bytes) * row_bytes),
        output_(epilogue) {}

  [[nodiscard]] RANVIER_INLINE std::int64_t rows_left() const { return cursor_.left(); }

  template <std::size_t rows>
  RANVIER_INLINE void run_tile() {
    const auto live = static_cast<std::size_t>(std::min<std::int64_t>(cursor_.left(), rows));
    const std::byte* a[rows];
    cursor_.take(a);
    Sum sums[rows][vectors];
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        sums[row][v] = load<Sum>(panel_.packed + v * vector_bytes);
      }
    }
    multiply(a, sums);
    if constexpr (vector_registers == 16 && Output::group != 1 && rows * vectors > 8) {
      // The loop needs every register. If the epilogue's needs are weighed with its own, g++ keeps
      // some sums in memory throughout, at half the speed.
      Sum spilled[rows][vectors];
      spill(sums, spilled);
      asm("" : "+m"(spilled));
      output_.finish(spilled, live, panel_);
    } else {
      output_.finish(sums, live, panel_);
    }
  }

 private:
  template <std::size_t rows>
  RANVIER_INLINE void multiply(const std::byte* (&a)[rows], Sum (&sums)[rows][vectors]) {
    const std::byte* weights = weights_;
    const std::size_t ahead_step = --prefetching_tiles_ >= 0 ? row_bytes / 4 : 0;
    const std::ptrdiff_t* segment = segments_.data();
    do {
      std::ptrdiff_t at = *segment;
      const std::ptrdiff_t end = at + static_cast<std::ptrdiff_t>(segment_bytes_);
      do {
        // The next panel, or the next layer's first, comes from a slow cache while this one is
        // used.
        __builtin_prefetch(reinterpret_cast<const void*>(ahead_), 0, 2);  // NOLINT(*-int-to-ptr)
        ahead_ += ahead_step;
        Sum w[vectors];
        RANVIER_UNROLL
        for (std::size_t v = 0; v < vectors; ++v) w[v] = load<Sum>(weights + v * vector_bytes);
        RANVIER_UNROLL
        for (std::size_t row = 0; row < rows; ++row) {
          const Sum operand = splat<Sum>(load<ElementOf<Sum>>(a[row] + at));
          RANVIER_UNROLL
          for (std::size_t v = 0; v < vectors; ++v) {
            sums[row][v] = accumulate(sums[row][v], operand, w[v]);
          }
        }
        weights += row_bytes;
        at += lane_bytes;
      } while (at < end);
    } while (++segment != segments_.data() + segments_.size());
  }

  RowCursor cursor_;
  std::span<const std::ptrdiff_t> segments_;
  std::size_t segment_bytes_;
  GemmPanel panel_;  // Its `y` and `addends` move on with each tile.
  const std::byte* weights_;
  std::uintptr_t ahead_;
  std::int64_t prefetching_tiles_ = 4;  // Each fetches a quarter of a panel.
  Output output_;
};

/// Full tiles of `rows`, and for what is left the smallest of three tiles that covers it.
template <class Output, std::size_t rows, std::size_t vectors>
void multiply_panel(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue) {
  constexpr std::int64_t half = (rows + 1) / 2;
  PanelProduct<Output, vectors> product(a, panel, epilogue);
  while (product.rows_left() > half) product.template run_tile<rows>();
  if (product.rows_left() > 1) {
    product.template run_tile<half>();
  } else if (product.rows_left() == 1) {
    product.template run_tile<1>();
  }
}

}  // namespace ranvier::cpu::RANVIER_SET
