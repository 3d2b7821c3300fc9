#include "backends/cpu/kernels/depthwise.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/depthwise_flat.h"
#include "backends/cpu/kernels/loops/depthwise_sliding.h"
#include "backends/cpu/kernels/loops/depthwise_staged.h"
#include "backends/cpu/kernels/loops/depthwise_taps.h"
#include "backends/cpu/kernels/loops/requantizer.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

// Plain NEON multiplies one int16 to a lane, so it widens lines and has no need to zip them.
constexpr bool keeps_lines_apart = set_isa == Isa::neon;

constexpr std::size_t block_row_bytes = 4 * vector_bytes;

template <class Rounder>
struct BlockFinisher {
  template <class... Sums>
  RANVIER_INLINE Stored<sizeof...(Sums)> finish(const std::byte* header,
                                                const Sums&... sums) const {
    return requantizer.finish(header, block_row_bytes, sums...);
  }
  Rounder requantizer;
};

class ByteBlock {
 public:
  using Sum = I32;
  static constexpr std::string_view type_name = "q8";
  static constexpr std::size_t group = dot_group;
  static constexpr std::size_t vectors = 4;

  RANVIER_INLINE explicit ByteBlock(const Epilogue& epilogue) : epilogue_(epilogue) {}

  RANVIER_INLINE static void zip(const U8* stored, I32 (&operands)[4]) {
    U8 lines[group];
    RANVIER_UNROLL
    for (std::size_t line = 0; line < group; ++line) lines[line] = less_offset(stored[line]);
    const U8 low = zip_low(lines[0], lines[1]);
    const U8 high = zip_high(lines[0], lines[1]);
    if constexpr (keeps_lines_apart) {
      RANVIER_UNROLL
      for (std::size_t line = 0; line < 2; ++line) {
        operands[2 * line] = as<I32>(zip_low(lines[line], U8{}));
        operands[2 * line + 1] = as<I32>(zip_high(lines[line], U8{}));
      }
    } else if constexpr (group == 4) {
      const U16 next_low = as<U16>(zip_low(lines[group - 2], lines[group - 1]));
      const U16 next_high = as<U16>(zip_high(lines[group - 2], lines[group - 1]));
      operands[0] = as<I32>(zip_low(as<U16>(low), next_low));
      operands[1] = as<I32>(zip_high(as<U16>(low), next_low));
      operands[2] = as<I32>(zip_low(as<U16>(high), next_high));
      operands[3] = as<I32>(zip_high(as<U16>(high), next_high));
    } else {
      operands[0] = as<I32>(zip_low(low, U8{}));
      operands[1] = as<I32>(zip_high(low, U8{}));
      operands[2] = as<I32>(zip_low(high, U8{}));
      operands[3] = as<I32>(zip_high(high, U8{}));
    }
  }

  template <bool is_shared>
  RANVIER_INLINE static void add(I32 (&sums)[4], const I32 (&operands)[4], const std::byte* weights,
                                 [[maybe_unused]] int first, [[maybe_unused]] int end) {
    RANVIER_UNROLL
    for (int v = 0; v < 4; ++v, weights += vector_bytes) {
#if defined(RANVIER_ARM_SET)
      if constexpr (keeps_lines_apart) {
        if (v / 2 < first || v / 2 >= end) continue;
        const int pair = v % 2 * 2;
        add_widening(sums[pair], sums[pair + 1], as<I16>(operands[v]), load<I16>(weights));
        continue;
      }
#endif
#if defined(RANVIER_AVX2_SET)
      sums[v] = dot_from(sums[v], operands[v], load<I32>(weights));
#else
      const I32 row = load<I32>(weights);
      sums[v] = dot(sums[v], less_offset(operands[v]), is_shared ? in_register(row) : row);
#endif
    }
  }

  template <class... Sums>
  RANVIER_INLINE Stored<sizeof...(Sums)> finish(const std::byte* header,
                                                const Sums&... sums) const {
    return requantize(epilogue_, header, block_row_bytes, sums...);
  }

  template <class Use>
  RANVIER_INLINE void with_finisher(const std::byte* header, const Use& use) const {
    with_requantizer(epilogue_, header, block_row_bytes,
                     [&]<class Rounder>(const Rounder& requantizer) __attribute__((always_inline)) {
                       use(BlockFinisher<Rounder>{requantizer});
                     });
  }

 private:
  // Twice cancels out. So `dot` finds its offset taken off already, once for each column.
  template <class Vector>
  RANVIER_INLINE static Vector less_offset(Vector bytes) {
    return as<Vector>(as<U8>(bytes) ^ std::uint8_t{dot_offset});
  }

  Epilogue epilogue_;
};

template <int size, int stride, int lines, std::size_t planes>
constexpr DepthwiseKernel block_kernel() {
  // With 3 taps, sliding is a little quicker for AVX2, and no quicker for SSE4.1.
  if constexpr (vector_registers == 16 && dot_group == 2 && (size > 3 || vector_bytes == 16)) {
    return staged_kernel<ByteBlock, size, stride>();
  } else {
    return sliding_kernel<ByteBlock, size, stride, lines, planes>();
  }
}

template <std::size_t planes>
constexpr std::array<DepthwiseKernel, 5> fixed_size_kernels() {
  return {flat_kernel<ByteBlock, 3, 2, planes>(),
          block_kernel<3, 1, keeps_lines_apart ? 1 : 2, planes>(), block_kernel<3, 2, 1, planes>(),
          block_kernel<5, 1, 1, planes>(), block_kernel<5, 2, 1, planes>()};
}

// Unrolled tiles of portable integer vectors take long to compile, and gain little.
template <std::size_t most_planes>
constexpr auto kernels() {
  constexpr bool has_twins = most_planes == 1 && vector_bytes == 32;
  // ConvNeXt's and FastViT's. The oldest sets are spared their size.
  constexpr bool has_sevens = most_planes != 0 && (dot_group == 4 || vector_bytes == 32);
  std::array<IntegerDepthwiseKernel, 5 * most_planes + (has_twins ? 3 : 2) + (has_sevens ? 2 : 0)>
      table{};
  auto row = table.begin();
  if constexpr (has_twins) {
    // Its stride depends on the parameter, or clang would compile it for every set.
    *row++ = {staged_kernel<ByteBlock, 3, 2 * most_planes>(true)};
  }
  if constexpr (most_planes >= 1) {
    for (const DepthwiseKernel& kernel : fixed_size_kernels<1>()) *row++ = {kernel};
  }
  if constexpr (most_planes >= 2) {
    for (const DepthwiseKernel& kernel : fixed_size_kernels<most_planes>()) *row++ = {kernel};
  }
  if constexpr (has_sevens) {
    *row++ = {block_kernel<7, 1, 1, std::min<std::size_t>(most_planes, 1)>()};
    *row++ = {block_kernel<7, 2, 1, std::min<std::size_t>(most_planes, 1)>()};
  }
  *row++ = {any_size_kernel<ByteBlock, 1, vector_registers == 32>()};
  *row = {flat_any_kernel<ByteBlock, 1>()};
  for (DepthwiseKernel& kernel : table) {
    kernel.keeps_lines_apart = keeps_lines_apart;
    kernel.rescales_by_fma = rescales_by_fma;
  }
  return table;
}

constexpr bool is_portable = set_isa == Isa::generic && vector_bytes == 16;
constexpr auto rows = kernels<is_portable ? 0 : dot_group / 2>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(IntegerDepthwiseKernel, rows);
