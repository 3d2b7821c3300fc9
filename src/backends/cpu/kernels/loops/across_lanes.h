#pragma once

// Folds the lanes of many vectors at once. That takes three instructions for each vector, where
// `fold_lanes` takes eight or more, each of which waits for the last.

namespace ranvier::cpu::RANVIER_SET {

template <std::size_t... lane>
RANVIER_INLINE I32 list_lanes(std::index_sequence<lane...> /*lanes*/) {
  return I32{static_cast<std::int32_t>(lane)...};
}

/// 0, 1, 2...
RANVIER_INLINE I32 lane_positions() { return list_lanes(std::make_index_sequence<lanes>{}); }

// Each stretch of `span` lanes gets every other run of `run` lanes from that stretch of `a`, and
// then from that of `b`. It shuffles floats, which x86 takes from two vectors in one instruction.
template <std::size_t first, std::size_t run, std::size_t span, std::size_t... lane>
RANVIER_INLINE F32 every_other_run(F32 a, F32 b, std::index_sequence<lane...> /*lanes*/) {
  constexpr std::size_t half = span / 2;
  return __builtin_shufflevector(a, b,
                                 (lane % span / half * lanes + lane / span * span +
                                  (lane % half / run * 2 + first) * run + lane % run)...);
}

template <std::size_t run, std::size_t span, class Vector, class Combine>
RANVIER_INLINE Vector fold_runs(Vector a, Vector b, Combine combine) {
  constexpr std::make_index_sequence<lanes> all;
  return combine(as<Vector>(every_other_run<0, run, span>(as<F32>(a), as<F32>(b), all)),
                 as<Vector>(every_other_run<1, run, span>(as<F32>(a), as<F32>(b), all)));
}

/// `combine` of each pair of neighbouring 32-bit lanes: those of `a`, then those of `b`.
template <class Vector, class Combine>
RANVIER_INLINE Vector fold_pairs(Vector a, Vector b, Combine combine) {
  return fold_runs<1, lanes>(a, b, combine);
}

/// Lane i gets `combine` of the 32-bit lanes of `vectors[i]`, in an order that is the same for all.
template <std::size_t count = lanes, class Vector, class Combine>
RANVIER_INLINE Vector fold_each(const Vector* vectors, Combine combine) {
  if constexpr (count == 1) {
    return *vectors;
  } else {
    // Shuffles are quickest within segments of four lanes, or of whole ones.
    return fold_runs<(count <= 4 ? 1 : 4), (count <= 4 ? 4 : lanes)>(
        fold_each<count / 2>(vectors, combine), fold_each<count / 2>(vectors + count / 2, combine),
        combine);
  }
}

}  // namespace ranvier::cpu::RANVIER_SET
