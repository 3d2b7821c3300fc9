#pragma once

// Arithmetic on two quantised operands of 8 bits, with the bits of `ops::QuantizedBinary`.

#include "backends/cpu/kernels/loops/byte_lanes.h"
#include "backends/cpu/kernels/loops/pair_rows.h"

namespace ranvier::cpu::RANVIER_SET {

/// The elements as floats, less their zero point.
RANVIER_INLINE void centre_bytes(U8 bytes, const BinaryArithmetic::Input& input,
                                 F32 (&centred)[4]) {
  // A byte under these bits is the float 2^23 + byte, which saves a conversion.
  I32 wide[4];
  widen_bytes(bytes ^ input.sign_flip, wide, splat<U16>(0x4B00));
  RANVIER_UNROLL
  for (std::size_t part = 0; part < 4; ++part)
    centred[part] = as<F32>(wide[part]) - (0x1p23F + input.zero_point);
}

/// Whether nothing is rounded, in either mode.
template <BinaryFunction function>
RANVIER_INLINE bool only_picks(const BinaryArithmetic& arithmetic) {
  return (function == BinaryFunction::min || function == BinaryFunction::max) &&
         arithmetic.has_one_type;
}

/// With the default rounding.
template <BinaryFunction function>
class BytePairs {
 public:
  using Vector = U8;

  RANVIER_INLINE explicit BytePairs(const BinaryArithmetic& arithmetic)
      : numbers_(arithmetic), writer_(arithmetic.epilogue) {}

  RANVIER_INLINE U8 operator()(U8 a, U8 b) const {
    if (only_picks<function>(numbers_))
      return pick(a ^ numbers_.a.sign_flip, b ^ numbers_.b.sign_flip);
    F32 wide_a[4];
    F32 wide_b[4];
    I32 results[4];
    centre_bytes(a, numbers_.a, wide_a);
    centre_bytes(b, numbers_.b, wide_b);
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part)
      results[part] = round_to_int(combine(wide_a[part], wide_b[part]));
    return writer_.narrow(results);
  }

 private:
  [[nodiscard]] RANVIER_INLINE U8 pick(U8 a, U8 b) const {
    const Epilogue& epilogue = numbers_.epilogue;
    const U8 picked = function == BinaryFunction::min ? min(a, b) : max(a, b);
    return clamp(picked, splat<U8>(epilogue.low), splat<U8>(epilogue.high)) ^ epilogue.sign_flip;
  }

  [[nodiscard]] RANVIER_INLINE F32 combine(F32 a, F32 b) const {
    const float a_factor = numbers_.a.rescale.factor;
    if constexpr (function == BinaryFunction::mul) return a * b * numbers_.y_rescale.factor;
    if constexpr (function == BinaryFunction::prelu) {
      return a < 0 ? a * b * numbers_.y_rescale.factor : a * a_factor;
    }
    const F32 result = combine_pair<function>(a * a_factor, b * numbers_.b.rescale.factor);
    return function == BinaryFunction::squared_difference ? min(result, splat<F32>(256)) : result;
  }

  BinaryArithmetic numbers_;  // A copy, which no store can change.
  ByteWriter writer_;
};

/// For a negative exponent.
RANVIER_INLINE I32 times_fraction(I32 value, FixedPointMultiplier multiplier) {
  const auto [mantissa, exponent] = multiplier;
  // Ties go away from zero: upwards, from one less where it is negative.
  const I32 halves = (multiply_q31(value, splat<I32>(mantissa)) + (value >> 31)) >> (-exponent - 1);
  return (halves >> 1) + (halves & 1);
}

RANVIER_INLINE I32 times_exactly(I32 value, const Rescale& rescale) {
  const auto [mantissa, exponent] = rescale.multiplier;
  if (exponent >= 0) return multiply_exact(value, splat<I32>(mantissa), splat<I32>(exponent));
  return times_fraction(value, rescale.multiplier);
}

