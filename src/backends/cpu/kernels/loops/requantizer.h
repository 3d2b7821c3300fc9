#pragma once

// Brings int32 sums to bytes, for the integer matrix, depthwise and Winograd kernels.

namespace ranvier::cpu::RANVIER_SET {

/// Fewer instructions for the same bits, which an epilogue or a header may allow. See
/// kernels/weighted_sum.h.
enum class Shortcut : std::uint8_t { none, small_sums, raised_sums, only_offsets, split_factors };

#if defined(RANVIER_ROUNDS_DOWN)
inline constexpr bool rounds_down = true;
#else
inline constexpr bool rounds_down = false;
F32 multiply_add_fused(F32 a, F32 b, F32 c);  // Named below, and never called.
F32 multiply_add_down(F32 a, F32 b, F32 c);
I32 floor_to_int(F32 value);
#endif
/// Where products are this quick, rounding is much of a layer's time.
inline constexpr bool rescales_by_fma = rounds_down && dot_group == 4;

RANVIER_INLINE bool has_small_sums(const Epilogue& epilogue, const std::byte* header,
                                   std::size_t row_bytes) {
  return is_arm(set_isa) && epilogue.kind <= Epilogue::Kind::bytes &&
         load<std::int32_t>(header + 2 * row_bytes) != 0;
}

RANVIER_INLINE bool has_raised_sums(const Epilogue& epilogue, const std::byte* header,
                                    std::size_t row_bytes) {
  return rescales_by_fma && epilogue.kind <= Epilogue::Kind::bytes &&
         load<std::int32_t>(header + 2 * row_bytes) != 0;
}

/// For an exact epilogue.
RANVIER_INLINE bool has_split_factors(const std::byte* header, std::size_t row_bytes) {
  return rescales_by_fma && load<std::uint32_t>(header + 2 * row_bytes) + 64 > 128;
}

/// `multiply_exact` by a `SplitFactor`, as far as a byte can tell. `sum` is a whole number.
template <bool may_be_negative>
RANVIER_INLINE I32 multiply_split(F32 sum, F32 high, F32 low) {
  U32 excess = as<U32>(high) & 0x7F800000;
  if constexpr (may_be_negative) excess |= as<U32>(sum) & 0x80000000;
  return floor_to_int(
      multiply_add_down(sum, high, multiply_add_down(sum, low, as<F32>(excess) + 0.5F)));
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
template <Epilogue::Kind kind, Shortcut shortcut = Shortcut::none>
class Requantizer {
  using Kind = Epilogue::Kind;
  static constexpr bool is_small = shortcut == Shortcut::small_sums;
  static constexpr bool is_raised = rescales_by_fma && shortcut == Shortcut::raised_sums;
  static constexpr bool is_split = rescales_by_fma && shortcut == Shortcut::split_factors;
  static constexpr bool only_offsets = shortcut == Shortcut::only_offsets;
  static constexpr bool is_plain = kind == Kind::plain_bytes || kind == Kind::plain_exact_bytes;
  static constexpr bool keeps_a_bit =
      !is_split && (kind == Kind::reduced_exact_bytes || kind == Kind::plain_exact_bytes);

 public:
  RANVIER_INLINE explicit Requantizer(const Epilogue& epilogue) : epilogue_(epilogue) {}

  /// Rescales and rounds. `factors` points into the header's second row, of `row_bytes`.
  RANVIER_INLINE static I32 rescale(I32 sum, const std::byte* factors, std::size_t row_bytes) {
    if constexpr (is_split) {
      return multiply_split<!is_plain>(to_float(sum), load<F32>(factors),
                                       load<F32>(factors + row_bytes));
    }
    if constexpr (kind == Kind::exact_bytes) {
      return multiply_exact(sum, load<I32>(factors), load<I32>(factors + row_bytes));
    }
    if constexpr (keeps_a_bit) {
      const I32 product = multiply_q31(sum, load<I32>(factors));
      return (is_plain ? product : product + (sum >> 31)) >> load<I32>(factors + row_bytes);
    }
    if constexpr (is_raised) {
      return round_to_int(multiply_add_fused(as<F32>(sum), in_register(load<F32>(factors)),
                                             in_register(load<F32>(factors + row_bytes))));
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
    return round_to_int(is_plain || only_offsets ? scaled : min(scaled, splat<F32>(256)));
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
    if constexpr (only_offsets) return bytes ^ splat<U8>(epilogue_.sign_flip);
    return clamp(bytes, splat<U8>(epilogue_.low), splat<U8>(epilogue_.high)) ^
           splat<U8>(epilogue_.sign_flip);
  }

  /// Each of `sums` is four vectors of the same channels. The bytes are as `narrow` leaves them.
  template <class... Sums>
  RANVIER_INLINE Stored<sizeof...(Sums)> finish(const std::byte* header, std::size_t row_bytes,
                                                const Sums&... sums) const {
    return {finish_one(header + row_bytes, row_bytes, sums)...};
  }

 private:
  RANVIER_INLINE U8 finish_one(const std::byte* factors, std::size_t row_bytes,
                               const I32 (&sums)[4]) const {
    I32 values[4];
    RANVIER_UNROLL
    for (std::size_t v = 0; v < 4; ++v)
      values[v] = rescale(sums[v], factors + v * vector_bytes, row_bytes);
    return narrow(values);
  }

  RANVIER_INLINE static I16 halve(I32 a, I32 b) {
    return is_small ? truncate_to_i16(a, b, std::make_index_sequence<2 * lanes>{})
                    : pack_to_i16(a, b);
  }

  // A copy, which stores of bytes cannot change: so its vectors are made once, outside the loops.
  Epilogue epilogue_;
};

/// Picks its way at each call. It takes no small sums.
class AnyRequantizer {
 public:
  RANVIER_INLINE explicit AnyRequantizer(const Epilogue& epilogue) : epilogue_(epilogue) {}

  template <class... Sums>
  RANVIER_INLINE Stored<sizeof...(Sums)> finish(const std::byte* header, std::size_t row_bytes,
                                                const Sums&... sums) const {
    using Kind = Epilogue::Kind;
    if (has_raised_sums(epilogue_, header, row_bytes)) [[likely]] {
      if (epilogue_.kind == Kind::plain_bytes) [[likely]] {
        return Requantizer<Kind::plain_bytes, Shortcut::raised_sums>(epilogue_).finish(
            header, row_bytes, sums...);
      }
      return Requantizer<Kind::bytes, Shortcut::raised_sums>(epilogue_).finish(header, row_bytes,
                                                                               sums...);
    }
    if (!rescales_by_fma && epilogue_.kind == Kind::plain_bytes) [[likely]] {
      return Requantizer<Kind::plain_bytes>(epilogue_).finish(header, row_bytes, sums...);
    }
    if (epilogue_.kind <= Kind::bytes)
      return Requantizer<Kind::bytes>(epilogue_).finish(header, row_bytes, sums...);
    if (has_split_factors(header, row_bytes)) {
      return Requantizer<Kind::exact_bytes, Shortcut::split_factors>(epilogue_).finish(
          header, row_bytes, sums...);
    }
    if (!rescales_by_fma && epilogue_.kind == Kind::plain_exact_bytes) {
      return Requantizer<Kind::plain_exact_bytes>(epilogue_).finish(header, row_bytes, sums...);
    }
    if (epilogue_.kind == Kind::exact_bytes)
      return Requantizer<Kind::exact_bytes>(epilogue_).finish(header, row_bytes, sums...);
    return Requantizer<Kind::reduced_exact_bytes>(epilogue_).finish(header, row_bytes, sums...);
  }

 private:
  Epilogue epilogue_;
};

/// Calls `use` with the requantizer for one header. A loop that may take any way keeps the
/// constants of all in registers, and spills, so the sets that would feel that get a loop for each
/// common way.
template <class Use>
RANVIER_INLINE void with_requantizer(const Epilogue& epilogue, const std::byte* header,
                                     std::size_t row_bytes, const Use& use) {
  using Kind = Epilogue::Kind;
  if constexpr (is_arm(set_isa)) {
    if (has_small_sums(epilogue, header, row_bytes)) [[likely]] {
      if (epilogue.kind == Kind::plain_bytes) [[likely]]
        return use(Requantizer<Kind::plain_bytes, Shortcut::small_sums>(epilogue));
      return use(Requantizer<Kind::bytes, Shortcut::small_sums>(epilogue));
    }
  } else if constexpr (rescales_by_fma) {
    if (epilogue.kind == Kind::plain_bytes && has_raised_sums(epilogue, header, row_bytes))
      return use(Requantizer<Kind::plain_bytes, Shortcut::raised_sums>(epilogue));
    if (epilogue.only_offsets)
      return use(Requantizer<Kind::bytes, Shortcut::only_offsets>(epilogue));
    if (epilogue.is_exact() && has_split_factors(header, row_bytes)) {
      if (epilogue.kind == Kind::plain_exact_bytes)
        return use(Requantizer<Kind::plain_exact_bytes, Shortcut::split_factors>(epilogue));
      return use(Requantizer<Kind::exact_bytes, Shortcut::split_factors>(epilogue));
    }
  }
  use(AnyRequantizer(epilogue));
}

/// `Requantizer::finish`, in whichever way the epilogue and the header ask for.
template <class... Sums>
RANVIER_INLINE Stored<sizeof...(Sums)> requantize(const Epilogue& epilogue, const std::byte* header,
                                                  std::size_t row_bytes, const Sums&... sums) {
  using Kind = Epilogue::Kind;
  if (has_small_sums(epilogue, header, row_bytes)) [[likely]] {
    if (epilogue.kind == Kind::plain_bytes) [[likely]] {
      return Requantizer<Kind::plain_bytes, Shortcut::small_sums>(epilogue).finish(
          header, row_bytes, sums...);
    }
    return Requantizer<Kind::bytes, Shortcut::small_sums>(epilogue).finish(header, row_bytes,
                                                                           sums...);
  }
  return AnyRequantizer(epilogue).finish(header, row_bytes, sums...);
}

}  // namespace ranvier::cpu::RANVIER_SET
