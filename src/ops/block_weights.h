#pragma once

#include <cstdint>

#include "ops/operator.h"

namespace ranvier::ops {

/// Weights of a few bits, with a scale for each block of a row, as float32 [rows, depth].
///
/// Inputs: the unsigned codes, packed into uint8 from the low bits up, with whole blocks in each
/// row; the scales [rows, blocks]; and optionally the zero points, which are float32 like the
/// scales, or packed like the codes with whole bytes in each row. The default is the middle code.
struct UnpackWeights {
  static constexpr std::string_view name = "UnpackWeights";

  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t block = 32;
  std::int64_t bits = 4;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

}  // namespace ranvier::ops
