#pragma once

// Functions of float vectors, good to a few units in the last place. NaN and infinity give what the
// C library would. They use `multiply_add`, so they are for float results only.

namespace ranvier::cpu::RANVIER_SET {

RANVIER_INLINE F32 magnitude(F32 x) { return as<F32>(as<U32>(x) & 0x7FFFFFFFU); }

/// Whether any lane is NaN, or further from zero than `bound`.
RANVIER_INLINE bool any_beyond(F32 x, float bound) {
  return any_lane((std::bit_cast<std::int32_t>(bound) - as<I32>(magnitude(x))) >> 31);
}

/// `positive`, negated where `x` has its sign bit set.
RANVIER_INLINE F32 with_sign_of(F32 positive, F32 x) {
  return as<F32>(as<U32>(positive) ^ (as<U32>(x) & 0x80000000U));
}

/// `extreme`, or NaN where `a` is. Arm's own maximum and minimum pass on either operand's NaN, but
/// other sets' only the second's.
RANVIER_INLINE F32 keeping_nan_of([[maybe_unused]] F32 a, F32 extreme) {
#if defined(RANVIER_ARM_SET)
  return extreme;
#else
  const I32 is_nan = a != a;  // NOLINT(misc-redundant-expression)
  // All ones are a NaN too. Without masks, a selection would compete with the maximum for a port.
  return has_masks ? (is_nan ? a : extreme) : as<F32>(as<I32>(extreme) | is_nan);
#endif
}

/// NaN if either is.
RANVIER_INLINE F32 maximum(F32 a, F32 b) { return keeping_nan_of(a, max(a, b)); }
RANVIER_INLINE F32 minimum(F32 a, F32 b) { return keeping_nan_of(a, min(a, b)); }

/// Lane 0 gets `combine` of all the 32-bit lanes. The others hold nothing of use.
template <class Vector, class Combine>
RANVIER_INLINE Vector fold_lanes(Vector vector, Combine combine) {
  vector = combine(vector, as<Vector>(from_quarter<2>(as<U8>(vector))));
  vector = combine(vector, as<Vector>(from_quarter<1>(as<U8>(vector))));
  const U32 quarter = as<U32>(vector);
  RANVIER_UNROLL
  for (std::size_t lane = 1; lane < lanes / 4; ++lane) {
    vector = combine(vector, as<Vector>(splat<U32>(quarter[lane])));
  }
  return vector;
}

// For the folds. A lambda would not be compiled with the set's instructions everywhere.
struct Add {
  template <class Vector>
  RANVIER_INLINE Vector operator()(Vector a, Vector b) const {
    return a + b;
  }
};

struct Largest {
  RANVIER_INLINE F32 operator()(F32 a, F32 b) const { return maximum(a, b); }
  RANVIER_INLINE U8 operator()(U8 a, U8 b) const { return max(a, b); }
};

struct Smallest {
  RANVIER_INLINE F32 operator()(F32 a, F32 b) const { return minimum(a, b); }
  RANVIER_INLINE U8 operator()(U8 a, U8 b) const { return min(a, b); }
};

/// The coefficient of the highest power comes first.
template <class... Floats>
RANVIER_INLINE F32 polynomial(F32 x, float highest, Floats... others) {
  F32 sum = splat<F32>(highest);
  ((sum = multiply_add(sum, x, splat<F32>(others))), ...);
  return sum;
}

/// The same for a few vectors, a term of each in turn. A long one has more steps that wait for each
/// other than a core can look ahead.
template <std::size_t count, class... Floats>
RANVIER_INLINE void polynomials(const F32 (&x)[count], F32 (&sums)[count], float highest,
                                Floats... others) {
  RANVIER_UNROLL
  for (F32& sum : sums) sum = splat<F32>(highest);
  const float coefficients[]{others...};
  RANVIER_UNROLL
  for (const float coefficient : coefficients) {
    RANVIER_UNROLL
    for (std::size_t v = 0; v < count; ++v)
      sums[v] = in_register(multiply_add(sums[v], x[v], splat<F32>(coefficient)));
  }
}

/// e^x = 2^twos * (1 + excess)
struct Exponential {
  U32 twos;  ///< Only the low nine bits count.
  F32 excess;

  RANVIER_INLINE explicit Exponential(F32 x) {
    const F32 shifter = splat<F32>(0x1.8p23F);
    const F32 shifted = multiply_add(x, splat<F32>(1.44269504F), shifter);
    const F32 rest = less_twos(x, shifted - shifter);
    twos = as<U32>(shifted);
    excess = multiply_add(
        polynomial(rest, 0.00138938322F, 0.0083631305F, 0.0416669436F, 0.166665778F, 0.5F),
        rest * rest, rest);
  }