/// Exact mode's own steps. They are long, so they are neither inlined nor unrolled.
template <BinaryFunction function>
[[gnu::noinline]] U8 combine_in_fixed_point(const BinaryArithmetic& numbers, U8 stored_a,
                                            U8 stored_b) {
  I32 wide_a[4];
  I32 wide_b[4];
  I32 results[4];
  widen_bytes(stored_a ^ numbers.a.sign_flip, wide_a);
  widen_bytes(stored_b ^ numbers.b.sign_flip, wide_b);
  for (std::size_t part = 0; part < 4; ++part) {
    const I32 a = wide_a[part] - numbers.a.zero_point;
    const I32 b = wide_b[part] - numbers.b.zero_point;
    if constexpr (function == BinaryFunction::mul) {
      results[part] = times_exactly(a * b, numbers.y_rescale);
    } else if constexpr (function == BinaryFunction::prelu) {
      results[part] =
          a < 0 ? times_exactly(a * b, numbers.y_rescale) : times_exactly(a, numbers.a.rescale);
    } else {
      const I32 first = times_exactly(as<I32>(as<U32>(a) << numbers.headroom), numbers.a.rescale);
      const I32 second = times_exactly(as<I32>(as<U32>(b) << numbers.headroom), numbers.b.rescale);
      results[part] = times_exactly(combine_pair<function>(first, second), numbers.y_rescale);
    }
  }
  return ByteWriter(numbers.epilogue).narrow(results);
}

/// With the exact rounding.
///
/// A sum or a difference in fixed point is within 3 of its units of the real one, and in floats
/// within 80. So floats give its result, unless one lies that near to a tie. Where the scales are
/// powers of two apart, ties are common, but then neither way has any error.
template <BinaryFunction function>
class ExactBytePairs {
 public:
  using Vector = U8;

  RANVIER_INLINE explicit ExactBytePairs(const BinaryArithmetic& arithmetic)
      : shared_(&arithmetic),
        numbers_(arithmetic),
        writer_(arithmetic.epilogue),
        a_factor_(whole_factor(arithmetic.a)),
        b_factor_(whole_factor(arithmetic.b)),
        safe_distance_(0.5F - 0x1p-24F - 96 * arithmetic.y_rescale.factor) {
    const auto is_power = [](const Rescale& rescale) {
      return rescale.multiplier.mantissa == 1 << 30;
    };
    if (is_power(arithmetic.a.rescale) && is_power(arithmetic.b.rescale) &&
        is_power(arithmetic.y_rescale) && std::min(a_factor_, b_factor_) >= 0x1p-8F &&
        std::max(a_factor_, b_factor_) <= 0x1p6F) {
      away_from_zero_ = 1 + 0x1p-20F;
      safe_distance_ = 1;
    }
  }

  RANVIER_INLINE U8 operator()(U8 a, U8 b) const {
    if constexpr (function == BinaryFunction::add || function == BinaryFunction::sub) {
      F32 wide_a[4];
      F32 wide_b[4];
      I32 results[4];
      I32 farthest{};  // The bits of a float.
      centre_bytes(a, numbers_.a, wide_a);
      centre_bytes(b, numbers_.b, wide_b);
      RANVIER_UNROLL
      for (std::size_t part = 0; part < 4; ++part) {
        const F32 real =
            multiply_add(wide_a[part], splat<F32>(a_factor_),
                         wide_b[part] * (function == BinaryFunction::add ? b_factor_ : -b_factor_));
        results[part] = round_to_int(real * away_from_zero_);
        farthest = max(farthest, as<I32>(real - to_float(results[part])) & 0x7FFFFFFF);
      }
      if (!any_lane(as<F32>(farthest) >= safe_distance_)) [[likely]]
        return writer_.narrow(results);
    }
    return combine_in_fixed_point<function>(*shared_, a, b);
  }

 private:
  [[nodiscard]] RANVIER_INLINE float whole_factor(const BinaryArithmetic::Input& input) const {
    return input.rescale.factor * static_cast<float>(1 << numbers_.headroom) *
           numbers_.y_rescale.factor;
  }

  const BinaryArithmetic* shared_;
  BinaryArithmetic numbers_;
  ByteWriter writer_;
  float a_factor_;
  float b_factor_;
  float safe_distance_;  // From a whole number.
  float away_from_zero_ = 1;
};

