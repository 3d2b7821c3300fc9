#pragma once

// What the tiles of 8-bit products share: how their operands are made, and their sums are stored.

#include "backends/cpu/kernels/loops/gemm_tiles.h"
#include "backends/cpu/kernels/loops/requantizer.h"

namespace ranvier::cpu::RANVIER_SET {

// Four vectors of sums narrow to one of bytes, so narrow tiles put several rows in it.
template <std::size_t vectors>
constexpr std::size_t rows_together = vectors > 2 ? 1 : 4 / vectors;

// Stores the rows from `first` on that are in `bytes`, as far as they are below `live`.
template <std::size_t vectors>
RANVIER_INLINE void store_together(U8 bytes, std::size_t first, std::size_t live,
                                   const GemmPanel& panel) {
  const auto store_row = [&](std::size_t row, U8 part) {
    store_bytes<vectors * lanes>(panel.y + static_cast<std::ptrdiff_t>(row) * panel.y_step, part,
                                 panel.columns);
  };
  store_row(first, bytes);
  if constexpr (rows_together<vectors> == 2) {
    if (first + 1 < live) store_row(first + 1, from_quarter<2>(bytes));
  } else if constexpr (rows_together<vectors> == 4) {
    if (first + 1 < live) store_row(first + 1, from_quarter<1>(bytes));
    if (first + 2 < live) store_row(first + 2, from_quarter<2>(bytes));
    if (first + 3 < live) store_row(first + 3, from_quarter<3>(bytes));
  }
}

template <std::size_t vectors>
[[gnu::noinline]] void store_part(U8 bytes, std::size_t first, std::size_t live, std::byte* y,
                                  std::ptrdiff_t y_step, std::size_t columns) {
  store_together<vectors>(bytes, first, live, {.columns = columns, .y = y, .y_step = y_step});
}

// The same for whole rows, whose bytes are as the packs leave them.
template <std::size_t vectors>
RANVIER_INLINE void store_packed(U8 packed, std::byte* y, std::ptrdiff_t y_step) {
#if defined(RANVIER_AVX2_SET)
  if constexpr (vectors == 2) {
    // Half of it has to cross the vector anyway, and a permutation would cross it again.
    const U32 words = as<U32>(packed);
    const auto low = __builtin_shufflevector(words, words, 0, 1, 2, 3);
    auto high = __builtin_shufflevector(words, words, 4, 5, 6, 7);
    asm("" : "+x"(high));
    store(y, __builtin_shufflevector(low, high, 0, 4, 1, 5));
    store(y + y_step, __builtin_shufflevector(low, high, 2, 6, 3, 7));
    return;
  }
#endif
  store_together<vectors>(gather_quarters(packed), 0, rows_together<vectors>,
                          {.columns = vectors * lanes, .y = y, .y_step = y_step});
}

// Stores the first `live` rows of a tile, which may be all of them.
template <class Rounder, std::size_t rows, std::size_t vectors>
RANVIER_INLINE void store_rows(const I32 (&sums)[rows][vectors], std::size_t live,
                               const GemmPanel& panel, const Rounder& requantizer) {
  constexpr std::size_t together = rows_together<vectors>;
  constexpr std::size_t quarters = 4 / together;
  constexpr std::size_t row_bytes = vectors * vector_bytes;
  RANVIER_UNROLL
  for (std::size_t first = 0; first < rows; first += together) {
    if (first >= live) break;
    I32 values[4];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < 4; ++index) {
      const std::size_t row = first + index / quarters;
      const std::size_t v = index % quarters;
      values[index] =
          row < rows && v < vectors
              ? requantizer.rescale(sums[row][v], panel.packed + row_bytes + v * vector_bytes,
                                    row_bytes)
              : values[0];
    }
    store_together<vectors>(gather_quarters(requantizer.narrow(values)), first, live, panel);
  }
}

template <class Rounder, std::size_t vectors>
RANVIER_INLINE void store_spilled(const I32 (*sums)[vectors], std::size_t live, GemmPanel panel,
                                  const Rounder& requantizer) {
  constexpr std::size_t together = rows_together<vectors>;
  for (std::size_t first = 0; first < live; first += together) {
    I32 part[together][vectors];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < together * vectors; ++index) {
      const std::size_t row = std::min(first + index / vectors, live - 1);
      part[index / vectors][index % vectors] = sums[row][index % vectors];
    }
    store_rows(part, live - first, panel, requantizer);
    if (first + together < live) panel.y += static_cast<std::ptrdiff_t>(together) * panel.y_step;
  }
}

