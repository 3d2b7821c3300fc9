// Opens the region in which a kernel set's instructions are enabled, and brings in its vectors.
//
// Include every other header first. An inline function that is declared inside the region, and
// outside the set's namespace, would be compiled with those instructions, and the linker could hand
// that copy to a CPU that lacks them. For the same reason no file gets -mavx2 or the like.

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/kernel_table.h"
#include "ranvier/tensor.h"

#define RANVIER_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define RANVIER_ENABLE_TARGET(features) \
  RANVIER_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#else
#define RANVIER_ENABLE_TARGET(features) \
  RANVIER_PRAGMA(GCC push_options) RANVIER_PRAGMA(GCC target(features))
#endif

/// For the loops over a tile, whose arrays only become registers if they are unrolled.
/// With every access checked, unrolled tiles would take many minutes to compile.
#if defined(RANVIER_SANITIZED) || defined(RANVIER_COMPACT)
#define RANVIER_UNROLL
#else
#define RANVIER_UNROLL RANVIER_PRAGMA(GCC unroll 32)
#endif
#define RANVIER_INLINE [[gnu::always_inline]] inline

// The build names the set in RANVIER_SET, and its header here.
#include RANVIER_SET_HEADER

// After the set's header, on which it builds.
#include "backends/cpu/kernels/vector_common.h"
