#include "backends/cpu/kernels/sifted_gemm.h"

#include "base/arithmetic.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/integer_output.h"
#if defined(RANVIER_AVX2_SET)
#include "backends/cpu/kernels/loops/sifting.h"
#endif

namespace ranvier::cpu::RANVIER_SET {
namespace {
#if defined(RANVIER_AVX2_SET)

// A row of lanes becomes one of their even bytes and one of their odd ones, as `widen_rows` orders
// the operands.
template <std::size_t vectors>
void widen_weights(const std::byte* from, std::size_t bytes, std::int32_t zero, std::byte* to) {
  constexpr std::size_t row_bytes = vectors * vector_bytes;
  const U16 offset = splat<U16>(static_cast<std::uint16_t>(zero));
  for (std::size_t row = 0; row < bytes; row += row_bytes) {
    RANVIER_UNROLL
    for (std::size_t at = 0; at < row_bytes; at += vector_bytes) {
      const U16 weights = load<U16>(from + row + at);
      store(to + 2 * row + at, (weights & 0xFF) - offset);
      store(to + 2 * row + row_bytes + at, (weights >> 8) - offset);
    }
  }
}

// The next panel, or the next layer's first, comes from a slow cache while this one is used. The
// tiles share out the fetching.
struct Lookahead {
  std::uintptr_t address;
  std::size_t step;  // For two lanes.
};

template <bool joins, std::size_t rows, std::size_t vectors>
RANVIER_INLINE void add_two_lanes(I32 (&sums)[rows][vectors], const std::byte* operands,
                                  std::size_t row_step, const std::byte* weights) {
  constexpr std::size_t count = joins ? 2 : 1;
  RANVIER_UNROLL
  for (std::size_t first = 0; first < 2; first += count) {
    I32 w[vectors][count];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < count * vectors; ++index, weights += vector_bytes)
      w[index % vectors][index / vectors] = load<I32>(weights);
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      I32 repeated[count];
      RANVIER_UNROLL
      for (std::size_t lane = 0; lane < count; ++lane)
        repeated[lane] =
            load_repeated<I32, 1>(operands + row * row_step + (first + lane) * lane_bytes);
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        if constexpr (joins) {
          sums[row][v] = dot_joined(sums[row][v], w[v], repeated);
        } else {
          sums[row][v] = dot_small(sums[row][v], w[v][0], repeated[0]);
        }
      }
    }
  }
}

// Stores the sums of the whole tiles from `first` to `end`, and returns where they end. Nothing is
// rounded here, so that the loop has every register.
template <bool joins, std::size_t rows, std::size_t vectors>
[[gnu::noinline]] std::size_t sum_tiles(const SiftedRows& a, const std::byte* weights,
                                        std::size_t first, std::size_t end, Lookahead& lookahead) {
  constexpr std::size_t row_bytes = vectors * vector_bytes;
  const std::size_t row_step = a.lanes * lane_bytes;
  const std::byte* const weights_end = weights + a.lanes * row_bytes;
  const std::byte* operands = a.operands + first * row_step;
  std::byte* to = a.sums + first * row_bytes;
  const std::int32_t* terms = a.terms + first;
  const std::size_t last = end - (end - first) % rows;
  Lookahead ahead = lookahead;
  for (const std::int32_t* const terms_end = a.terms + last; terms != terms_end; terms += rows) {
    I32 sums[rows][vectors];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < rows * vectors; ++index)
      sums[index / vectors][index % vectors] = splat<I32>(terms[index / vectors]);
    const std::byte* next = weights;
    do {
      prefetch<(rows < SiftedRows::tile_rows ? 3 : 2)>(ahead.address);
      if (rows < SiftedRows::tile_rows && vectors > 1) prefetch(ahead.address + 64);
      ahead.address += ahead.step;
      add_two_lanes<joins>(sums, operands, row_step, next);
      operands += 2 * lane_bytes;
      next += 2 * row_bytes;
    } while (next != weights_end);
    operands += (rows - 1) * row_step;
    RANVIER_UNROLL
    for (std::size_t index = 0; index < rows * vectors; ++index, to += vector_bytes)
      store(to, sums[index / vectors][index % vectors]);
  }
  lookahead = ahead;
  return last;
}

