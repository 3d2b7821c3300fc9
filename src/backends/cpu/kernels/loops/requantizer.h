#pragma once

// Brings int32 sums to bytes, for the integer matrix, depthwise and Winograd kernels.

namespace ranvier::cpu::RANVIER_SET {

/// Whether the header is marked so, and the kind allows that.
RANVIER_INLINE bool has_small_sums(const Epilogue& epilogue, const std::byte* header,
                                   std::size_t row_bytes) {
  return is_arm(set_isa) && epilogue.kind <= Epilogue::Kind::bytes &&
         load<std::int32_t>(header + 2 * row_bytes) != 0;
}

/// The low half of each lane.
template <std::size_t... index>
RANVIER_INLINE I16 truncate_to_i16(I32 a, I32 b, std::index_sequence<index...> /*halves*/) {
  return __builtin_shufflevector(as<I16>(a), as<I16>(b), (2 * index)...);
}

/// `kind` is one of those for bytes.
///
/// Exact mode's second rounding takes ties away from zero. That is taking them upwards, from one
/// less where the sum is negative, which does not matter if those results saturate. Its last bit is
/// rounded off after the first pack, two vectors at a time.
template <Epilogue::Kind kind, bool is_small = false>
class Requantizer {
  using Kind = Epilogue::Kind;
  static constexpr bool is_plain = kind == Kind::plain_bytes || kind == Kind::plain_exact_bytes;
  static constexpr bool keeps_a_bit =
      kind == Kind::reduced_exact_bytes || kind == Kind::plain_exact_bytes;

 public:
  RANVIER_INLINE explicit Requantizer(const Epilogue& epilogue) : epilogue_(epilogue) {}

  /// Rescales and rounds. `factors` points into the header's second row, of `row_bytes`.
  RANVIER_INLINE static I32 rescale(I32 sum, const std::byte* factors, std::size_t row_bytes) {
    if constexpr (kind == Kind::exact_bytes) {
      return multiply_exact(sum, load<I32>(factors), load<I32>(factors + row_bytes));
    }
    if constexpr (keeps_a_bit) {
      const I32 product = multiply_q31(sum, load<I32>(factors));
      return (is_plain ? product : product + (sum >> 31)) >> load<I32>(factors + row_bytes);
    }
    if constexpr (is_small) {
      F32 shifter = splat<F32>(integer_shifter);
#if defined(RANVIER_ARM_SET)
      asm("" : "+w"(shifter));  // Or its negative would take a second register.
#endif
      return as<I32>((as<F32>(sum) - shifter) * load<F32>(factors) + shifter);
    }
    const F32 scaled = to_float(sum) * load<F32>(factors);
    // x86 turns what is beyond int32 into its lowest value. A factor below 1 cannot get there.
    return round_to_int(is_plain ? scaled : min(scaled, splat<F32>(256)));
  }

  /// Four rescaled vectors as stored bytes, in the order in which the packs leave them.
  [[nodiscard]] RANVIER_INLINE U8 narrow(const I32 (&values)[4]) const {
    I16 first = halve(values[0], values[1]);
    I16 second = halve(values[2], values[3]);
    if constexpr (keeps_a_bit) {
      first = multiply_q15(first, splat<I16>(1 << 14));
      second = multiply_q15(second, splat<I16>(1 << 14));
    }
    if constexpr (is_plain) return pack_to_u8(first, second);
    const I16 zero_point = splat<I16>(epilogue_.zero_point);
    const U8 bytes =
        pack_to_u8(add_saturating(first, zero_point), add_saturating(second, zero_point));
    return clamp(bytes, splat<U8>(epilogue_.low), splat<U8>(epilogue_.high)) ^
           splat<U8>(epilogue_.sign_flip);
  }

 private:
  RANVIER_INLINE static I16 halve(I32 a, I32 b) {
    return is_small ? truncate_to_i16(a, b, std::make_index_sequence<2 * lanes>{})
                    : pack_to_i16(a, b);
  }

  // A copy, which stores of bytes cannot change: so its vectors are made once, outside the loops.
  Epilogue epilogue_;
};

template <Epilogue::Kind kind, bool is_small = false>
RANVIER_INLINE U8 requantize_as(const Epilogue& epilogue, const std::byte* header,
                                std::size_t row_bytes, const I32 (&sums)[4]) {
  const Requantizer<kind, is_small> requantizer(epilogue);
  I32 values[4];
  RANVIER_UNROLL
  for (std::size_t v = 0; v < 4; ++v) {
    values[v] = requantizer.rescale(sums[v], header + row_bytes + v * vector_bytes, row_bytes);
  }
  return requantizer.narrow(values);
}

/// Each of `sums` is four vectors of the same channels. The bytes are as `narrow` leaves them.
template <bool may_be_small = true, class... Sums>
RANVIER_INLINE Stored<sizeof...(Sums)> requantize(const Epilogue& epilogue, const std::byte* header,
                                                  std::size_t row_bytes, const Sums&... sums) {
  using Kind = Epilogue::Kind;
  if (may_be_small && has_small_sums(epilogue, header, row_bytes)) [[likely]] {
    if (epilogue.kind == Kind::plain_bytes) [[likely]] {
      return {requantize_as<Kind::plain_bytes, true>(epilogue, header, row_bytes, sums)...};
    }
    return {requantize_as<Kind::bytes, true>(epilogue, header, row_bytes, sums)...};
  }
  if (epilogue.kind == Kind::plain_bytes) [[likely]] {
    return {requantize_as<Kind::plain_bytes>(epilogue, header, row_bytes, sums)...};
  }
  if (epilogue.kind == Kind::bytes)
    return {requantize_as<Kind::bytes>(epilogue, header, row_bytes, sums)...};
  if (epilogue.kind == Kind::plain_exact_bytes)
    return {requantize_as<Kind::plain_exact_bytes>(epilogue, header, row_bytes, sums)...};
  if (epilogue.kind == Kind::exact_bytes)
    return {requantize_as<Kind::exact_bytes>(epilogue, header, row_bytes, sums)...};
  return {requantize_as<Kind::reduced_exact_bytes>(epilogue, header, row_bytes, sums)...};
}

}  // namespace ranvier::cpu::RANVIER_SET
