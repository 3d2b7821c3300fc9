#pragma once

// The primitives that every kernel set provides, in portable form and for any width. This is their
// definition: the integer ones give the same bits in every set.
//
// As on x86, zips and packs work within each 16-byte segment of a vector.

#include "backends/cpu/kernels/vector_types.h"

// After the types that they use.
#include "backends/cpu/kernels/generic/lane_by_lane.h"
#include "backends/cpu/kernels/partial_bytes.h"

namespace ranvier::cpu::RANVIER_SET {

// From partial_bytes.h:
//   load_between(from, begin, end, fill)  `fill`, with its bytes [begin, end) read from `from` on.
//   store_bytes<most>(to, vector, count)  The first `count` bytes, which are at most `most`.

/// `count` bytes, up to a whole vector, and zeros after them.
RANVIER_PRIMITIVE U8 load_bytes(const void* from, std::size_t count) {
  return count == vector_bytes ? load<U8>(from) : load_between(from, 0, count, U8{});
}

/// a * b + c, rounded once in the sets that can. So it is for float results only.
RANVIER_PRIMITIVE F32 multiply_add(F32 a, F32 b, F32 c) { return a * b + c; }

/// To the nearest, ties to even, within +-2^22. Beyond that, and below 2^31, it gives some number
/// of the right sign that is at least as large.
RANVIER_PRIMITIVE I32 round_to_int(F32 value) {
  const F32 bound = F32{} + 0x1p22F;
  const F32 shifter = F32{} + 0x1.8p23F;
  return as<I32>(min(max(value, -bound), bound) + shifter) - as<I32>(shifter);
}

#if defined(RANVIER_ROUNDS_DOWN)
// Only sets that define this have the next three.

/// a * b + c, rounded once, to the nearest.
RANVIER_PRIMITIVE F32 multiply_add_fused(F32 a, F32 b, F32 c) {
  for (std::size_t lane = 0; lane < lanes; ++lane)
    c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  return c;
}

/// a * b + c, rounded once, downwards. A long double holds what the kernels ask for exactly.
RANVIER_PRIMITIVE F32 multiply_add_down(F32 a, F32 b, F32 c) {
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    const long double exact = static_cast<long double>(a[lane]) * b[lane] + c[lane];
    c[lane] = static_cast<float>(exact);
    if (c[lane] > exact) c[lane] = __builtin_nextafterf(c[lane], -__builtin_inff());
  }
  return c;
}

/// Within the range of int32.
RANVIER_PRIMITIVE I32 floor_to_int(F32 value) {
  const I32 truncated = __builtin_convertvector(value, I32);
  return truncated + (__builtin_convertvector(truncated, F32) > value);
}
#endif

/// a * b / 2^15, ties rounded upwards, unless both are -32768.
RANVIER_PRIMITIVE I16 multiply_q15(I16 a, I16 b) {
  I16 product{};
  for (std::size_t lane = 0; lane < 2 * lanes; ++lane) {
    product[lane] = static_cast<std::int16_t>((a[lane] * b[lane] + (1 << 14)) >> 15);
  }
  return product;
}

/// `multiply_q31` of base/requantize.h, for `b` >= 0.
RANVIER_PRIMITIVE I32 multiply_q31(I32 a, I32 b) {
  I32 product{};
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    product[lane] = static_cast<std::int32_t>((std::int64_t{a[lane]} * b[lane] + (1 << 30)) >> 31);
  }
  return product;
}

// Element i of the result is element `source(i)` of `a` followed by `b`.
template <auto source, class Vector, std::size_t... i>
RANVIER_INLINE Vector permute(Vector a, Vector b, std::index_sequence<i...> /*elements*/) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, source(i)...);
#else
  using Index = std::remove_cvref_t<decltype(a[0])>;
  return __builtin_shuffle(a, b, Vector{static_cast<Index>(source(i))...});
#endif
}

template <auto source, class Vector>
RANVIER_INLINE Vector permute(Vector a, Vector b) {
  return permute<source>(a, b, std::make_index_sequence<vector_bytes / sizeof(a[0])>{});
}

template <std::size_t size, std::size_t half>
constexpr std::size_t zip_source(std::size_t i) {
  constexpr std::size_t segment = 16 / size;
  return i / segment * segment + half * segment / 2 + i % segment / 2 + i % 2 * vector_bytes / size;
}

template <std::size_t size>
constexpr std::size_t pack_source(std::size_t i) {
  constexpr std::size_t segment = 16 / size;
  const std::size_t side = i % segment / (segment / 2);
  return i / segment * segment + i % (segment / 2) * 2 + side * vector_bytes / size;
}

constexpr std::size_t quarter_source(std::size_t i) {
  return i % (lanes / 4) * 4 + i / (lanes / 4);
}

template <std::size_t offset>
constexpr std::size_t shifted_source(std::size_t i) {
  return i + offset;
}