// The longer and the rarer epilogues are shared by all tiles of a width.
template <std::size_t vectors>
[[gnu::noinline]] void finish_spilled(const I32 (*sums)[vectors], std::size_t live, GemmPanel panel,
                                      Epilogue epilogue) {
  using Kind = Epilogue::Kind;
  if (epilogue.kind == Kind::sums) {
    for (std::size_t row = 0; row < live; ++row, panel.y += panel.y_step) {
      for (std::size_t column = 0; column < panel.columns; column += lanes) {
        store_first(panel.y + column * lane_bytes, sums[row][column / lanes],
                    std::min(panel.columns - column, lanes));
      }
    }
    return;
  }
  if (has_split_factors(panel.packed, vectors * vector_bytes)) {
    store_spilled(sums, live, panel,
                  Requantizer<Kind::exact_bytes, Shortcut::split_factors>(epilogue));
  } else if (epilogue.kind == Kind::plain_exact_bytes) {
    store_spilled(sums, live, panel, Requantizer<Kind::plain_exact_bytes>(epilogue));
  } else if (epilogue.kind == Kind::reduced_exact_bytes) {
    store_spilled(sums, live, panel, Requantizer<Kind::reduced_exact_bytes>(epilogue));
  } else {
    store_spilled(sums, live, panel, Requantizer<Kind::exact_bytes>(epilogue));
  }
}

template <class Rounder, std::size_t vectors>
RANVIER_INLINE void finish_rows_by(const Rounder& rounder, const std::byte* sums,
                                   const I32 (&biases)[vectors], std::size_t count,
                                   GemmPanel panel) {
  constexpr std::size_t together = rows_together<vectors>;
  constexpr std::size_t row_bytes = vectors * vector_bytes;
  // Copies, which stores of bytes cannot change.
  constexpr std::size_t rows = header_rows(4);
  I32 header[rows][vectors];
  RANVIER_UNROLL
  for (std::size_t index = 0; index < rows * vectors; ++index) {
    header[index / vectors][index % vectors] =
        index < vectors ? biases[index] : load<I32>(panel.packed + index * vector_bytes);
  }
  const auto next_rows = [&]() __attribute__((always_inline)) {
    I32 values[4];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < 4; ++index, sums += vector_bytes) {
      const std::size_t v = index % vectors;
      values[index] =
          Rounder::rescale(add_wrapping(load<I32>(sums), header[0][v]),
                           reinterpret_cast<const std::byte*>(&header[1][v]), row_bytes);
    }
    return rounder.narrow(values);
  };
  const auto step = static_cast<std::ptrdiff_t>(together) * panel.y_step;
  if (panel.columns == vectors * lanes) {
    for (; count > together; count -= together, panel.y += step) {
      store_packed<vectors>(next_rows(), panel.y, panel.y_step);
    }
  }
  for (std::size_t row = 0; row < count; row += together)
    store_part<vectors>(gather_quarters(next_rows()), row, count, panel.y, panel.y_step,
                        panel.columns);
}

/// For rows of sums in memory, which lack their `biases`. It reads whole sets of `rows_together`.
template <std::size_t vectors>
[[gnu::noinline]] void finish_rows(const std::byte* sums, const I32 (&biases)[vectors],
                                   std::size_t count, const GemmPanel& panel,
                                   const Epilogue& epilogue) {
  using Kind = Epilogue::Kind;
  const auto by = [&](const auto& rounder) __attribute__((always_inline)) {
    finish_rows_by(rounder, sums, biases, count, copy_by_fields(panel));
  };
  if (epilogue.kind == Kind::plain_bytes) return by(Requantizer<Kind::plain_bytes>(epilogue));
  if (epilogue.only_offsets) return by(Requantizer<Kind::bytes, Shortcut::only_offsets>(epilogue));
  if (epilogue.kind == Kind::bytes) return by(Requantizer<Kind::bytes>(epilogue));
  if (epilogue.kind == Kind::plain_exact_bytes)
    return by(Requantizer<Kind::plain_exact_bytes>(epilogue));
  if (epilogue.kind == Kind::reduced_exact_bytes)
    return by(Requantizer<Kind::reduced_exact_bytes>(epilogue));
  if (epilogue.kind == Kind::exact_bytes) return by(Requantizer<Kind::exact_bytes>(epilogue));
  const GemmPanel to = copy_by_fields(panel);
  for (std::ptrdiff_t row = 0; std::cmp_less(row, count); ++row, sums += vectors * vector_bytes) {
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v) {
      if (v * lanes >= to.columns) break;
      store_first(to.y + row * to.y_step + v * vector_bytes,
                  add_wrapping(load<I32>(sums + v * vector_bytes), biases[v]),
                  std::min(to.columns - v * lanes, lanes));
    }
  }
}

