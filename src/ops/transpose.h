#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/move.h"

namespace ranvier::ops {

/// Inputs: x, and an optional permutation: the result's axis i is x's axis permutation[i]. Without
/// one, the axes are reversed.
struct Transpose {
  static constexpr std::string_view name = "Transpose";

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
  [[nodiscard]] bool shape_reads(std::size_t input) const { return input == 1; }

  /// The permutation that `given` holds, checked, and with no negative axis.
  static std::vector<std::size_t> permutation(const Operand& given, std::size_t rank);
};

/// Views an axis as [groups, extent / groups], and transposes that.
struct ChannelShuffle {
  static constexpr std::string_view name = "ChannelShuffle";

  std::int64_t groups = 1;
  std::int64_t axis = -1;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  [[nodiscard]] Moves moves(Operands inputs) const;
};

}  // namespace ranvier::ops
