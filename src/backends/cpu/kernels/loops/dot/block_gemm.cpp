#include "backends/cpu/kernels/block_gemm.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/int16_lanes.h"
#include "backends/cpu/kernels/loops/vector_math.h"
#include "backends/cpu/kernels/loops/weight_fields.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {
namespace block_gemm {

constexpr std::size_t vectors = vector_registers == 32 ? 4 : 2;
constexpr std::size_t row_bytes = vectors * vector_bytes;
constexpr std::size_t tile_rows = 6;
// Without VNNI, each product passes through a register of its own.
constexpr std::size_t integer_rows = set_isa == Isa::avx2 ? 4 : tile_rows;

template <std::size_t bits>
constexpr std::size_t group = bits == 4 ? small_group : dot_group;
template <std::size_t bits>
constexpr std::size_t operand_bytes = 4 / group<bits>;
template <std::size_t bits>
using Fields = WeightFields<bits, group<bits>>;

template <class Vector>
RANVIER_INLINE Vector load_vector(const std::byte* row, std::size_t v) {
  return load<Vector>(row + v * vector_bytes);
}

// The hardware's own prefetching pauses at each page.
RANVIER_INLINE void prefetch_row(const std::byte* row) {
  RANVIER_UNROLL
  for (std::size_t line = 0; line < row_bytes; line += 64) {
    prefetch<2>(reinterpret_cast<std::uintptr_t>(row) + 4096 + line);
  }
}

// `block` points at its scales.
template <std::size_t bits>
RANVIER_INLINE F32 zero_points(const BlockLayout& layout, const std::byte* block, std::size_t v) {
  return layout.has_zeros ? load_vector<F32>(block + row_bytes, v) : splat<F32>(1 << (bits - 1));
}

RANVIER_INLINE std::size_t live_lanes(const BlockTask& task, std::size_t v) {
  return std::min(task.columns - std::min(task.columns, v * lanes), lanes);
}

RANVIER_INLINE void store_row(const BlockTask& task, std::size_t row, const F32 (&sums)[vectors]) {
  RANVIER_UNROLL
  for (std::size_t v = 0; v < vectors; ++v) {
    if (live_lanes(task, v) != 0)
      store_first(task.y + row * task.y_step + v * lanes, sums[v], live_lanes(task, v));
  }
}

// Code `k` of each lane, times `field_unit`. Leaving it in its place spares a shift.
template <std::size_t bits>
RANVIER_INLINE F32 field(U32 lane, std::size_t k) {
  const std::size_t place = Fields<bits>::place(k);
  return to_float(as<I32>(place + bits == 32 ? lane >> place : lane & ((1U << bits) - 1) << place));
}

template <std::size_t bits>
constexpr float field_unit(std::size_t k) {
  const std::size_t place = Fields<bits>::place(k);
  return static_cast<float>(place + bits == 32 ? 1U : 1U << place);
}

template <std::size_t bits>
void multiply_float_rows(const BlockTask& task) {
  constexpr std::size_t depth = Fields<bits>::depth;
  const BlockLayout layout = task.layout;
  const auto* x = reinterpret_cast<const float*>(task.x);
  for (std::size_t row = 0; row < task.rows; ++row) {
    const std::byte* weights = task.packed + row_bytes;
    F32 totals[vectors];
    std::memcpy(totals, task.packed, sizeof totals);
    for (std::size_t block = 0; block < layout.blocks; ++block) {
      const std::byte* const parameters = weights;
      prefetch_row(weights);
      weights += layout.parameter_rows() * row_bytes;
      F32 sums[vectors] = {};
      F32 x_sum{};
      for (std::size_t at = 0; at < layout.block; at += depth, x += depth, weights += row_bytes) {
        prefetch_row(weights);
        RANVIER_UNROLL
        for (std::size_t k = 0; k < depth; ++k) {
          const F32 operand = splat<F32>(x[k]) * (1 / field_unit<bits>(k));
          x_sum += x[k];
          RANVIER_UNROLL
          for (std::size_t v = 0; v < vectors; ++v)
            sums[v] = multiply_add(operand, field<bits>(load_vector<U32>(weights, v), k), sums[v]);
        }
      }
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        totals[v] =
            multiply_add(multiply_add(-x_sum, zero_points<bits>(layout, parameters, v), sums[v]),
                         load_vector<F32>(parameters, v), totals[v]);
      }
    }
    store_row(task, row, totals);
  }
}