/// Multiplies many rows by the one of operand `gate`, as squeeze-and-excite does. A block of that
/// row is widened once for a strip of the others. `round` takes products, which are whole numbers.
template <class Writer, class Round>
RANVIER_INLINE void multiply_by_gate(const BinaryArithmetic& arithmetic, const BroadcastRows& rows,
                                     std::size_t gate, const Round& round) {
  const BinaryArithmetic::Input x_numbers = gate == 0 ? arithmetic.b : arithmetic.a;
  const Writer writer(arithmetic.epilogue);
  const std::size_t width = rows.width;
  const std::size_t x_step = rows.inputs[1 - gate].row_step;
  constexpr std::size_t strip = 16;
  for (std::size_t first = 0; first < rows.rows; first += strip) {
    for (std::size_t at = 0; at < width; at += vector_bytes) {
      const std::size_t bytes = std::min(width - at, vector_bytes);
      F32 gates[4];
      F32 offsets[4];
      centre_bytes(load_bytes(rows.inputs[gate].data + at, bytes),
                   gate == 0 ? arithmetic.a : arithmetic.b, gates);
      RANVIER_UNROLL
      for (std::size_t part = 0; part < 4; ++part)
        offsets[part] = gates[part] * -(0x1p15F + x_numbers.zero_point);
      const std::byte* x = rows.inputs[1 - gate].data + first * x_step + at;
      std::byte* y = rows.y + first * width + at;
      for (std::size_t left = std::min(rows.rows - first, strip); left > 0;
           --left, x += x_step, y += width) {
        // Floats of 2^15 + byte, whose products with a gate still fit 24 bits.
        const U8 stored = load_bytes(x, bytes) ^ x_numbers.sign_flip;
        I32 wide[4];
        widen_halves(as<U16>(zip_low(U8{}, stored)), as<U16>(zip_high(U8{}, stored)), wide,
                     splat<U16>(0x4700));
        RANVIER_UNROLL
        for (std::size_t part = 0; part < 4; ++part)
          wide[part] = round(multiply_add(as<F32>(wide[part]), gates[part], offsets[part]));
        store_bytes(y, writer.narrow(wide), bytes);
      }
    }
  }
}

/// False, with nothing done, if the rows are not of that kind or the rounding has no way here.
inline bool try_multiply_by_gate(const BinaryArithmetic& arithmetic, const BroadcastRows& rows) {
  const std::size_t gate = rows.inputs[0].row_step == 0 ? 0 : 1;
  if (rows.rows < 4 || rows.inputs[gate].row_step != 0 || rows.inputs[0].is_spread ||
      rows.inputs[1].is_spread)
    return false;
  const Epilogue& epilogue = arithmetic.epilogue;
  if (!epilogue.is_exact()) {
    const auto round = [factor = arithmetic.y_rescale.factor](F32 product) {
      return round_to_int(product * factor);
    };
    if (epilogue.low == 0 && epilogue.high == 255 && epilogue.sign_flip == 0) {
      multiply_by_gate<Requantizer<Epilogue::Kind::bytes, Shortcut::only_offsets>>(arithmetic, rows,
                                                                                   gate, round);
    } else {
      multiply_by_gate<ByteWriter>(arithmetic, rows, gate, round);
    }
    return true;
  }
  if constexpr (rounds_down) {
    if (const auto split = SplitFactor::of(arithmetic.y_rescale.multiplier)) {
      multiply_by_gate<ByteWriter>(arithmetic, rows, gate, [factor = *split](F32 product) {
        return multiply_split<true>(product, splat<F32>(factor.high), splat<F32>(factor.low));
      });
      return true;
    }
  }
  if (set_isa == Isa::generic || rounds_down || arithmetic.y_rescale.multiplier.exponent >= 0)
    return false;
  multiply_by_gate<ByteWriter>(arithmetic, rows, gate,
                               [multiplier = arithmetic.y_rescale.multiplier](F32 product) {
                                 return times_fraction(round_to_int(product), multiplier);
                               });
  return true;
}

template <BinaryFunction function>
void map_byte_rows(const BinaryArithmetic& arithmetic, const BroadcastRows& rows) {
  if (function == BinaryFunction::mul && try_multiply_by_gate(arithmetic, rows)) return;
  (arithmetic.epilogue.is_exact() && !only_picks<function>(arithmetic)
       ? map_rows<ExactBytePairs<function>>
       : map_rows<BytePairs<function>>)(arithmetic, rows);
}

}  // namespace ranvier::cpu::RANVIER_SET
