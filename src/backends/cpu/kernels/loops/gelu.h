#pragma once

#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {

#if defined(RANVIER_PICKS_FLOATS)

/// `normal_tails` as a polynomial around each of 16 points, for a set that holds such a table in
/// its registers. That takes half of the multiplications.
struct NormalTailPieces {
  static constexpr std::size_t pieces = lanes;
  static constexpr std::size_t terms = 7;
  static constexpr double step = 27.0 / 64;  // Exact, as are its multiples.

  /// Each piece is the polynomial through the share at Chebyshev's points. The last one is zero.
  constexpr NormalTailPieces() {
    constexpr double nodes[terms]{-0.9749, -0.7818, -0.4339, 0, 0.4339, 0.7818, 0.9749};
    for (std::size_t piece = 0; piece + 1 < pieces; ++piece) {
      double at[terms]{};
      double factors[terms]{};
      for (std::size_t k = 0; k < terms; ++k) {
        at[k] = nodes[k] * step / 2;
        factors[k] = tail(static_cast<double>(piece) * step + at[k]);
      }
      // Newton's divided differences, which are then multiplied out.
      for (std::size_t order = 1; order < terms; ++order) {
        for (std::size_t k = terms - 1; k >= order; --k)
          factors[k] = (factors[k] - factors[k - 1]) / (at[k] - at[k - order]);
      }
      for (std::size_t node = terms - 1; node-- > 0;) {
        for (std::size_t k = node; k + 1 < terms; ++k) factors[k] -= at[node] * factors[k + 1];
      }
      for (std::size_t k = 0; k < terms; ++k) by_power[k][piece] = static_cast<float>(factors[k]);
    }
  }

  // 1/2 - (x + x^3 / 3 + x^5 / 15 + ...) / sqrt(2 pi) / e^(x^2 / 2)
  static constexpr double tail(double x) {
    double odd = 0;
    double even = 0;
    for (double power = 0, odd_term = x, even_term = 1; power < 160; power += 2) {
      odd += std::exchange(odd_term, odd_term * x * x / (power + 3));
      even += std::exchange(even_term, even_term * x * x / (power + 2));
    }
    return 0.5 - odd / even * 0.3989422804014327;
  }

  alignas(vector_bytes) float by_power[terms][pieces]{};
};

inline constexpr std::size_t gelus_together = 4;

template <std::size_t count>
RANVIER_INLINE void gelu_tails(const F32 (&x)[count], F32 (&tails)[count]) {
  using Pieces = NormalTailPieces;
  static constexpr Pieces table;
  const F32 shifter = splat<F32>(0x1.8p23F);
  I32 pieces[count];
  F32 rests[count];
  RANVIER_UNROLL
  for (std::size_t v = 0; v < count; ++v) {
    const F32 bounded = min(splat<F32>((Pieces::pieces - 1) * Pieces::step), magnitude(x[v]));
    const F32 shifted = multiply_add(bounded, splat<F32>(1 / Pieces::step), shifter);
    pieces[v] = as<I32>(shifted);
    rests[v] = multiply_add(shifter - shifted, splat<F32>(Pieces::step), bounded);
    tails[v] = pick_floats(table.by_power[Pieces::terms - 1], pieces[v]);
  }
  RANVIER_UNROLL
  for (std::size_t term = 2; term <= Pieces::terms; ++term) {
    RANVIER_UNROLL
    for (std::size_t v = 0; v < count; ++v)
      tails[v] = in_register(multiply_add(
          tails[v], rests[v], pick_floats(table.by_power[Pieces::terms - term], pieces[v])));
  }
}

#else

inline constexpr std::size_t gelus_together = vector_registers == 32 ? 4 : 3;

template <std::size_t count>
RANVIER_INLINE void gelu_tails(const F32 (&x)[count], F32 (&tails)[count]) {
  normal_tails(x, tails);
}

#endif

template <std::size_t count>
RANVIER_INLINE void gelu(F32 (&x)[count]) {
  F32 tails[count];
  gelu_tails(x, tails);
  RANVIER_UNROLL
  for (std::size_t v = 0; v < count; ++v) x[v] *= x[v] < 0 ? tails[v] : 1 - tails[v];
}

}  // namespace ranvier::cpu::RANVIER_SET
