#include "backends/cpu/kernels/paired_gemm.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#if defined(RANVIER_PAIRS)
#include "backends/cpu/kernels/loops/float_output.h"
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
  return reinterpret_cast<const float*>(row + ScaledRows::header_bytes);
}

// A tile needs every register and the core's whole width. These keep compilers from reordering its
// instructions, for which they would add copies.
template <class Vector>
RANVIER_INLINE Vector add_in_order(Vector a, Vector b) {
  if constexpr (set_isa == Isa::generic) {
    return a + b;
  } else {
    Vector sum;
    asm volatile("vaddps %2, %1, %0" : "=v"(sum) : "v"(a), "v"(b));
    return sum;
  }
}

template <class Vector>
RANVIER_INLINE void accumulate_in_order(Vector& sum, Vector a, Vector b) {
  if constexpr (set_isa == Isa::generic) {
    sum += a * b;
  } else {
    Vector own = sum;
    asm volatile("vfmadd231ps %1, %2, %0" : "+v"(own) : "v"(a), "v"(b));
    sum = own;
  }
}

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

// Takes `count` rows from `row` on, and moves `panel` past them.
template <std::size_t rows, std::size_t vectors>
[[gnu::noinline]] void multiply_tiles(const ScaledRows& a, const std::byte* row, std::size_t count,
                                      PairedPanel& shared_panel, const Epilogue& epilogue) {
  constexpr std::size_t weight_bytes = vectors * vector_bytes;
  GemmPanel panel = copy_by_fields(shared_panel);
  const FloatOutput output(epilogue);
  const std::size_t row_bytes = a.row_bytes();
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
    F32 sums[rows][vectors];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < rows * vectors; ++index) {
      const std::size_t v = index % vectors;
      const std::size_t pairing = pairing_of(vectors, v);
      const std::byte* const own = row + index / vectors * row_bytes;
      x[index / vectors] = operands_of(own);
      sums[index / vectors][v] = pairing == 0 ? F32{}
                                              : load<F32>(shared_panel.terms + v * vector_bytes) +
                                                    header_of(own).terms[pairing - 1];
    }
    if (panel.addends != nullptr) prefetch_rows<rows, weight_bytes>(panel.addends, panel.y_step);
    const std::byte* weights = panel.weights;
    std::size_t place = 0;
    for (; place < paired_depth; place += turn_places, weights += turn_places * weight_bytes) {
      prefetch<2>(ahead);
      for (std::size_t line = 64; line < ahead_step; line += 64) [[unlikely]]
        prefetch<2>(ahead + line);
      ahead += ahead_step;
      asm("" : "+r"(place));  // Or g++ gives each row a pointer to advance.
      add_pair<0>(sums, x, place, weights);
      add_pair<1>(sums, x, place, weights);
      if constexpr (turn_places == 8) {
        add_pair<2>(sums, x, place, weights);
        add_pair<3>(sums, x, place, weights);
      }
    }
    for (; place < depth; ++place, weights += weight_bytes) add_place(sums, x, place, weights);
    RANVIER_UNROLL
    for (std::size_t index = 0; index < rows * vectors; ++index) {
      const std::size_t at = index % vectors * vector_bytes;
      F32& sum = sums[index / vectors][index % vectors];
      const float scale = header_of(row + index / vectors * row_bytes).scale;
      sum = multiply_add(sum, load<F32>(shared_panel.scales + at) * scale,
                         load<F32>(panel.packed + at));
    }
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
      sum = multiply_add(splat<F32>(operands_of(row)[place]), weights, sum);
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

void multiply_paired(const ScaledRows& a, PairedPanel& panel, const Epilogue& epilogue) {
  const std::size_t row_bytes = a.row_bytes();
  for (std::size_t first = 0, end = 0; first < a.count; first = ++end) {
    if (a.are_regular) end = a.count;
    while (end < a.count && header_of(a.data + end * row_bytes).scale != RowHeader::irregular)
      ++end;
    multiply_regular(a, a.data + first * row_bytes, end - first, panel, epilogue);
    if (end < a.count) multiply_irregular(a, a.data + end * row_bytes, panel, epilogue);
  }
}

constexpr std::array paired_gemm_rows{
    PairedGemmKernel{kernel_info("f32_gemm_paired_", tile_rows, "x", most_vectors* lanes),
                     most_vectors, lanes == 8 ? 0.84 : 0.73, lanes * (28 << 10), weigh, scale_depth,
                     balance, scale_rows, multiply_paired}};
#else
constexpr std::array<PairedGemmKernel, 0> paired_gemm_rows{};
#endif

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(PairedGemmKernel, paired_gemm_rows);
