#pragma once

// Portable vectors with the width and the dot products of AVX-512, which qemu lacks. They run that
// set's tiles, tails and weight layouts on any CPU.

// Inlined into unrolled tiles, these would take minutes to compile.
#define RANVIER_PRIMITIVE [[gnu::noinline]] inline
#define RANVIER_ROUNDS_DOWN
#define RANVIER_PAIRS

namespace ranvier::cpu::RANVIER_SET {
inline constexpr Isa set_isa = Isa::generic;
inline constexpr std::size_t vector_bytes = 64;
inline constexpr std::size_t vector_registers = 32;
#if defined(RANVIER_DOT_BYTES)
inline constexpr std::size_t dot_group = 4;
#else
inline constexpr std::size_t dot_group = 2;
#endif
}  // namespace ranvier::cpu::RANVIER_SET

#undef RANVIER_UNROLL
#define RANVIER_UNROLL

#include "backends/cpu/kernels/generic/portable.h"