// The part of a panel that is held as floats, which the first cache has room for.
constexpr std::size_t widened_depth = row_bytes == 64 ? 256 : 96;
using Widened = F32[widened_depth][vectors];

// Adds to the results what `count` rows of `weights` give, which are from depth `first` on.
void add_widened(const BlockTask& task, const Widened& weights, std::size_t first,
                 std::size_t count) {
  const std::size_t x_step = task.layout.blocks * task.layout.block;
  for (std::size_t top = 0; top < task.rows; top += tile_rows) {
    const float* x[tile_rows];
    F32 sums[tile_rows][vectors];
    RANVIER_UNROLL
    for (std::size_t index = 0; index < tile_rows; ++index) {
      const std::size_t row = std::min(top + index, task.rows - 1);
      x[index] = reinterpret_cast<const float*>(task.x) + row * x_step + first;
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        sums[index][v] =
            first == 0 || live_lanes(task, v) == 0
                ? load_vector<F32>(task.packed, v)
                : load_first<F32>(task.y + row * task.y_step + v * lanes, live_lanes(task, v));
      }
    }
    for (std::size_t k = 0; k < count; ++k) {
      RANVIER_UNROLL
      for (std::size_t index = 0; index < tile_rows * vectors; ++index) {
        F32& sum = sums[index / vectors][index % vectors];
        sum = multiply_add(splat<F32>(x[index / vectors][k]), weights[k][index % vectors], sum);
      }
    }
    RANVIER_UNROLL
    for (std::size_t index = 0; index < tile_rows; ++index) {
      if (top + index < task.rows) store_row(task, top + index, sums[index]);
    }
  }
}

template <std::size_t bits>
void multiply_widened(const BlockTask& task) {
  constexpr std::size_t depth = Fields<bits>::depth;
  const BlockLayout layout = task.layout;
  const std::byte* weights = task.packed + row_bytes;
  Widened widened;
  std::size_t first = 0;
  std::size_t count = 0;
  for (std::size_t block = 0; block < layout.blocks; ++block) {
    const std::byte* const parameters = weights;
    weights += layout.parameter_rows() * row_bytes;
    for (std::size_t at = 0; at < layout.block; at += depth, weights += row_bytes) {
      if (count == widened_depth) {
        add_widened(task, widened, first, count);
        first += std::exchange(count, 0);
      }
      prefetch_row(weights);
      for (std::size_t v = 0; v < vectors; ++v) {
        const F32 zero = zero_points<bits>(layout, parameters, v);
        const F32 scale = load_vector<F32>(parameters, v);
        const U32 lane = load_vector<U32>(weights, v);
        RANVIER_UNROLL
        for (std::size_t k = 0; k < depth; ++k) {
          widened[count + k][v] =
              multiply_add(field<bits>(lane, k), splat<F32>(1 / field_unit<bits>(k)), -zero) *
              scale;
        }
      }
      count += depth;
    }
  }
  add_widened(task, widened, first, count);
}

// Here the codes are `dot`'s unsigned side, and the row's operands its signed one.
template <std::size_t bits, std::size_t rows, class Sum>
RANVIER_INLINE void add_dots(const std::byte* const (&x)[rows], std::size_t at,
                             const std::byte* weights, Sum (&sums)[rows][vectors]) {
  RANVIER_UNROLL
  for (std::size_t part = 0; part < Fields<bits>::parts; ++part) {
    I32 w[vectors];
    RANVIER_UNROLL
    for (std::size_t v = 0; v < vectors; ++v)
      w[v] = Fields<bits>::unsigned_part(load_vector<I32>(weights, v), part);
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row) {
      const I32 operands = splat<I32>(load<std::int32_t>(x[row] + at + part * 4));
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        Sum& sum = sums[row][v];
        if constexpr (bits == 4) {
          sum = dot_small(sum, w[v], operands);
        } else {
          sum = dot(sum, w[v], operands);
        }
      }
    }
    // Or g++ keeps the codes for the next part, in registers that the sums need.
    if constexpr (rows > 1) asm("" : "+r"(weights));
  }
}

