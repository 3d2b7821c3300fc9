#pragma once

#include <bit>
#include <cmath>

#include "backends/cpu/kernels/suppress.h"
#include "backends/cpu/operators/ranking.h"
#include "base/arithmetic.h"
#include "base/function_ref.h"

namespace ranvier::cpu {

/// NaN comes last.
inline Ranked rank_score(float score, std::size_t position) {
  const auto bits = std::bit_cast<std::int32_t>(score + 0.0F);
  const std::int32_t key = bits < 0 ? bits ^ KeyRule::best : bits;
  return Ranked::of(std::isnan(score) ? KeyRule::worst : key, static_cast<std::uint32_t>(position));
}

/// Greedy non-maximum suppression. Of thousands of candidates often only the best few matter, so
/// they are sorted a batch at a time, and a box is only asked for when its turn comes.
struct Suppressor {
  const SuppressKernel& kernel;
  BoxBlock* kept;

  static std::size_t kept_bytes(std::size_t most) {
    return divide_up(most, BoxBlock::room) * sizeof(BoxBlock);
  }

  /// Calls `keep` for up to `limit` candidates, best first, and returns how many. It reorders them.
  std::size_t run(std::span<Ranked> candidates, std::size_t limit, float max_overlap,
                  FunctionRef<ops::Box(std::uint32_t)> box_at,
                  FunctionRef<void(std::uint32_t, const ops::Box&)> keep) const;
};

}  // namespace ranvier::cpu
