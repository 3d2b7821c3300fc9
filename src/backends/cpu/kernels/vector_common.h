#pragma once

// What every kernel set gets on top of its own primitives.

#define RANVIER_QUOTE(text) #text
#define RANVIER_NAME_OF(macro) RANVIER_QUOTE(macro)

namespace ranvier::cpu::RANVIER_SET {

inline constexpr std::int32_t dot_offset = dot_offset_of(set_isa);
/// Whether part of a vector is as quick to load and store as all of it.
inline constexpr bool has_masks = vector_bytes == 64;
inline constexpr bool fuses_multiply_add = set_isa != Isa::generic && set_isa != Isa::sse41;

/// The set's name is added to `parts`.
template <class... Parts>
constexpr KernelInfo kernel_info(const Parts&... parts) {
  return KernelInfo(set_isa, parts..., "_" RANVIER_NAME_OF(RANVIER_SET));
}

/// A few vectors, as they go to memory.
template <std::size_t count>
struct Stored {
  U8 bytes[count];
};

template <class Vector>
using ElementOf = std::remove_cvref_t<decltype(std::declval<Vector>()[0])>;

template <class Vector>
RANVIER_INLINE Vector splat(ElementOf<Vector> value) {
  return value - Vector{};  // A sum would lose the sign of -0.
}

/// `count` elements, up to a whole vector, and zeros after them. It reads nothing beyond them.
template <class Vector>
RANVIER_INLINE Vector load_first(const void* from, std::size_t count) {
  // g++ would take a load with a full mask through the stack.
  if (__builtin_constant_p(count) && count * sizeof(ElementOf<Vector>) == vector_bytes)
    return load<Vector>(from);
  return as<Vector>(load_bytes(from, count * sizeof(ElementOf<Vector>)));
}

template <class Vector>
RANVIER_INLINE void store_first(void* to, Vector vector, std::size_t count) {
  store_bytes(to, as<U8>(vector), count * sizeof(ElementOf<Vector>));
}

/// Keeps g++ from making `value` anew for each use, as by loading it again.
template <class Vector>
RANVIER_INLINE Vector in_register(Vector value) {
#if defined(__x86_64__)
  if constexpr (set_isa != Isa::generic) asm("" : "+v"(value));
#endif
  return value;
}

/// A constant that a condition selects. With AVX-512, g++ would load it under that condition's
/// mask. While no lane is selected its page is then never brought in, and each load takes 500
/// cycles.
RANVIER_INLINE F32 selectable(float constant) {
  return has_masks ? in_register(splat<F32>(constant)) : splat<F32>(constant);
}

/// Of any address, so it takes a number.
template <int locality = 3>
RANVIER_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, locality);  // NOLINT(*-int-to-ptr)
}

/// NaN passes through.
template <class Vector>
RANVIER_INLINE Vector clamp(Vector value, Vector low, Vector high) {
  return min(high, max(low, value));
}

RANVIER_INLINE F32 sloped(F32 value, F32 slopes) { return value < 0 ? value * slopes : value; }

RANVIER_INLINE F32 to_float(I32 value) { return __builtin_convertvector(value, F32); }

/// Addition that wraps, which signed + does not promise.
RANVIER_INLINE I32 add_wrapping(I32 a, I32 b) { return as<I32>(as<U32>(a) + as<U32>(b)); }

/// Saturates four vectors to bytes, in their order.
RANVIER_INLINE U8 narrow_to_bytes(I32 a, I32 b, I32 c, I32 d) {
  return gather_quarters(pack_to_u8(pack_to_i16(a, b), pack_to_i16(c, d)));
}

/// `shift_right_rounding` of base/requantize.h, for shifts of 0 to 31.
RANVIER_INLINE I32 shift_right_rounding(I32 value, I32 shift) {
  const U32 sign = as<U32>(value >> 31);
  const U32 half = (splat<U32>(1) << as<U32>(shift)) >> 1;
  const U32 magnitude = (((as<U32>(value) ^ sign) - sign) + half) >> as<U32>(shift);
  return as<I32>((magnitude ^ sign) - sign);
}

/// `multiply_exact` of base/requantize.h.
RANVIER_INLINE I32 multiply_exact(I32 value, I32 mantissa, I32 exponent) {
  const I32 left = max(I32{}, exponent);
  const I32 product = multiply_q31(as<I32>(as<U32>(value) << as<U32>(left)), mantissa);
  return shift_right_rounding(product, left - exponent);
}

}  // namespace ranvier::cpu::RANVIER_SET
