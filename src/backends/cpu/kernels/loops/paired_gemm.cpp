#include "backends/cpu/kernels/paired_gemm.h"

#include "base/arithmetic.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#if defined(RANVIER_PAIRS)
#include "backends/cpu/kernels/loops/float_output.h"
#include "backends/cpu/kernels/loops/in_order.h"
#include "backends/cpu/kernels/loops/pairing.h"
#endif

namespace ranvier::cpu::RANVIER_SET {
namespace {
#if defined(RANVIER_PAIRS)

constexpr std::size_t tile_rows = ScaledRows::tile_rows;
constexpr std::size_t most_vectors = vector_registers == 32 ? 4 : 2;

RANVIER_INLINE const RowHeader& header_of(const std::byte* row) {
  return *reinterpret_cast<const RowHeader*>(row);
}

RANVIER_INLINE const float* operands_of(const std::byte* row) {
  return reinterpret_cast<const float*>(row) + place_offset(0);
}

#if defined(RANVIER_AVX2_SET)
// All that a row does with two places. Ten sums and four weights leave two registers, and g++ only
// makes do with those if it sees no steps in between.
RANVIER_INLINE void add_pair_to_row(F32& plain, F32& paired, const float* x, F32 plain0, F32 plain1,
                                    F32 paired0, F32 paired1) {
  F32 sums[]{plain, paired};
  F32 x0;
  F32 x1;
  asm volatile(
      "vbroadcastss %4, %2\n\tvbroadcastss %5, %3\n\t"
      "vfmadd231ps %2, %6, %0\n\tvfmadd231ps %3, %7, %0\n\t"
      "vaddps %9, %2, %2\n\tvaddps %8, %3, %3\n\tvfmadd231ps %2, %3, %1"
      : "+x"(sums[0]), "+x"(sums[1]), "=&x"(x0), "=&x"(x1)
      : "m"(x[0]), "m"(x[1]), "x"(plain0), "x"(plain1), "x"(paired0), "x"(paired1));
  plain = sums[0];
  paired = sums[1];
}
#endif

// Two places in depth. The vectors that are paired come last.
template <std::size_t pair, std::size_t rows, std::size_t vectors>
RANVIER_INLINE void add_pair(F32 (&sums)[rows][vectors], const float* const (&x)[rows],
                             std::size_t place, const std::byte* weights) {
  constexpr auto order = [] {
    std::array<std::size_t, vectors> list{};
    for (std::size_t v = 0, plain = 0, paired = vectors; v < vectors; ++v)
      list[(pairing_of(vectors, v) >> pair % 2) % 2 == 1 ? --paired : plain++] = v;
    return list;
  }();
  // A short tile waits for them, and the CPU only fetches ahead what is read in order.
  using Weights = std::conditional_t<(rows < tile_rows), const volatile F32, const F32>;
  F32 w[2 * vectors];
  RANVIER_UNROLL
  for (std::size_t index = 0; index < 2 * vectors; ++index)
    w[index] = *reinterpret_cast<Weights*>(weights + (2 * pair * vectors + index) * vector_bytes);
  RANVIER_UNROLL
  for (std::size_t row = 0; row < rows; ++row) {
#if defined(RANVIER_AVX2_SET)
    constexpr std::size_t plain = order[0];
    constexpr std::size_t paired = order[1];
    add_pair_to_row(sums[row][plain], sums[row][paired], x[row] + place + 2 * pair, w[plain],
                    w[2 + plain], w[paired], w[2 + paired]);
#else
    const F32 x0 = splat<F32>(x[row][place + 2 * pair]);
    const F32 x1 = splat<F32>(x[row][place + 2 * pair + 1]);
    RANVIER_UNROLL
    for (std::size_t index = 0; index < vectors; ++index) {
      const std::size_t v = order[index];
      F32& sum = sums[row][v];
      if ((pairing_of(vectors, v) >> pair % 2) % 2 == 0) {
        accumulate_in_order(sum, x0, w[v]);
        accumulate_in_order(sum, x1, w[vectors + v]);
      } else {
        const F32 first = add_in_order(x0, w[vectors + v]);
        accumulate_in_order(sum, first, add_in_order(x1, w[v]));
      }
    }
#endif
  }
}

template <std::size_t rows, std::size_t vectors>
RANVIER_INLINE void add_turn(F32 (&sums)[rows][vectors], const float* const (&x)[rows],
                             std::size_t place, const std::byte* weights) {
  add_pair<0>(sums, x, place, weights);
  add_pair<1>(sums, x, place, weights);
  if constexpr (turn_places == 8) {
    add_pair<2>(sums, x, place, weights);
    add_pair<3>(sums, x, place, weights);
  }
}

template <std::size_t rows, std::size_t vectors>
RANVIER_INLINE void add_place(F32 (&sums)[rows][vectors], const float* const (&x)[rows],
                              std::size_t place, const std::byte* weights) {
  RANVIER_UNROLL
  for (std::size_t index = 0; index < rows * vectors; ++index) {
    F32& sum = sums[index / vectors][index % vectors];
    sum = multiply_add(splat<F32>(x[index / vectors][place]),
                       load<F32>(weights + index % vectors * vector_bytes), sum);
  }
}

template <std::size_t rows, std::size_t vectors>
RANVIER_INLINE void start_sums(F32 (&sums)[rows][vectors], const std::byte* row,
                               std::size_t row_step, const PairedPanel& panel) {
  RANVIER_UNROLL
  for (std::size_t index = 0; index < rows * vectors; ++index) {
    const std::size_t v = index % vectors;
    const std::size_t pairing = pairing_of(vectors, v);
    sums[index / vectors][v] =
        pairing == 0 ? F32{}
                     : load<F32>(panel.terms + v * vector_bytes) +
                           header_of(row + index / vectors * row_step).terms[pairing - 1];
  }
}

template <std::size_t rows, std::size_t vectors>
RANVIER_INLINE void scale_back(F32 (&sums)[rows][vectors], const std::byte* row,
                               std::size_t row_step, const std::byte* scales,
                               const std::byte* biases) {
  RANVIER_UNROLL
  for (std::size_t index = 0; index < rows * vectors; ++index) {
    const std::size_t at = index % vectors * vector_bytes;
    F32& sum = sums[index / vectors][index % vectors];
    const float scale = header_of(row + index / vectors * row_step).scale;
    sum = multiply_add(sum, load<F32>(scales + at) * scale, load<F32>(biases + at));
  }
}

// For interleaved rows. Offsets from the middle one fit a byte.
template <std::size_t rows>
RANVIER_INLINE void point_around(const float*& middle, const float* (&x)[rows]) {
  asm("" : "+r"(middle));  // Or g++ gives each row a pointer to advance.
  RANVIER_UNROLL
  for (std::size_t row = 0; row < rows; ++row) x[row] = middle + row * lanes - rows / 2 * lanes;
}

// Takes `count` rows from `row` on, and moves `panel` past them.
template <std::size_t rows, std::size_t vectors>
[[gnu::noinline]] void multiply_tiles(const ScaledRows& a, const std::byte* row, std::size_t count,
                                      PairedPanel& shared_panel, const Epilogue& epilogue) {
  constexpr std::size_t weight_bytes = vectors * vector_bytes;
  GemmPanel panel = copy_by_fields(shared_panel);
  const FloatOutput output(epilogue);
  const std::size_t row_bytes = a.row_bytes();
  const std::size_t row_step = row_step_of(row_bytes);
  const std::size_t depth = a.depth;
  const std::size_t paired_depth = depth - depth % turn_places;
  // The next panel comes from a slow cache while this one is used, and the tiles share out all the
  // fetching. For one row of the widest panels, the CPU does better by itself.
  auto ahead = reinterpret_cast<std::uintptr_t>(panel.weights) + shared_panel.next;
  const bool fetches = rows == tile_rows || (row == a.data && (rows > 1 || vectors < 4));
  const auto tiles = static_cast<std::uint32_t>((count + rows - 1) / rows);
  const std::size_t own_step =
      fetches ? (std::uint32_t{turn_places * weight_bytes} + tiles - 1) / tiles : 0;
  const std::size_t ahead_step =
      shared_panel.fetched != 0 ? shared_panel.fetched * turn_places : own_step;
  prefetch_rows<1, weight_bytes>(shared_panel.scales, 0);
  for (const std::byte* const end = row + count * row_bytes; row < end;
       row += rows * row_bytes, count -= rows) {
    const float* x[rows];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < rows; ++index)
      x[index] = operands_of(row + index * row_step);
    F32 sums[rows][vectors];
    start_sums(sums, row, row_step, shared_panel);
    if (panel.addends != nullptr) prefetch_rows<rows, weight_bytes>(panel.addends, panel.y_step);
    const std::byte* weights = panel.weights;
    const float* middle = x[rows / 2];
    std::size_t place = 0;
    for (; place < paired_depth; place += turn_places, weights += turn_places * weight_bytes) {
      prefetch<2>(ahead);
      for (std::size_t line = 64; line < ahead_step; line += 64) [[unlikely]]
        prefetch<2>(ahead + line);
      ahead += ahead_step;
      if constexpr (interleaves) {
        point_around(middle, x);
        add_turn(sums, x, 0, weights);
        middle += tile_rows * lanes;
      } else {
        asm("" : "+r"(place));  // Or g++ gives each row a pointer to advance.
        add_turn(sums, x, place, weights);
      }
    }
    if constexpr (interleaves) point_around(middle, x);
    for (; place < depth; ++place, weights += weight_bytes)
      add_place(sums, x, interleaves ? place % lanes : place, weights);
    scale_back(sums, row, row_step, shared_panel.scales, panel.packed);
    output.finish(sums, std::min(count, rows), panel);
  }
  shared_panel.y = panel.y;
  shared_panel.addends = panel.addends;
}

template <std::size_t vectors = most_vectors>
RANVIER_INLINE void multiply_regular(const ScaledRows& a, const std::byte* row, std::size_t count,
                                     PairedPanel& panel, const Epilogue& epilogue) {
  if constexpr (vectors > 2) {
    if (panel.vectors < vectors)
      return multiply_regular<vectors - 1>(a, row, count, panel, epilogue);
  }
  constexpr std::size_t short_rows = 2;
  const std::size_t rest = count % tile_rows > short_rows ? 0 : count % tile_rows;
  if (count > rest) multiply_tiles<tile_rows, vectors>(a, row, count - rest, panel, epilogue);
  row += (count - rest) * a.row_bytes();
  if (rest == short_rows) multiply_tiles<short_rows, vectors>(a, row, rest, panel, epilogue);
  if (rest == 1) multiply_tiles<1, vectors>(a, row, rest, panel, epilogue);
}

[[gnu::noinline]] void multiply_irregular(const ScaledRows& a, const std::byte* row,
                                          PairedPanel& panel, const Epilogue& epilogue) {
  GemmPanel part{.y_step = panel.y_step};
  for (std::size_t column = 0; column < panel.columns; column += lanes) {
    const std::size_t at = column * sizeof(float);
    F32 sum{};
    for (std::size_t place = 0; place < a.depth; ++place) {
      const F32 weights = load<F32>(panel.weights + place * panel.vectors * vector_bytes + at);
      sum = multiply_add(splat<F32>(reinterpret_cast<const float*>(row)[place_offset(place)]),
                         weights, sum);
    }
    F32 result[1][1]{
        {multiply_add(sum, load<F32>(panel.scales + at), load<F32>(panel.packed + at))}};
    part.columns = std::min(panel.columns - column, lanes);
    part.y = panel.y + at;
    if (panel.addends != nullptr) part.addends = panel.addends + at;
    if (panel.slopes != nullptr) part.slopes = panel.slopes + column;
    FloatOutput(epilogue).finish(result, 1, part);
  }
  panel.y += panel.y_step;
  if (panel.addends != nullptr) panel.addends += panel.y_step;
}

// The two sums that a row has in one panel would wait for each other, and for one stream of
// weights.
[[gnu::noinline, maybe_unused]] void multiply_last_row(const ScaledRows& a, PairedPanel* panels,
                                                       const Epilogue& epilogue) {
  constexpr std::size_t count = PairedPanel::together;
  constexpr std::size_t weight_bytes = 2 * vector_bytes;
  const std::byte* const row = a.data + row_offset(a.count - 1, a.row_bytes());
  const std::byte* weights[count];
  F32 sums[count][1][2];
  RANVIER_UNROLL
  for (std::size_t index = 0; index < count; ++index) {
    weights[index] = panels[index].weights;
    start_sums(sums[index], row, 0, panels[index]);
  }
  const float* x[]{operands_of(row)};
  std::size_t at = 0;
  for (std::size_t left = a.depth / turn_places; left > 0; --left) {
    for (std::size_t place = 0; place < turn_places; place += 4, at += 4 * weight_bytes) {
      RANVIER_UNROLL
      for (std::size_t index = 0; index < count; ++index)
        add_pair<0>(sums[index], x, place, weights[index] + at);
      RANVIER_UNROLL
      for (std::size_t index = 0; index < count; ++index)
        add_pair<1>(sums[index], x, place, weights[index] + at);
    }
    x[0] += place_offset(turn_places) - place_offset(0);
  }
  for (std::size_t place = 0; place < a.depth % turn_places; ++place, at += weight_bytes) {
    RANVIER_UNROLL
    for (std::size_t index = 0; index < count; ++index)
      add_place(sums[index], x, place, weights[index] + at);
  }
  F32 spilled[count][1][2];
  RANVIER_UNROLL
  for (std::size_t index = 0; index < count; ++index) spill(sums[index], spilled[index]);
  for (std::size_t index = 0; index < count; ++index) {
    scale_back(spilled[index], row, 0, panels[index].scales, panels[index].packed);
    FloatOutput(epilogue).finish(spilled[index], 1, panels[index]);
  }
}

// Of the first `count` rows.
void multiply_runs(const ScaledRows& a, std::size_t count, PairedPanel& panel,
                   const Epilogue& epilogue) {
  const std::size_t row_bytes = a.row_bytes();
  const auto is_regular = [&](std::size_t row) {
    return header_of(a.data + row_offset(row, row_bytes)).scale != RowHeader::irregular;
  };
  for (std::size_t first = 0, end = 0; first < count; first = end) {
    const std::byte* const row = a.data + row_offset(first, row_bytes);
    if (a.are_regular) end = count;
    // A run of rows cannot leave a tile that it began in the middle of.
    const std::size_t last =
        first % tile_rows == 0 ? count : std::min(count, round_up(first, tile_rows));
    while (end < last && is_regular(end)) ++end;
    if (end > first) {
      multiply_regular(a, row, end - first, panel, epilogue);
    } else {
      multiply_irregular(a, row, panel, epilogue);
      ++end;
    }
  }
}

void multiply_paired(const ScaledRows& a, std::span<PairedPanel> panels, const Epilogue& epilogue) {
  const bool shares_last_row = most_vectors == 2 && panels.size() == PairedPanel::together &&
                               a.are_regular && a.count % tile_rows == 1;
  for (PairedPanel& panel : panels)
    multiply_runs(a, a.count - (shares_last_row ? 1 : 0), panel, epilogue);
  if (shares_last_row) multiply_last_row(a, panels.data(), epilogue);
}

constexpr PairingCosts costs =
    lanes == 8 ? PairingCosts{0.82, 9, 4.5, 0, 0.86} : PairingCosts{0.73, 10, 2.5, 280, 0.8};

constexpr std::array paired_gemm_rows{PairedGemmKernel{
    kernel_info("f32_gemm_paired_", tile_rows, "x", most_vectors* lanes), most_vectors, costs,
    lanes * (28 << 10), weigh, scale_depth, balance, scale_rows, multiply_paired}};
#else
constexpr std::array<PairedGemmKernel, 0> paired_gemm_rows{};
#endif

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(PairedGemmKernel, paired_gemm_rows);
