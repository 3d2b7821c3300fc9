#include "backends/cpu/kernels/gemm.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/gemm_tiles.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

struct DotOfWords {
  template <class Vector>
  RANVIER_INLINE static Vector add(Vector sum, Vector a, Vector weights) {
    if constexpr (set_isa == Isa::generic) {
      const U32 low = as<U32>((a << 16 >> 16) * (weights << 16 >> 16));
      return as<Vector>(as<U32>(sum) + low + as<U32>((a >> 16) * (weights >> 16)));
    } else {
      asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(weights));
      return sum;
    }
  }
};

class WordSums {
 public:
  using Sum = I32;
  using Steps = SpreadingSteps<I32, 1, DotOfWords>;
  static constexpr std::size_t group = 2;
  static constexpr bool leaves_sums = true;

  RANVIER_INLINE explicit WordSums(const Epilogue& /*epilogue*/) {}

  template <std::size_t rows, std::size_t vectors>
  RANVIER_INLINE void finish(const I32 (&sums)[rows][vectors], std::size_t live,
                             GemmPanel& panel) const {
    const std::ptrdiff_t y_step = panel.y_step;
    std::byte* y = panel.y;
    RANVIER_UNROLL
    for (std::size_t row = 0; row < rows; ++row, y += y_step) {
      if (row >= live) break;
      RANVIER_UNROLL
      for (std::size_t v = 0; v < vectors; ++v) store(y + v * vector_bytes, sums[row][v]);
    }
    panel.y = y;
  }
};

template <std::size_t rows, std::size_t vectors>
constexpr WordGemmKernel word_tile() {
  return {{kernel_info("i16_gemm_", rows, "x", vectors * lanes), rows, vectors * lanes, 2,
           multiply_panel<WordSums, rows, vectors, 1, WordSums::Steps>}};
}

template <std::size_t group>
constexpr auto word_tiles() {
  if constexpr (group == 4 && vector_bytes == 64) {
    return std::array{word_tile<6, 4>(), word_tile<8, 2>()};
  } else {
    return std::array<WordGemmKernel, 0>{};
  }
}

constexpr auto word_rows = word_tiles<dot_group>();

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(WordGemmKernel, word_rows);