template <std::size_t vectors>
RANVIER_INLINE void add_set_aside(const SiftedRows& a, const std::byte* weights) {
  constexpr std::size_t row_bytes = vectors * vector_bytes;
  // Each widens one pair of every lane.
  static constexpr U32 halves[2] = {U32{0, 4, 8, 12, 0, 4, 8, 12} * 0x10001 + 0x80018000,
                                    U32{0, 4, 8, 12, 0, 4, 8, 12} * 0x10001 + 0x80038002};
  std::byte* const sums = a.sums;
  for (const SetAsidePair& pair : std::span(a.set_aside, a.set_aside_count)) {
    const I32 operands = splat<I32>(load<std::int32_t>(pair.operands));
    const U8 half = as<U8>(halves[pair.half]);
    const std::byte* const from = weights + pair.lane * row_bytes;
    std::byte* const to = sums + pair.row * row_bytes;
    RANVIER_UNROLL
    for (std::size_t at = 0; at < row_bytes; at += vector_bytes) {
      store(to + at,
            dot_from(load<I32>(to + at), operands, as<I32>(pick_bytes(load<U8>(from + at), half))));
    }
  }
}

template <std::size_t vectors>
void multiply_sifted(const SiftedRows& a, const GemmPanel& panel, const Epilogue& epilogue) {
  constexpr std::size_t row_bytes = vectors * vector_bytes;
  constexpr std::size_t rows = SiftedRows::tile_rows;
  const std::byte* const weights = panel.weights;
  const std::size_t end = a.count + 1;
  Lookahead ahead{reinterpret_cast<std::uintptr_t>(weights) + a.lanes * row_bytes,
                  divide_up(2 * row_bytes, divide_up(end, rows))};
  // A single short tile is bound by its own weights.
  if (end < rows) ahead.address = reinterpret_cast<std::uintptr_t>(weights) + 2048;
  std::size_t row = end < rows ? 0
                               : sum_tiles<true, rows, vectors>(
                                     a, weights, 0, std::min(end, a.joined_rows), ahead);
  if (a.joined_rows < end) {
    row = sum_tiles<false, rows, vectors>(a, weights, row, end, ahead);
    if (end - row > 1) row = sum_tiles<false, 2, vectors>(a, weights, row, end, ahead);
    if (row < end) sum_tiles<false, 1, vectors>(a, weights, row, end, ahead);
  } else {
    if (end - row > 1) row = sum_tiles<true, 2, vectors>(a, weights, row, end, ahead);
    if (row < end) sum_tiles<true, 1, vectors>(a, weights, row, end, ahead);
  }
  add_set_aside<vectors>(a, weights);
  I32 biases[vectors];
  RANVIER_UNROLL
  for (std::size_t v = 0; v < vectors; ++v) {
    biases[v] = as<I32>(load<U32>(panel.packed + v * vector_bytes) +
                        load<U32>(a.sums + v * vector_bytes) * SiftedRows::centre_step);
  }
  finish_rows<vectors>(a.sums + row_bytes, biases, a.count, panel, epilogue);
}

template <std::size_t rows, std::size_t vectors>
constexpr SiftedGemmKernel kernel() {
  static_assert(vectors * lanes <= SiftedGemmKernel::widest);
  return {{kernel_info("q8_gemm_sifted_", rows, "x", vectors * lanes), rows, vectors * lanes, 4,
           multiply_then_round<rows, vectors>, prepare_operands<std::uint8_t>},
          sift,
          multiply_sifted<vectors>,
          widen_rows,
          widen_weights<vectors>};
}

constexpr std::array sifted_gemm_rows{kernel<6, 2>(), kernel<8, 1>()};
#else
constexpr std::array<SiftedGemmKernel, 0> sifted_gemm_rows{};
#endif

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(SiftedGemmKernel, sifted_gemm_rows);
