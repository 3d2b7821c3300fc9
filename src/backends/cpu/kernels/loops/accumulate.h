#pragma once

// One step of a weighted sum, so that loops can be written once for floats and integers.

namespace ranvier::cpu::RANVIER_SET {

RANVIER_INLINE F32 accumulate(F32 sum, F32 a, F32 weights) { return multiply_add(a, weights, sum); }
RANVIER_INLINE I32 accumulate(I32 sum, I32 a, I32 weights) { return dot(sum, a, weights); }

}  // namespace ranvier::cpu::RANVIER_SET