template <std::size_t rows, std::size_t vectors>
RANVIER_INLINE void add_row_terms(I32 (&sums)[rows][vectors], std::size_t live, GemmPanel& panel) {
  if (dot_group != 4 || panel.addends == nullptr) return;
  RANVIER_UNROLL
  for (std::size_t row = 0; row < rows; ++row) {
    const std::byte* addend = panel.addends + std::min(row, live - 1) * lane_bytes;
    const I32 term = splat<I32>(load<std::int32_t>(addend));
    RANVIER_UNROLL
    for (I32& sum : sums[row]) sum = add_wrapping(sum, term);
  }
  panel.addends += live * lane_bytes;
}

/// For tiles whose rows are all there, and one way of rounding.
template <class Rounder>
class WholeTileOutput {
 public:
  using Sum = I32;
  using Operand = I32;
  static constexpr std::size_t group = dot_group;

  RANVIER_INLINE explicit WholeTileOutput(const Epilogue& epilogue) : requantizer_(epilogue) {}

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish(I32 (&sums)[rows][vectors], std::size_t /*live*/,
                             GemmPanel& panel) const {
    constexpr std::size_t together = rows_together<vectors>;
    constexpr std::size_t row_bytes = vectors * vector_bytes;
    add_row_terms(sums, rows, panel);
    // Before any store, so that each factor is read once.
    RANVIER_UNROLL
    for (std::size_t index = 0; index < rows * vectors; ++index) {
      I32& sum = sums[index % rows][index / rows];
      sum =
          Rounder::rescale(sum, panel.packed + row_bytes + index / rows * vector_bytes, row_bytes);
    }
    if (together > 1 && panel.y_step == vectors * lanes && panel.columns == vectors * lanes) {
      RANVIER_UNROLL
      for (std::size_t first = 0; first < rows; first += together) {
        store(panel.y + first * vectors * lanes, narrow_rows(sums, first));
      }
    } else {
      RANVIER_UNROLL
      for (std::size_t first = 0; first < rows; first += together) {
        store_together<vectors>(narrow_rows(sums, first), first, rows, panel);
      }
    }
    panel.y += static_cast<std::ptrdiff_t>(rows) * panel.y_step;
  }

 private:
  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE U8 narrow_rows(const I32 (&rescaled)[rows][vectors], std::size_t first) const {
    constexpr std::size_t quarters = 4 / rows_together<vectors>;
    I32 values[4];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < 4; ++index) {
      values[index] = rescaled[first + index / quarters][std::min(index % quarters, vectors - 1)];
    }
    return gather_quarters(requantizer_.narrow(values));
  }

  Rounder requantizer_;
};

class IntegerOutput {
  using Kind = Epilogue::Kind;

 public:
  using Sum = I32;
  using Operand = I32;
  static constexpr std::size_t group = dot_group;