/// a0 b0 a1 b1 ... from the lower half of each segment. For U8 and U16.
template <class Vector>
RANVIER_PRIMITIVE Vector zip_low(Vector a, Vector b) {
  return permute<zip_source<sizeof(a[0]), 0>>(a, b);
}

template <class Vector>
RANVIER_PRIMITIVE Vector zip_high(Vector a, Vector b) {
  return permute<zip_source<sizeof(a[0]), 1>>(a, b);
}

/// Saturates. Each segment gets that segment's elements of `a`, then those of `b`.
RANVIER_PRIMITIVE I16 pack_to_i16(I32 a, I32 b) {
  const I32 low = I32{} - 32768;
  const I32 high = I32{} + 32767;
  return permute<pack_source<2>>(as<I16>(min(max(a, low), high)), as<I16>(min(max(b, low), high)));
}

RANVIER_PRIMITIVE U8 pack_to_u8(I16 a, I16 b) {
  const I16 high = I16{} + 255;
  return permute<pack_source<1>>(as<U8>(min(max(a, I16{}), high)),
                                 as<U8>(min(max(b, I16{}), high)));
}

/// Puts bytes that were packed twice in order: the first quarter of each segment, then the
/// second...
RANVIER_PRIMITIVE U8 gather_quarters(U8 packed) {
  return as<U8>(permute<quarter_source>(as<U32>(packed), U32{}));
}

/// Moves quarter number `quarter`, and what follows it in the same half, to the front.
template <std::size_t quarter>
RANVIER_PRIMITIVE U8 from_quarter(U8 vector) {
  return as<U8>(permute<shifted_source<quarter * lanes / 4>>(as<U32>(vector), U32{}));
}

/// Saturates, for `b` >= 0.
RANVIER_PRIMITIVE I16 add_saturating(I16 a, I16 b) { return min(a, 32767 - b) + b; }

/// `lanes` bytes, widened.
template <class Byte>
RANVIER_PRIMITIVE I32 load_widened(const Byte* from) {
  I32 wide{};
  for (std::size_t lane = 0; lane < lanes; ++lane) wide[lane] = from[lane];
  return wide;
}

/// Adds, in each lane, the products of `dot_group` pairs of operands, and wraps. With a group of 2
/// they are int16. With 4, `activations` are unsigned bytes and `weights` signed ones, and
/// `dot_offset` is taken off each of the former.
RANVIER_PRIMITIVE I32 dot(I32 sum, I32 activations, I32 weights) {
  constexpr std::size_t bits = 32 / dot_group;
  U32 total = as<U32>(sum);
  RANVIER_UNROLL
  for (std::size_t part = 0; part < dot_group; ++part) {
    const U32 a = as<U32>(activations) << (part * bits);
    const I32 w = as<I32>(as<U32>(weights) << (part * bits)) >> (32 - bits);
    total += (dot_group == 4 ? a >> (32 - bits) : as<U32>(as<I32>(a) >> (32 - bits))) * as<U32>(w);
  }
  return as<I32>(total);
}

/// The sum of each vector's lanes, in the first four lanes. Only sets with a `dot_group` of 4 need
/// it.
RANVIER_PRIMITIVE I32 sum_lanes(const I32 (&vectors)[4]) {
  I32 sums{};
  for (std::size_t lane = 0; lane < lanes * 4; ++lane)
    sums[lane % 4] += vectors[lane % 4][lane / 4];
  return sums;
}

/// Lanes that add up to the sum of the bytes. Which byte goes to which lane differs between sets.
RANVIER_PRIMITIVE U32 partial_sums(U8 bytes) {
  const U32 pairs = as<U32>((as<U16>(bytes) & 0xFF) + (as<U16>(bytes) >> 8));
  return (pairs & 0xFFFF) + (pairs >> 16);
}

/// Whether any lane is not zero.
RANVIER_PRIMITIVE bool any_lane(I32 vector) {
  std::uint64_t bits = 0;
  for (std::size_t pair = 0; pair < lanes / 2; ++pair) bits |= as<U64>(vector)[pair];
  return bits != 0;
}

/// The same four floats in each segment.
RANVIER_PRIMITIVE F32 load_in_each_segment(const void* from) {
  float floats[lanes];
  for (std::size_t lane = 0; lane < lanes; lane += 4) std::memcpy(&floats[lane], from, 16);
  return load<F32>(floats);
}

template <std::size_t side>
constexpr std::size_t pair_source(std::size_t i) {
  return 2 * i + side;
}

/// The sums of neighbouring lanes, in their order: those of `a`, then those of `b`.
RANVIER_PRIMITIVE F32 add_pairs(F32 a, F32 b) {
  return as<F32>(permute<pair_source<0>>(as<U32>(a), as<U32>(b))) +
         as<F32>(permute<pair_source<1>>(as<U32>(a), as<U32>(b)));
}

RANVIER_PRIMITIVE F32 square_root(F32 value) {
  for (std::size_t lane = 0; lane < lanes; ++lane) value[lane] = __builtin_sqrtf(value[lane]);
  return value;
}

}  // namespace ranvier::cpu::RANVIER_SET
