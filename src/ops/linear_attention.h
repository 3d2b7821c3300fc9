#pragma once

#include <cstdint>
#include <vector>

#include "ops/operator.h"

namespace ranvier::ops {

/// Attention whose whole memory is one matrix S for each head, in float32. A step:
///
/// 1. With decays, each row of S is multiplied by its own.
/// 2. With a rate, the value becomes rate * (value - key S).
/// 3. S gains the outer product of the key and the value. The result is each query times S.
///
/// Inputs, all but S with the leading axes [batch, steps, heads]: queries [..., group, depth], keys
/// [..., depth], values [..., width], and optionally S [batch, heads, depth, width], decays
/// [..., depth] and rates. Outputs: the results [..., group, width], and the final S.
struct LinearAttention {
  static constexpr std::string_view name = "LinearAttention";
  enum Input : std::uint8_t { queries, keys, values, state, decays, rates };

  static void check(const Signature& signature);
  [[nodiscard]] static std::vector<Shape> infer(Operands inputs);
  static void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation);
};

}  // namespace ranvier::ops