  /// x - whole ln 2, with ln 2 in two parts, the first short enough for an exact product.
  RANVIER_INLINE static F32 less_twos(F32 x, F32 whole) {
    return multiply_add(whole, splat<F32>(-0x1.7f7d1cp-20F),
                        multiply_add(whole, splat<F32>(-0x1.62e4p-1F), x));
  }

  /// For `twos` up to 127. -127 gives zero.
  [[nodiscard]] RANVIER_INLINE F32 power_of_two() const { return as<F32>((twos + 127) << 23); }
};

/// e^(sign * x) = power * series, for an exponent from -88, which gives zero, to 89, which gives
/// infinity.
template <int sign>
struct BoundedExponential {
  F32 power;
  F32 series;

  RANVIER_INLINE explicit BoundedExponential(F32 x) {
    const F32 shifter = splat<F32>(0x1.8p23F + 127);  // With the bias of a float's exponent.
    const F32 shifted = multiply_add(x, splat<F32>(sign * 1.44269504F), shifter);
    const F32 whole = sign > 0 ? shifted - shifter : shifter - shifted;
    // The float that is nearest to ln 2 happens to be near enough, if the product is not rounded.
    const F32 rest = fuses_multiply_add ? multiply_add(whole, splat<F32>(-0.693147182F), x)
                                        : Exponential::less_twos(x, whole);
    power = as<F32>(as<U32>(shifted) << 23);
    series = polynomial(rest, sign * 0.0082903197F, 0.0418979488F, sign * 0.166676357F,
                        0.499991506F, sign * 0.999999702F, 1.0F);
  }
};

RANVIER_INLINE F32 exp_within_range(F32 x) {
  const BoundedExponential<1> parts(x);
  return parts.power * parts.series;
}

/// For x <= 0. Below -87.6 it gives zero.
RANVIER_INLINE F32 exp_of_negative(F32 x) { return exp_within_range(max(splat<F32>(-88), x)); }

RANVIER_INLINE F32 expm1_up_to_one(F32 x) {
  const Exponential parts(max(splat<F32>(-88), x));
  return multiply_add(parts.excess, parts.power_of_two(), parts.power_of_two() - 1);
}

RANVIER_INLINE F32 exp(F32 x) {
  const Exponential parts(clamp(x, splat<F32>(-104), splat<F32>(89)));
  // The power of two comes in halves, since near the ends it is no float itself.
  const I32 twos = as<I32>(parts.twos << 23) >> 23;
  const I32 half = twos >> 1;
  return (parts.excess + 1) * as<F32>((half + 127) << 23) * as<F32>((twos - half + 127) << 23);
}

/// Denormals must count as zero.
RANVIER_INLINE F32 log(F32 x) {
  constexpr std::uint32_t root_of_half = 0x3F3504F3;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const U32 offset = as<U32>(x) - root_of_half;
  const F32 fraction = as<F32>((offset & 0x7FFFFFU) + root_of_half);
  // log(f) = 2 atanh((f - 1) / (f + 1))
  const F32 ratio = (fraction - 1) / (fraction + 1);
  const F32 series = polynomial(ratio * ratio, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F);
  F32 result =
      multiply_add(to_float(as<I32>(offset) >> 23), splat<F32>(0.693147181F), ratio * series);
  result = x < infinity ? result : x;
  result = x < 0 ? selectable(std::numeric_limits<float>::quiet_NaN()) : result;
  return x == 0 ? selectable(-infinity) : result;
}

RANVIER_INLINE F32 expm1(F32 x) { return x > 1 ? exp(x) - 1 : expm1_up_to_one(x); }

RANVIER_INLINE F32 log1p(F32 x) {
  const F32 sum = 1 + x;
  // What the sum's rounding lost.
  const F32 rest = (x - (sum - 1)) / sum;
  return log(sum) + (sum > 0 && sum < 0x1p24F ? rest : F32{});
}

RANVIER_INLINE F32 softplus(F32 x) {
  // log(1 + e) = 2 atanh(e / (2 + e))
  const F32 small = exp_of_negative(-magnitude(x));
  const F32 ratio = small / (small + 2);
  const F32 series =
      polynomial(ratio * ratio, 0.280244648F, 0.279991388F, 0.400216997F, 0.666664124F, 2.0F);
  return multiply_add(ratio, series, max(F32{}, x));
}

/// tanh(softplus(x))
RANVIER_INLINE F32 mish_gate(F32 x) {
  const F32 rise = exp_within_range(clamp(x, splat<F32>(-88), splat<F32>(20)));
  const F32 part = rise * (rise + 2);
  return part / (part + 2);
}

inline constexpr float quarter_turn = 1.57079633F;

RANVIER_INLINE F32 atan(F32 x) {
  const I32 is_steep = magnitude(x) > 1;
  const F32 slope = is_steep ? 1 / magnitude(x) : magnitude(x);
  const F32 angle =
      slope * polynomial(slope * slope, -0.00490984647F, 0.0250354316F, -0.0606097579F,
                         0.0999545455F, -0.140503749F, 0.199756086F, -0.333324641F, 1.0F);
  return with_sign_of(is_steep ? quarter_turn - angle : angle, x);
}

template <bool cosine>
RANVIER_INLINE F32 arc(F32 x) {
  // Beyond a half, acos(x) = 2 asin(sqrt((1 - x) / 2)).
  const I32 is_far = magnitude(x) > 0.5F;
  const F32 square = is_far ? (1 - magnitude(x)) * 0.5F : x * x;
  const F32 angle =
      (is_far ? square_root(square) * selectable(2) : x) *
      polynomial(square, 0.0500108972F, 0.0400071628F, 0.0754093602F, 0.16665563F, 1.0F);
  if constexpr (!cosine) return is_far ? with_sign_of(quarter_turn - angle, x) : angle;
  return is_far ? (x < 0 ? 2 * quarter_turn - angle : angle) : quarter_turn - angle;
}

RANVIER_INLINE F32 times_logistic(F32 factor, F32 x) {
  const BoundedExponential<-1> fall(clamp(x, splat<F32>(-89), splat<F32>(88)));
  return factor / multiply_add(fall.power, fall.series, splat<F32>(1));
}

RANVIER_INLINE F32 logistic(F32 x) { return times_logistic(splat<F32>(1), x); }

RANVIER_INLINE F32 tanh(F32 x) {
  // Where the quotient below first rounds to 1.
  const F32 widest = splat<F32>(fuses_multiply_add ? 8.02299595F : 8.00190067F);
  const F32 bounded = clamp(x, -widest, widest);
  const F32 square = bounded * bounded;
  return bounded *
         polynomial(square, 1.34198261e-08F, 2.06612658e-05F, 0.00349899614F, 0.133839801F, 1.0F) /
         polynomial(square, 7.80473101e-07F, 0.000329103874F, 0.0258902069F, 0.46717301F, 1.0F);
}

/// The share of a normal distribution that lies beyond each |x|. Its last places are only good up
/// to 3: from there on it is within 1e-9.
template <std::size_t count>
RANVIER_INLINE void normal_tails(const F32 (&x)[count], F32 (&tails)[count]) {
  const F32 shifter = splat<F32>(0x1.8p23F + 126);
  F32 bounded[count];
  F32 slopes[count];
  F32 shifted[count];
  F32 rests[count];
  RANVIER_UNROLL
  for (std::size_t v = 0; v < count; ++v)
    bounded[v] = min(splat<F32>(10.84F), magnitude(x[v]));  // There the power of two is zero.
  // Twice the share is 2^(slope * x).
  polynomials(bounded, slopes, -1.23723555e-06F, 1.92492207e-05F, -8.51126315e-05F, -0.0003958788F,
              0.00742258783F, -0.0527587608F, -0.459118485F, -1.15111542F);
  RANVIER_UNROLL
  for (std::size_t v = 0; v < count; ++v) {
    shifted[v] = multiply_add(slopes[v], bounded[v], shifter);
    rests[v] = multiply_add(slopes[v], bounded[v], shifter - shifted[v]);
  }
  polynomials(rests, tails, 0.00132647352F, 0.00967151714F, 0.0555073358F, 0.240222426F,
              0.693146974F, 1.0F);
  RANVIER_UNROLL
  for (std::size_t v = 0; v < count; ++v) tails[v] *= as<F32>(as<U32>(shifted[v]) << 23);
}

RANVIER_INLINE F32 erf(F32 x) {
  const F32 near_zero = x * polynomial(x * x, 0.00471756747F, -0.0267569721F, 0.112828195F,
                                       -0.376126081F, 1.12837911F);
  F32 tail[1];
  normal_tails({x * 1.41421356F}, tail);
  const F32 far = with_sign_of(multiply_add(tail[0], splat<F32>(-2), splat<F32>(1)), x);
  return magnitude(x) < 0.5F ? near_zero : far;
}

/// To the nearest whole number, ties to even.
RANVIER_INLINE F32 round_to_whole(F32 x) {
  const F32 size = magnitude(x);
  return size < 0x1p23F ? with_sign_of((size + 0x1p23F) - 0x1p23F, x) : x;
}

RANVIER_INLINE F32 floor_to_whole(F32 x) {
  return round_to_whole(x) - (round_to_whole(x) > x ? selectable(1) : F32{});
}

}  // namespace ranvier::cpu::RANVIER_SET
