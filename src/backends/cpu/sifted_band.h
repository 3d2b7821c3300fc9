#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/sifted_gemm.h"
#include "backends/cpu/sum_arithmetic.h"

namespace ranvier::cpu {

/// Whether sifting would gain on int16 for such a product. `likely_rows` may be `Shape::dynamic`.
bool repays_sifting(const WeightLayout& layout, std::int64_t likely_rows);

/// The rows of weights in a panel, and the lanes in a row of operands. Tiles take two at a time.
std::size_t sifted_lanes(const WeightLayout& layout);

/// Some rows of a product, sifted or else widened, for any number of panels.
class SiftedBand {
 public:
  /// For up to that many rows.
  static std::size_t scratch_bytes(const WeightLayout& layout, std::size_t rows);

  /// The sums will be of the operands less `zero_point`, and of the packed weights, which are
  /// unsigned, less `weight_zero`. `scratch` is aligned to `buffer_alignment`.
  SiftedBand(const SiftedGemmKernel& kernel, const WeightLayout& layout, const GemmRows& rows,
             std::uint8_t zero_point, std::int32_t weight_zero, std::byte* scratch);

  /// `panel` must give its `weights`.
  void multiply(const SiftedGemmKernel& tile, const GemmPanel& panel,
                const Epilogue& epilogue) const;

  /// Raw sums for a panel without a header, in rows of `SiftedGemmKernel::widest`. They last until
  /// the next call.
  [[nodiscard]] const std::byte* sums(const SiftedGemmKernel& tile, const std::byte* weights) const;

 private:
  SiftedRows rows_;
  std::byte* results_;
  bool is_sifted_;
};

}  // namespace ranvier::cpu