  RANVIER_INLINE explicit IntegerOutput(const Epilogue& epilogue) : epilogue_(epilogue) {}

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish(I32 (&sums)[rows][vectors], std::size_t live, GemmPanel& panel) const {
    add_row_terms(sums, live, panel);
    if (has_raised_sums(epilogue_, panel.packed, vectors * vector_bytes)) {
      // Few rows would wait longer for the header's third row than they do for this.
      RANVIER_UNROLL
      for (std::size_t index = 0; index < rows * vectors; ++index)
        sums[index / vectors][index % vectors] -= as<I32>(splat<F32>(sum_raiser));
    }
    if (has_small_sums(epilogue_, panel.packed, vectors * vector_bytes)) {
      if (epilogue_.kind == Kind::plain_bytes) {
        store_rows(sums, live, panel,
                   Requantizer<Kind::plain_bytes, Shortcut::small_sums>(epilogue_));
      } else {
        store_rows(sums, live, panel, Requantizer<Kind::bytes, Shortcut::small_sums>(epilogue_));
      }
    } else if (epilogue_.kind == Kind::plain_bytes) {
      store_rows(sums, live, panel, Requantizer<Kind::plain_bytes>(epilogue_));
    } else if (epilogue_.kind == Kind::bytes) {
      store_rows(sums, live, panel, Requantizer<Kind::bytes>(epilogue_));
    } else if (dot_group == 2 && epilogue_.kind == Kind::sums && live == rows &&
               panel.columns == vectors * lanes) {
      // Winograd's products are shallow, and would feel the general way's loops.
      RANVIER_UNROLL
      for (std::ptrdiff_t row = 0; row < std::ptrdiff_t{rows}; ++row) {
        RANVIER_UNROLL
        for (std::size_t v = 0; v < vectors; ++v) {
          store(panel.y + row * panel.y_step + v * vector_bytes, sums[row][v]);
        }
      }
    } else {
      I32 spilled[rows][vectors];
      spill(sums, spilled);
      finish_spilled<vectors>(spilled, live, panel, epilogue_);
    }
    panel.y += static_cast<std::ptrdiff_t>(live) * panel.y_step;
  }

 private:
  Epilogue epilogue_;
};

/// Leaves whole vectors of raw sums.
struct SumOutput {
  using Sum = I32;
  using Operand = I32;
  static constexpr std::size_t group = dot_group;
  static constexpr bool leaves_sums = true;

  RANVIER_INLINE explicit SumOutput(const Epilogue& /*epilogue*/) {}

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish(I32 (&sums)[rows][vectors], std::size_t live, GemmPanel& panel) const {
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row, panel.y += panel.y_step) {
      if (row == live) break;
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) store(panel.y + v * vector_bytes, sums[row][v]);
    }
  }
};

/// For sets whose tiles leave no register for rounding: that waits for a block of rows.
template <std::size_t rows, std::size_t vectors>
void multiply_then_round(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue) {
  if (epilogue.kind == Epilogue::Kind::sums && panel.columns == vectors * lanes)
    return multiply_panel<SumOutput, rows, vectors>(a, panel, epilogue);
  constexpr std::int64_t block_rows = 96;
  static_assert(block_rows % rows == 0);
  I32 sums[block_rows][vectors];
  GemmPanel to_sums = copy_by_fields(panel);
  GemmPanel to_y = to_sums;
  to_sums.y = reinterpret_cast<std::byte*>(sums);
  to_sums.y_step = sizeof sums[0];
  for (std::int64_t first = 0; first < a.count; first += block_rows) {
    GemmRows block = first == 0 ? a : a.after(first);
    block.count = std::min(block.count, block_rows);
    multiply_panel<SumOutput, rows, vectors>(block, to_sums, epilogue);
    to_y.y = panel.y + first * panel.y_step;
    finish_rows<vectors>(to_sums.y, {}, static_cast<std::size_t>(block.count), to_y, epilogue);
  }
}

// With a fixed count, the compiler makes a few vector instructions of it.
template <class Operand>
RANVIER_INLINE void convert_operands(const std::uint8_t* __restrict from, std::size_t count,
                                     std::uint8_t sign_flip, Operand* __restrict to) {
  for (std::size_t at = 0; at < count; ++at)
    to[at] = static_cast<std::uint8_t>(from[at] ^ sign_flip);
}

template <class Operand>
void prepare_operands(const std::uint8_t* from, std::size_t count, std::uint8_t sign_flip,
                      std::byte* to) {
  auto* const operands = reinterpret_cast<Operand*>(to);
  if (count < vector_bytes) {
    convert_operands(from, count, sign_flip, operands);
    return;
  }
  // The last vector overlaps the one before it.
  const std::size_t last = count - vector_bytes;
  for (std::size_t at = 0; at < last; at += vector_bytes) {
    convert_operands(from + at, vector_bytes, sign_flip, operands + at);
  }
  convert_operands(from + last, vector_bytes, sign_flip, operands + last);
}

}  // namespace ranvier::cpu::RANVIER_SET
