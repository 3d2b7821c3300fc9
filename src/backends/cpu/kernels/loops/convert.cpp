#include "backends/cpu/kernels/convert.h"

#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/int16_lanes.h"
#include "backends/cpu/kernels/loops/quick_quotients.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

template <bool exact>
RANVIER_INLINE I32 quantize_lanes(F32 x, F32 scale) {
  const F32 real = x / scale;
  const F32 bounded = real > -512 ? min(real, splat<F32>(512)) : splat<F32>(-512);
  if constexpr (!exact) return round_to_int(bounded);
  // Just short of a half, or the sum itself would round up from just below a tie.
  return __builtin_convertvector(bounded + with_sign_of(splat<F32>(0x1.fffffep-2F), bounded), I32);
}

template <bool exact>
void quantize_rounding(const ByteCode& code, const void* from, void* to, std::size_t count) {
  const auto* x = static_cast<const float*>(from);
  auto* y = static_cast<std::uint8_t*>(to);
  const F32 scale = splat<F32>(code.scale);
  const ByteCode own = code;  // A copy, which no store can change.
  const QuickQuotients quotients(own.scale, own.zero_point);
  std::size_t at = 0;
  for (; at + vector_bytes <= count; at += vector_bytes) {
    I32 values[4];
    I32 doubts{};
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part)
      values[part] = quotients(load<F32>(x + at + part * lanes), doubts);
    if (any_lane(doubts)) [[unlikely]] {
      RANVIER_UNROLL
      for (std::size_t part = 0; part < 4; ++part)
        values[part] =
            quantize_lanes<exact>(load<F32>(x + at + part * lanes), scale) + own.zero_point;
    }
    store(y + at, narrow_to_bytes(values[0], values[1], values[2], values[3]) ^ own.sign_flip);
  }
  for (; at < count; at += lanes) {
    const std::size_t left = std::min(count - at, lanes);
    const I32 value = quantize_lanes<exact>(load_first<F32>(x + at, left), scale) + own.zero_point;
    store_bytes<lanes>(y + at, narrow_to_bytes(value, value, value, value) ^ own.sign_flip, left);
  }
}

void quantize(const ByteCode& code, const void* x, void* y, std::size_t count) {
  const bool exact = code.rounding == Rounding::exact;
  (exact ? quantize_rounding<true> : quantize_rounding<false>)(code, x, y, count);
}

// Converts between floats and a type that is no wider, whose last elements go through a whole
// vector.
template <class From, class To, class Convert>
RANVIER_INLINE void convert_lanes(const void* from, void* to, std::size_t count,
                                  const Convert& convert) {
  const auto* x = static_cast<const From*>(from);
  auto* y = static_cast<To*>(to);
  std::size_t at = 0;
  RANVIER_PRAGMA(GCC unroll 2)
  for (; at + lanes <= count; at += lanes) convert(x + at, y + at);
  if (at == count) return;
  From x_tail[vector_bytes / sizeof(From)];
  To y_tail[vector_bytes / sizeof(To)]{};
  store(x_tail, load_bytes(x + at, (count - at) * sizeof(From)));
  convert(x_tail, y_tail);
  store_bytes(y + at, load<U8>(y_tail), (count - at) * sizeof(To));
}

struct Dequantize {
  ByteCode code;

  RANVIER_INLINE void operator()(const std::uint8_t* x, float* y) const {
    // A byte under these bits is the float 2^23 + byte, which saves a conversion.
    const F32 raised = as<F32>(load_widened(x) ^ (0x4B000000 | code.sign_flip));
    store(y, (raised - (0x1p23F + code.zero_point)) * code.scale);
  }
};

// Towards zero. NaN gives 0.
RANVIER_INLINE I32 truncate_within(F32 x, float low, float high) {
  const F32 number = x == x ? x : F32{};  // NOLINT(misc-redundant-expression)
  return __builtin_convertvector(clamp(number, splat<F32>(low), splat<F32>(high)), I32);
}

struct Cast {
  RANVIER_INLINE void operator()(const Float16* x, float* y) const { store(y, load_float16(x)); }
  RANVIER_INLINE void operator()(const float* x, Float16* y) const {
    store_float16(y, load<F32>(x));
  }
  RANVIER_INLINE void operator()(const std::int16_t* x, float* y) const {
    store(y, to_float(load_int16(x)));
  }
  RANVIER_INLINE void operator()(const float* x, std::uint8_t* y) const {
    const I32 whole = truncate_within(load<F32>(x), 0, 255);
    store_bytes<lanes>(y, narrow_to_bytes(whole, whole, whole, whole), lanes);
  }
  RANVIER_INLINE void operator()(const float* x, std::int16_t* y) const {
    store_int16(y, truncate_within(load<F32>(x), -32768, 32767), lanes);
  }
  RANVIER_INLINE void operator()(const float* x, std::int32_t* y) const {
    // The largest int32 is no float.
    const F32 real = load<F32>(x);
    store(y, truncate_within(real, -0x1p31F, 0x1.fffffep30F) |
                 (real >= 0x1p31F ? splat<I32>(127) : I32{}));
  }
};

void dequantize(const ByteCode& code, const void* x, void* y, std::size_t count) {
  convert_lanes<std::uint8_t, float>(x, y, count, Dequantize{code});
}

template <class From, class To>
void cast(const ByteCode& /*code*/, const void* x, void* y, std::size_t count) {
  convert_lanes<From, To>(x, y, count, Cast{});
}

using Kind = ConvertKernel::Kind;

constexpr std::array convert_rows{
    ConvertKernel{kernel_info("f32_quantize"), Kind::quantize, quantize},
    ConvertKernel{kernel_info("u8_dequantize"), Kind::dequantize, dequantize},
    ConvertKernel{kernel_info("f32_to_f16"), Kind::to_float16, cast<float, Float16>},
    ConvertKernel{kernel_info("f16_to_f32"), Kind::to_float32, cast<Float16, float>},
    ConvertKernel{kernel_info("f32_to_u8"), Kind::to_uint8, cast<float, std::uint8_t>},
    ConvertKernel{kernel_info("f32_to_i16"), Kind::to_int16, cast<float, std::int16_t>},
    ConvertKernel{kernel_info("f32_to_i32"), Kind::to_int32, cast<float, std::int32_t>},
    ConvertKernel{kernel_info("i16_to_f32"), Kind::from_int16, cast<std::int16_t, float>},
};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(ConvertKernel, convert_rows);
