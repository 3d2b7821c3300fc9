#pragma once

// AVX2's `vpmaddubsw` multiplies twice as many bytes as `vpmaddwd` does int16, but it adds each
// pair of products in an int16, which may saturate. No weights can make it do so if the operands,
// each less a centre, add up to less than 128 on each side of zero. If that holds for two pairs
// together, their sums can be added as int16 too, and widened once.
// With a centre for each channel, nearly all activations pass. So rows are sifted first: the few
// pairs that fail are set aside, and multiplied as int16 afterwards. The sums are exact for any
// input, which only decides the time.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/gemm.h"

namespace ranvier::cpu {

/// Two operands that were set aside, less their centres.
struct SetAsidePair {
  std::int16_t operands[2];
  std::uint32_t row;
  std::uint32_t lane;
  std::uint32_t half;
};

/// One vector of each row of a tile, in which some pairs failed.
struct FailedPairs {
  std::uint64_t bits;
  std::uint32_t first_row;
  std::uint32_t at;
};

/// Rows in workspace, with room for whole tiles. Once sifted, they follow a row 0, which holds how
/// many `centre_step`s each centre lies above the zero point: so its product with the weights is
/// what the centres took away.
struct SiftedRows {
  /// Four of the largest counts of steps still pass together.
  static constexpr std::uint8_t centre_step = 8;
  static constexpr std::size_t tile_rows = 4;

  std::size_t count = 0;
  std::size_t lanes = 0;  ///< Of four operands, in each row. An even number.
  std::uint8_t zero_point = 0;
  std::int32_t weight_zero = 0;  ///< Of the packed weights, which are unsigned.
  std::byte* operands = nullptr;
  std::uint8_t* centres = nullptr;  ///< In whole vectors.
  std::int32_t* terms = nullptr;    ///< What the weights' zero point adds to each row's sums.
  const std::uint8_t** sources = nullptr;  ///< Of each row.
  FailedPairs* failed = nullptr;
  SetAsidePair* set_aside = nullptr;
  std::byte* sums = nullptr;  ///< Of one panel.

  std::size_t set_aside_count = 0;
  std::size_t joined_rows = 0;  ///< In those below it, each two lanes pass together.

  /// Beyond this many in the first `rows`, sifting loses to int16. Half a row always passes.
  [[nodiscard]] constexpr std::size_t most_set_aside(std::size_t rows) const {
    return lanes + 16 + rows * lanes / 8;
  }
};

/// For rows of one segment. The weights are packed as with a `group` of 4, and made unsigned. `run`
/// is the plain tile of int16, for rows that have too much to set aside.
struct SiftedGemmKernel : GemmKernel {
  static constexpr std::size_t widest = 16;

  /// False if it gave up.
  bool (*sift)(const GemmRows& a, SiftedRows& sifted);
  /// The panel must give its `weights`.
  void (*run_sifted)(const SiftedRows& a, const GemmPanel& panel, const Epilogue& epilogue);
  /// For `run`: these make int16 of the rows and of `bytes` of packed weights, each less their zero
  /// point.
  void (*widen_rows)(const GemmRows& a, const SiftedRows& widened);
  void (*widen_weights)(const std::byte* from, std::size_t bytes, std::int32_t zero, std::byte* to);
};

}  // namespace ranvier::cpu
