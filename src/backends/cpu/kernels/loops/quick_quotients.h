#pragma once

namespace ranvier::cpu::RANVIER_SET {

/// Rounds x / scale without dividing, which is slow. The quotient lies between the products with
/// two numbers on either side of the reciprocal. If those round alike it is no tie, and rounds so
/// too in either mode, whether or not the set fuses them.
class QuickQuotients {
 public:
  RANVIER_INLINE QuickQuotients(float scale, std::int32_t zero_point)
      : below_(splat<F32>(reciprocal(scale) * (1 - 0x1p-21F))),
        above_(splat<F32>(reciprocal(scale) * (1 + 0x1p-21F))),
        origin_(as<U32>(splat<F32>(integer_shifter)) - static_cast<std::uint32_t>(zero_point)) {}

  /// With the zero point added. It sets some bit of `doubts` where the caller has to divide after
  /// all, as for what is huge or NaN.
  RANVIER_INLINE I32 operator()(F32 x, I32& doubts) const {
    const F32 low = multiply_add(x, below_, splat<F32>(integer_shifter));
    doubts |= as<I32>(multiply_add(x, above_, splat<F32>(integer_shifter)) - low);
    return as<I32>(as<U32>(low) - origin_);
  }

 private:
  RANVIER_INLINE static float reciprocal(float scale) {
    return scale < 0x1p100F ? 1 / scale : std::numeric_limits<float>::quiet_NaN();
  }

  F32 below_;
  F32 above_;
  U32 origin_;
};

}  // namespace ranvier::cpu::RANVIER_SET