// Of the operands from `at` up to `end` in each row.
template <std::size_t bits, std::size_t rows, class Sum>
RANVIER_INLINE void sum_stretch(const std::byte* const (&rows_of_x)[rows], std::size_t at,
                                std::size_t end, const std::byte* weights,
                                Sum (&results)[rows][vectors]) {
  const std::byte* x[rows];
  RANVIER_UNROLL
  for (std::size_t row = 0; row < rows; ++row) x[row] = rows_of_x[row];
  Sum sums[rows][vectors] = {};
  do {
    if (rows == 1) prefetch_row(weights);
    add_dots<bits>(x, at, weights, sums);
    weights += row_bytes;
  } while ((at += Fields<bits>::depth * operand_bytes<bits>) < end);
  RANVIER_UNROLL
  for (std::size_t index = 0; index < rows * vectors; ++index)
    results[index / vectors][index % vectors] = sums[index / vectors][index % vectors];
}

// A full tile needs every register, and g++ spills its sums if it has anything else to weigh.
template <std::size_t bits>
[[gnu::noinline]] void sum_tile(const std::byte* const (&x)[tile_rows], std::size_t at,
                                std::size_t end, const std::byte* weights,
                                I32 (&results)[tile_rows][vectors]) {
  sum_stretch<bits>(x, at, end, weights, results);
}

template <std::size_t bits, std::size_t rows>
RANVIER_INLINE void sum_block(const std::byte* const (&x)[rows], std::size_t at, std::size_t end,
                              const std::byte* weights, I32 (&results)[rows][vectors]) {
#if defined(RANVIER_AVX2_SET)
  if constexpr (bits == 4) {
    // Half a lane holds 16 products of such a code with an operand of up to 127.
    constexpr std::size_t stretch = 32;
    RANVIER_UNROLL
    for (std::size_t index = 0; index < rows * vectors; ++index)
      results[index / vectors][index % vectors] = I32{};
    do {
      I16 halves[rows][vectors];
      sum_stretch<bits>(x, at, std::min(at + stretch, end), weights, halves);
      RANVIER_UNROLL
      for (std::size_t index = 0; index < rows * vectors; ++index) {
        I32& result = results[index / vectors][index % vectors];
        result += add_halves(halves[index / vectors][index % vectors]);
      }
      weights += stretch / Fields<bits>::depth * row_bytes;
    } while ((at += stretch) < end);
    return;
  }
#endif
  if constexpr (rows < tile_rows) {
    sum_stretch<bits>(x, at, end, weights, results);
  } else {
    sum_tile<bits>(x, at, end, weights, results);
  }
}

template <std::size_t bits, std::size_t rows>
void multiply_integers(const BlockTask& task) {
  const BlockLayout layout = task.layout;
  const std::size_t block_bytes = layout.block * operand_bytes<bits>;
  for (std::size_t top = 0; top < task.rows; top += rows) {
    const std::byte* x[rows];
    const BlockCode* codes[rows];
    F32 totals[rows][vectors];
    for (std::size_t index = 0; index < rows; ++index) {
      const std::size_t row = std::min(top + index, task.rows - 1);
      x[index] = task.x + row * layout.blocks * block_bytes;
      codes[index] = task.codes + row * layout.blocks;
      std::memcpy(totals[index], task.packed, row_bytes);
    }
    const std::byte* parameters = task.packed + row_bytes;
    for (std::size_t block = 0; block < layout.blocks; ++block) {
      const std::byte* const weights = parameters + layout.parameter_rows() * row_bytes;
      I32 sums[rows][vectors];
      if constexpr (rows == 1) prefetch_row(parameters);
      sum_block<bits>(x, block * block_bytes, (block + 1) * block_bytes, weights, sums);
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) {
        const F32 zero = zero_points<bits>(layout, parameters, v) - float{dot_offset};
        const F32 scale = load_vector<F32>(parameters, v);
        RANVIER_UNROLL
        for (std::size_t row = 0; row < rows; ++row) {
          const BlockCode& code = codes[row][block];
          const F32 sum = multiply_add(splat<F32>(code.sum), -zero, to_float(sums[row][v]));
          totals[row][v] = multiply_add(sum, scale * code.scale, totals[row][v]);
        }
      }
      parameters = weights + layout.block / Fields<bits>::depth * row_bytes;
    }
    for (std::size_t index = 0; index < std::min(rows, task.rows - top); ++index)
      store_row(task, top + index, totals[index]);
  }
}

