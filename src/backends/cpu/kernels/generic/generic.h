#pragma once

// Any CPU, in the compiler's own vectors. x86-64 has x86/sse2.h instead.

#define RANVIER_PRIMITIVE RANVIER_INLINE

namespace ranvier::cpu::RANVIER_SET {
inline constexpr Isa set_isa = Isa::generic;
inline constexpr std::size_t vector_bytes = 16;
inline constexpr std::size_t vector_registers = 16;
inline constexpr std::size_t dot_group = 2;
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/generic/portable.h"
