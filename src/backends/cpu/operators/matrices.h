#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/gemm.h"

namespace ranvier::cpu {

/// Weights that are `count` matrices of one layout, packed one after another.
struct Matrices {
  enum class Kind : std::uint8_t {
    groups,   ///< Each has the next columns, with their biases and scales.
    batches,  ///< All have the same biases and scales.
  };

  Gemm gemm;
  std::int64_t count;
  Kind kind;

  [[nodiscard]] std::size_t packed_bytes() const {
    return gemm.packed_bytes() * static_cast<std::size_t>(count);
  }
  void pack(const void* weights, const void* bias, std::byte* packed) const {
    const WeightLayout& layout = gemm.layout();
    for (std::int64_t index = 0; index < count; ++index, packed += gemm.packed_bytes()) {
      if (kind == Kind::groups) {
        gemm.pack(weights, bias, index * layout.columns, packed);
      } else {
        const std::size_t skipped =
            byte_size(gemm.arithmetic().weights().dtype, {index, layout.columns, layout.depth});
        gemm.pack(static_cast<const std::byte*>(weights) + skipped, bias, 0, packed);
      }
    }
  }
};

}  // namespace ranvier::cpu
