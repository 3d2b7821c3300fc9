#include "backends/cpu/kernels/int16.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/int16_lanes.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {
namespace int16 {

// Beyond any int16 with any zero point. NaN gives the lower end.
RANVIER_INLINE F32 bounded(F32 value) {
  const F32 bound = splat<F32>(0x1p17F);
  return value > -bound ? min(value, bound) : -bound;
}

RANVIER_INLINE I32 multiply_by(I32 value, FixedPointMultiplier multiplier) {
  return multiply_exact(value, splat<I32>(multiplier.mantissa), splat<I32>(multiplier.exponent));
}

RANVIER_INLINE I32 rescale(I32 value, const Rescale& by, bool exact) {
  return exact ? multiply_by(value, by.multiplier)
               : round_to_int(bounded(to_float(value) * by.factor));
}

template <class Vector>
RANVIER_INLINE Vector join(ops::Binary::Function function, Vector a, Vector b) {
  if (function == ops::Binary::Function::add) return a + b;
  if (function == ops::Binary::Function::sub) return a - b;
  if (function == ops::Binary::Function::squared_difference) return (a - b) * (a - b);
  return function == ops::Binary::Function::min ? min(a, b) : max(a, b);
}

template <bool exact>
RANVIER_INLINE I32 combine_lanes(const ops::QuantizedBinary& op, I32 a, I32 b) {
  if (op.function == ops::Binary::Function::mul) return rescale(a * b, op.y_rescale, exact);
  if constexpr (exact) {
    return multiply_by(join(op.function, multiply_by(a << op.headroom, op.a_rescale.multiplier),
                            multiply_by(b << op.headroom, op.b_rescale.multiplier)),
                       op.y_rescale.multiplier);
  }
  return round_to_int(bounded(
      join(op.function, to_float(a) * op.a_rescale.factor, to_float(b) * op.b_rescale.factor)));
}

template <bool exact>
void combine_rows(const ops::QuantizedBinary op, const BroadcastRows rows) {
  const I32 low = splat<I32>(static_cast<std::int32_t>(op.range.min));
  const I32 high = splat<I32>(static_cast<std::int32_t>(op.range.max));
  for (std::size_t row = 0; row < rows.rows; ++row) {
    for (std::size_t at = 0; at < rows.width; at += lanes) {
      const std::size_t count = std::min(rows.width - at, lanes);
      const auto read = [&](const BroadcastRows::Input& input) {
        const std::byte* const from = input.data + row * input.row_step;
        return input.is_spread ? splat<I32>(load<std::int16_t>(from))
                               : load_int16(from + at * 2, count);
      };
      const I32 value = combine_lanes<exact>(op, read(rows.inputs[0]), read(rows.inputs[1]));
      store_int16(rows.y + (row * rows.width + at) * 2, clamp(value, low, high), count);
    }
  }
}

void combine(const ops::QuantizedBinary& op, const BroadcastRows& rows) {
  (op.rounding == Rounding::exact ? combine_rows<true> : combine_rows<false>)(op, rows);
}

// The quotient in floats is within 1, and its remainder tells which way.
RANVIER_INLINE I32 divide_rounding(I32 sum, std::int32_t divisor) {
  const I32 size = max(sum, -sum) + divisor / 2;
  I32 quotient = round_to_int(to_float(size) * (1 / static_cast<float>(divisor)));
  quotient += size - quotient * divisor < 0;
  return sum < 0 ? -quotient : quotient;
}

template <bool takes_max>
RANVIER_INLINE I32 fold_channels(const Int16Window& window, const std::int16_t* x,
                                 std::size_t count) {
  I32 total = splat<I32>(takes_max ? -32768 : 0);
  for (std::int64_t line = 0; line < window.lines; ++line) {
    for (std::int64_t pixel = 0; pixel < window.pixels; ++pixel) {
      const I32 value = load_int16(x + line * window.line_step + pixel * window.pixel_step, count);
      total = takes_max ? max(total, value) : add_wrapping(total, value);
    }
  }
  return total;
}

// A single channel in one line, as the last axis of a tensor is.
RANVIER_INLINE I32 sum_neighbours(const std::int16_t* x, std::size_t count) {
  I32 total{};
  for (std::size_t at = 0; at < count; at += lanes)
    total = add_wrapping(total, load_int16(x + at, std::min(count - at, lanes)));
  return splat<I32>(fold_lanes(total, [](I32 a, I32 b) { return add_wrapping(a, b); })[0]);
}

RANVIER_INLINE I32 largest_neighbour(const std::int16_t* x, std::size_t count) {
  I32 best = splat<I32>(*x);
  for (std::size_t at = 0; at < count; at += lanes)
    best = max(best, load_int16(x + std::min(at, count - lanes), lanes));
  return splat<I32>(fold_lanes(best, [](I32 a, I32 b) { return max(a, b); })[0]);
}

void fold(const Int16Window& window, const std::int16_t* x, std::int16_t* y) {
  const bool are_neighbours = window.lines == 1 && window.pixel_step == 1;
  for (std::size_t at = 0; at < window.channels; at += lanes) {
    const std::size_t count = std::min(window.channels - at, lanes);
    I32 value;
    if (window.fold == Int16Window::Fold::max) {
      const auto pixels = static_cast<std::size_t>(window.pixels);
      value = are_neighbours && pixels >= lanes ? largest_neighbour(x, pixels)
                                                : fold_channels<true>(window, x + at, count);
    } else {
      value = are_neighbours ? sum_neighbours(x, static_cast<std::size_t>(window.pixels))
                             : fold_channels<false>(window, x + at, count);
      value = add_wrapping(value, splat<I32>(window.offset));
      value = window.fold == Int16Window::Fold::average
                  ? divide_rounding(value, window.divisor)
                  : rescale(value, window.rescale, window.rounding == Rounding::exact);
    }
    const I32 zero_point = splat<I32>(window.zero_point);
    store_int16(y + at,
                clamp(value, window.low - zero_point, window.high - zero_point) + zero_point,
                count);
  }
}

void quantize(const float* x, std::size_t count, Int16Code code, Rounding rounding,
              std::int16_t* y) {
  for (std::size_t at = 0; at < count; at += lanes) {
    const std::size_t part = std::min(count - at, lanes);
    const F32 steps = bounded(load_first<F32>(x + at, part) / code.scale);
    I32 whole = round_to_int(steps);
    if (rounding == Rounding::exact) {
      const I32 is_tie = magnitude(steps - to_float(whole)) == 0.5F;
      whole = is_tie ? round_to_int(steps + with_sign_of(splat<F32>(0.5F), steps)) : whole;
    }
    store_int16(
        y + at,
        clamp(whole + code.zero_point, splat<I32>(-32768), splat<I32>(32767)) ^ code.sign_flip,
        part);
  }
}

void dequantize(const std::int16_t* x, std::size_t count, Int16Code code, float* y) {
  for (std::size_t at = 0; at < count; at += lanes) {
    const std::size_t part = std::min(count - at, lanes);
    const I32 stored = load_int16(x + at, part) ^ code.sign_flip;
    store_first(y + at, to_float(stored - code.zero_point) * code.scale, part);
  }
}

}  // namespace int16

constexpr std::array int16_rows{Int16Kernel{kernel_info("q16_lanes"), int16::combine, int16::fold,
                                            int16::quantize, int16::dequantize}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(Int16Kernel, int16_rows);
