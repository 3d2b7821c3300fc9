#include "backends/cpu/kernels/thin_gemm.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/integer_output.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

constexpr std::size_t thin_vectors = std::min<std::size_t>(64 / lanes, 8);
constexpr std::size_t thin_row_bytes = thin_vectors * vector_bytes;

template <class Sum>
using ThinSums = Sum[thin_vectors];

// The hardware's own prefetching pauses at each page.
template <std::size_t distance = 2048, int locality = 3>
RANVIER_INLINE void prefetch_weights(const std::byte* weights) {
  RANVIER_UNROLL
  for (std::size_t line = 0; line < thin_row_bytes; line += 64) {
    prefetch<locality>(reinterpret_cast<std::uintptr_t>(weights) + distance + line);
  }
}

RANVIER_INLINE void add_products(const std::byte* a, std::size_t depth, const std::byte* weights,
                                 ThinSums<F32>& sums) {
  const auto add_row = [&](std::size_t at) {
    const F32 operand = splat<F32>(load<float>(a + at * lane_bytes));
    RANVIER_UNROLL
    for (std::size_t v = 0; v < thin_vectors; ++v) {
      const F32 row = load<F32>(weights + at * thin_row_bytes + v * vector_bytes);
      sums[v] = multiply_add(operand, row, sums[v]);
    }
  };
  // A deep matrix is likely to come from memory, which serves several streams faster than one.
  // An odd number of them does not fall on the same sets of the caches.
  constexpr std::size_t streams = 11;
  const std::size_t stream_rows = depth >= 768 ? depth / streams : 0;
  for (std::size_t at = 0; at < stream_rows; ++at) {
    for (std::size_t row = at; row < streams * stream_rows; row += stream_rows) {
      prefetch_weights<1024, 2>(weights + row * thin_row_bytes);
      add_row(row);
    }
  }
  for (std::size_t at = streams * stream_rows; at < depth; ++at) {
    prefetch_weights(weights + at * thin_row_bytes);
    add_row(at);
  }
}

// Where `dot` takes int16, a weight is used as the upper byte of one, which is 256 times too large
// but takes one instruction. The sums of 64 such lanes still fit an int32, and are then divided.
RANVIER_INLINE void add_products(const std::byte* a, std::size_t depth, const std::byte* weights,
                                 ThinSums<I32>& sums) {
  constexpr std::size_t block = dot_group == 4 ? std::size_t{1} << 30 : 64;
  for (std::size_t first = 0; first < depth; first += block) {
    ThinSums<I32> partial = {};
    for (std::size_t at = first; at < std::min(first + block, depth); ++at) {
      prefetch_weights(weights);
      const I32 operands = splat<I32>(load<std::int32_t>(a + at * lane_bytes));
      const I32 even = as<I32>(as<U16>(operands) & 0xFF);
      const I32 odd = as<I32>(as<U16>(operands) >> 8);
      RANVIER_UNROLL
      for (I32& sum : partial) {
        const U16 w = load<U16>(weights);
        sum = dot_group == 4 ? dot(sum, operands, as<I32>(w))
                             : dot(dot(sum, even, as<I32>(w << 8)), odd, as<I32>(w & 0xFF00));
        weights += vector_bytes;
      }
    }
    RANVIER_UNROLL
    for (std::size_t v = 0; v < thin_vectors; ++v) {
      sums[v] = add_wrapping(sums[v], partial[v] >> (dot_group == 4 ? 0 : 8));
    }
  }
}

RANVIER_INLINE void store_requantized(const ThinSums<I32>& sums, const GemmPanel& panel,
                                      const Epilogue& epilogue, std::byte* y) {
  for (std::size_t column = 0; column < panel.columns; column += vector_bytes) {
    I32 four[4];
    std::copy_n(sums + column / lanes, 4, four);
    const std::byte* const header = panel.packed + column * lane_bytes;
    store_bytes(y + column,
                gather_quarters(requantize(epilogue, header, thin_row_bytes, four).bytes[0]),
                std::min(panel.columns - column, vector_bytes));
  }
}

template <class Sum, std::size_t group>
void multiply_thin(const GemmRows& a, const GemmPanel& panel, const Epilogue& epilogue) {
  const std::size_t depth = (a.segment_bytes + lane_bytes - 1) / lane_bytes;
  RowCursor cursor(a);
  for (std::int64_t row = 0; row < a.count; ++row) {
    const std::byte* operands[1];
    cursor.take(operands);
    ThinSums<Sum> sums;
    RANVIER_UNROLL
    for (std::size_t v = 0; v < thin_vectors; ++v) {
      sums[v] = load<Sum>(panel.packed + v * vector_bytes);
    }
    add_products(operands[0], depth, panel.packed + header_rows(group) * thin_row_bytes, sums);
    ThinSums<Sum> results;
    RANVIER_UNROLL
    for (std::size_t v = 0; v < thin_vectors; ++v) {
      if constexpr (group == 1) {
        results[v] = clamp(sums[v], splat<F32>(epilogue.min), splat<F32>(epilogue.max));
      } else {
        const std::int32_t addend =
            panel.addends == nullptr ? 0 : load<std::int32_t>(panel.addends + row * lane_bytes);
        results[v] = add_wrapping(sums[v], splat<I32>(addend));
      }
    }
    if constexpr (group != 1) {
      if (epilogue.kind != Epilogue::Kind::sums) {
        store_requantized(results, panel, epilogue, panel.y + row * panel.y_step);
        continue;
      }
    }
    std::memcpy(panel.y + row * panel.y_step, results, panel.columns * lane_bytes);
  }
}

void sum_plain_rows(const GemmRows& a, std::int32_t factor, std::int32_t* sums) {
  RowCursor cursor(a);
  for (std::int64_t row = 0; row < a.count; ++row) {
    const std::byte* bytes[1];
    cursor.take(bytes);
    auto sum = static_cast<std::uint32_t>(-dot_offset * a.segment_bytes);
    for (std::size_t at = 0; at < a.segment_bytes; ++at)
      sum += static_cast<std::uint8_t>(bytes[0][at]);
    sums[row] = static_cast<std::int32_t>(sum * static_cast<std::uint32_t>(factor));
  }
}

constexpr std::size_t thin_columns = thin_vectors * lanes;
constexpr std::array thin_gemm_rows{
    ThinGemmKernel{
        {kernel_info("f32_thin_1x", thin_columns), 1, thin_columns, 1, multiply_thin<F32, 1>}},
    ThinGemmKernel{{kernel_info("q8_thin_1x", thin_columns), 1, thin_columns, 4,
                    multiply_thin<I32, 4>, prepare_operands<std::uint8_t>, sum_plain_rows}}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(ThinGemmKernel, thin_gemm_rows);
