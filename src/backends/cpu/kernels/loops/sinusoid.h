#pragma once

#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {

/// Up to this angle, a number of half turns times each part of pi is exact.
inline constexpr float widest_angle = 8192;
inline constexpr std::size_t sinusoids_together = vector_registers / 8;

/// A step of each vector in turn, since all the steps of one wait for each other.
template <bool cosine, std::size_t count>
RANVIER_INLINE void sinusoids(F32 (&x)[count]) {
  const F32 shifter = splat<F32>(0x1.8p23F);
  F32 shifted[count];
  F32 turns[count];
  F32 squares[count];
  F32 series[count];
  RANVIER_UNROLL
  for (std::size_t v = 0; v < count; ++v) {
    shifted[v] = (cosine ? x[v] * 0.318309886F + 0.5F : x[v] * 0.318309886F) + shifter;
    turns[v] = (shifted[v] - shifter) - (cosine ? 0.5F : 0.0F);
  }
  constexpr float parts_of_pi[]{0x1.92p1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68cp-38F};
  RANVIER_UNROLL
  for (const float part : parts_of_pi) {
    RANVIER_UNROLL
    for (std::size_t v = 0; v < count; ++v)
      x[v] = in_register(multiply_add(turns[v], splat<F32>(-part), x[v]));
  }
  RANVIER_UNROLL
  for (std::size_t v = 0; v < count; ++v) squares[v] = x[v] * x[v];
  polynomials(squares, series, -2.40617659e-08F, 2.75356228e-06F, -0.000198410751F, 0.00833333284F,
              -0.166666672F);
  RANVIER_UNROLL
  for (std::size_t v = 0; v < count; ++v) {
    x[v] = as<F32>(as<U32>(multiply_add(series[v], squares[v] * x[v], x[v])) ^ as<U32>(shifted[v])
                                                                                   << 31);
  }
}

/// A call in the loop would cost it the registers of its constants. So the widest angles are put
/// right afterwards, a block at a time.
template <bool cosine>
void map_sinusoids(const ops::Unary& /*op*/, const float* x, float* y, std::size_t count) {
  constexpr std::size_t block = 256;
  constexpr std::size_t group = sinusoids_together * lanes;
  alignas(vector_bytes) float angles[block];
  alignas(vector_bytes) float last[block];
  for (std::size_t part = 0; count > 0; count -= part, x += part, y += part) {
    part = std::min(count, block);
    const float* from = x;
    float* to = y;
    if (part % group != 0) {
      std::fill_n(last + part / group * group, group, 0.0F);
      from = to = static_cast<float*>(std::memcpy(last, x, part * sizeof *x));
    }
    I32 widest{};
    for (std::size_t at = 0; at < part; at += group) {
      F32 some[sinusoids_together];
      RANVIER_UNROLL
      for (std::size_t v = 0; v < sinusoids_together; ++v) {
        store(angles + at + v * lanes, some[v] = load<F32>(from + at + v * lanes));
        widest = max(widest, as<I32>(magnitude(some[v])));
      }
      sinusoids<cosine>(some);
      RANVIER_UNROLL
      for (std::size_t v = 0; v < sinusoids_together; ++v) store(to + at + v * lanes, some[v]);
    }
    if (to != y) std::memcpy(y, to, part * sizeof *y);
    for (std::size_t at = 0; any_beyond(as<F32>(widest), widest_angle) && at < part; ++at) {
      if (std::abs(angles[at]) > widest_angle)
        y[at] = cosine ? std::cos(angles[at]) : std::sin(angles[at]);
    }
  }
}

}  // namespace ranvier::cpu::RANVIER_SET
