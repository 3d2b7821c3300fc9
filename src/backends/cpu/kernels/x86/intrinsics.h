#pragma once

// g++ 12 warns of the deliberately undefined operands inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

// An assembly operand. Given the choice, clang would always go through memory.
#if defined(__clang__)
#define RANVIER_REGISTER_OR_MEMORY(constraint) constraint
#else
#define RANVIER_REGISTER_OR_MEMORY(constraint) constraint "m"
#endif