template <std::size_t bits>
void quantize(const BlockLayout& layout, const float* x, std::byte* to, BlockCode* codes) {
  const std::size_t count = layout.block;
  for (BlockCode& code : std::span(codes, layout.blocks)) {
    I32 sizes{};  // As integers, NaN is the largest magnitude.
    for (std::size_t at = 0; at < count; at += lanes)
      sizes = max(sizes, as<I32>(magnitude(load_first<F32>(x + at, std::min(count - at, lanes)))));
    const float largest = as<F32>(fold_lanes(sizes, [](I32 a, I32 b) { return max(a, b); }))[0];
    const bool is_usable = largest >= 0x1p-118F && largest <= std::numeric_limits<float>::max();
    I32 sum{};
    for (std::size_t at = 0; at < count; at += lanes) {
      const std::size_t part = std::min(count - at, lanes);
      const I32 q =
          is_usable ? round_to_int(load_first<F32>(x + at, part) * (127 / largest)) : I32{};
      sum += q;
      if constexpr (operand_bytes<bits> == 1) {
        store_bytes<lanes>(to + at, narrow_to_bytes(q + 128, q, q, q) ^ 0x80, part);
      } else {
        store_int16(to + at * 2, q, part);
      }
    }
    code = {largest / 127,
            static_cast<float>(fold_lanes(sum, [](I32 a, I32 b) { return a + b; })[0])};
    x += count;
    to += count * operand_bytes<bits>;
  }
}

template <std::size_t bits>
void pack(const std::uint8_t* from, std::size_t column_bytes, std::size_t columns,
          std::size_t steps, std::byte* to) {
  std::uint32_t words[vectors * lanes] = {};
  for (std::size_t step = 0; step < steps; ++step, from += 4) {
    for (std::size_t column = 0; column < columns; ++column)
      words[column] = load<std::uint32_t>(from + column * column_bytes);
    for (std::size_t v = 0; v < vectors; ++v, to += vector_bytes) {
      const U32 stored = load<U32>(words + v * lanes);
      U32 lane{};
      RANVIER_UNROLL
      for (std::size_t k = 0; k < Fields<bits>::depth; ++k)
        lane |= (stored >> (k * bits) & ((1U << bits) - 1)) << Fields<bits>::place(k);
      store(to, lane);
    }
  }
}

template <std::size_t bits>
constexpr BlockGemmKernel float_kernel() {
  return {kernel_info("f32_blocks_w", bits),
          bits,
          true,
          vectors * lanes,
          sizeof(float),
          multiply_float_rows<bits>,
          multiply_widened<bits>,
          pack<bits>,
          nullptr};
}

template <std::size_t bits>
constexpr BlockGemmKernel integer_kernel() {
  return {kernel_info("w", bits, "_blocks"),
          bits,
          false,
          vectors * lanes,
          operand_bytes<bits>,
          multiply_integers<bits, 1>,
          multiply_integers<bits, integer_rows>,
          pack<bits>,
          quantize<bits>};
}

}  // namespace block_gemm

constexpr std::array block_gemm_rows{block_gemm::float_kernel<4>(), block_gemm::float_kernel<8>(),
                                     block_gemm::integer_kernel<4>(),
                                     block_gemm::integer_kernel<8>()};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(BlockGemmKernel, block_gemm_rows);
