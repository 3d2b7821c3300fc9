#pragma once

// AVX2's `vpmaddubsw` multiplies bytes in three instructions where int16 take four, but it adds
// each pair of products in an int16, which may saturate. No weights can make it do so if the pair's
// operands, less a centre, add up to less than 128 on each side of it.
// Nearly all activations do. So rows are sifted first: the few lanes that do not are set aside, and
// multiplied as int16 afterwards. The sums are exact for any input, which only decides the time.

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/gemm.h"

namespace ranvier::cpu {

/// Four operands that were set aside, less the centre.
struct SetAsideLane {
  std::int16_t operands[4];  ///< The even ones, then the odd ones.
  std::uint32_t row;
  std::uint32_t lane;
};

/// Rows in workspace. There is room for whole tiles of them.
struct SiftedRows {
  std::size_t count = 0;
  std::size_t lanes = 0;  ///< Of four operands, in each row.
  std::uint8_t centre = 0;
  std::int32_t weight_zero = 0;  ///< Of the packed weights, which are unsigned.
  std::byte* operands = nullptr;
  std::int32_t* terms = nullptr;      ///< What the weights' zero point adds to each row's sums.
  SetAsideLane* set_aside = nullptr;  ///< By row, and then one of a row beyond the last tile.

  /// Beyond this many in the first `rows`, sifting loses to int16. A first row always passes.
  [[nodiscard]] constexpr std::size_t most_set_aside(std::size_t rows) const {
    return lanes + 16 + rows * lanes / 20;
  }
};

/// For rows of one segment. The weights are packed as with a `group` of 4, and made unsigned. `run`
/// is the plain tile of int16, for rows that have too much to set aside.
struct SiftedGemmKernel : GemmKernel {
  static constexpr std::size_t most_rows = 8;

  /// False if it gave up.
  bool (*sift)(const GemmRows& a, const SiftedRows& sifted);
  void (*run_sifted)(const SiftedRows& a, const GemmPanel& panel, const Epilogue& epilogue);
  /// For `run`: these make int16 of the rows, less the centre, and of `bytes` of packed weights,
  /// less their zero point.
  void (*widen_rows)(const GemmRows& a, const SiftedRows& widened);
  void (*widen_weights)(const std::byte* from, std::size_t bytes, std::int32_t zero, std::byte* to);
};

}  // namespace ranvier::cpu
