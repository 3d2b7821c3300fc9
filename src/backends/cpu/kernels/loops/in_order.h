#pragma once

// Steps for loops that need every register, or the core's whole width. With AVX, compilers cannot
// reorder these, for which they would add copies.

namespace ranvier::cpu::RANVIER_SET {

inline constexpr bool keeps_order = set_isa != Isa::generic;

template <class Vector = F32>
RANVIER_INLINE Vector load_in_order(const std::byte* from) {
  if constexpr (keeps_order) {
    Vector vector;
    asm volatile("vmovups %1, %0"
                 : "=v"(vector)
                 : "m"(*reinterpret_cast<const std::byte(*)[sizeof vector]>(from)));
    return vector;
  } else {
    return load<Vector>(from);
  }
}

template <class Vector>
RANVIER_INLINE Vector add_in_order(Vector a, Vector b) {
  if constexpr (keeps_order) {
    Vector sum;
    asm volatile("vaddps %2, %1, %0" : "=v"(sum) : "v"(a), "v"(b));
    return sum;
  } else {
    return a + b;
  }
}

template <class Vector>
RANVIER_INLINE void accumulate_in_order(Vector& sum, Vector a, Vector b) {
  if constexpr (keeps_order) {
    Vector own = sum;
    asm volatile("vfmadd231ps %1, %2, %0" : "+v"(own) : "v"(a), "v"(b));
    sum = own;
  } else {
    sum += a * b;
  }
}

}  // namespace ranvier::cpu::RANVIER_SET
