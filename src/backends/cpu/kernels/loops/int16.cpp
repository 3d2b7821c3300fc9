#include "backends/cpu/kernels/int16.h"

#include "ops/int16.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/int16_lanes.h"
#include "backends/cpu/kernels/loops/vector_math.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {
namespace int16 {

using Function = ops::Binary::Function;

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
RANVIER_INLINE Vector join(Function function, Vector a, Vector b) {
  if (function == Function::add) return a + b;
  if (function == Function::sub) return a - b;
  if (function == Function::squared_difference) return (a - b) * (a - b);
  return function == Function::min ? min(a, b) : max(a, b);
}

template <bool exact>
RANVIER_INLINE I32 combine_lanes(const ops::QuantizedBinary& op, Function function, I32 a, I32 b) {
  if (function == Function::mul) return rescale(a * b, op.y_rescale, exact);
  if constexpr (exact) {
    return multiply_by(join(function, multiply_by(a << op.headroom, op.a_rescale.multiplier),
                            multiply_by(b << op.headroom, op.b_rescale.multiplier)),
                       op.y_rescale.multiplier);
  }
  return round_to_int(bounded(
      join(function, to_float(a) * op.a_rescale.factor, to_float(b) * op.b_rescale.factor)));
}

// The commonest functions have a loop each, as `known`.
template <bool exact, Function... known>
void combine_rows(const ops::QuantizedBinary op, const BroadcastRows rows) {
  const Function function = std::array{known..., op.function}.front();
  const I32 low = splat<I32>(static_cast<std::int32_t>(op.range.min));
  const I32 high = splat<I32>(static_cast<std::int32_t>(op.range.max));
  const std::size_t whole = rows.width / lanes * lanes;
  for (std::size_t row = 0; row < rows.rows; ++row) {
    const auto combine_at = [&](std::size_t at, std::size_t count) __attribute__((always_inline)) {
      const auto read = [&](const BroadcastRows::Input& input) __attribute__((always_inline)) {
        const std::byte* const from = input.data + row * input.row_step;
        return input.is_spread ? splat<I32>(load<std::int16_t>(from))
                               : load_int16(from + at * 2, count);
      };
      const I32 value =
          combine_lanes<exact>(op, function, read(rows.inputs[0]), read(rows.inputs[1]));
      store_int16(rows.y + (row * rows.width + at) * 2, clamp(value, low, high), count);
    };
    std::size_t at = 0;
    for (; sizeof...(known) != 0 && at < whole; at += lanes) combine_at(at, lanes);
    for (; at < rows.width; at += lanes) combine_at(at, std::min(rows.width - at, lanes));
  }
}

void combine(const ops::QuantizedBinary& op, const BroadcastRows& rows) {
  if (op.rounding == Rounding::exact) return combine_rows<true>(op, rows);
  if (op.function == Function::mul) return combine_rows<false, Function::mul>(op, rows);
  if (op.function == Function::add) return combine_rows<false, Function::add>(op, rows);
  combine_rows<false>(op, rows);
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

void softmax(const std::int16_t* powers, const std::int16_t* x, std::size_t count,
             std::int16_t* y) {
  const std::int32_t largest =
      count >= lanes ? largest_neighbour(x, count)[0] : *std::max_element(x, x + count);
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < count; ++at)
    sum += static_cast<std::uint64_t>(y[at] = powers[largest - x[at]]);
  const auto [factor, shift] = ops::Int16Softmax::normaliser(sum);
  for (std::size_t at = 0; at < count; at += lanes) {
    const std::size_t part = std::min(count - at, lanes);
    const I32 share = (load_int16(y + at, part) * factor + (1 << (shift - 1))) >> shift;
    store_int16(y + at, min(share, splat<I32>(32767)), part);
  }
}

using F64 [[gnu::vector_size(vector_bytes)]] = double;
constexpr std::size_t tile_columns = 2 * vector_bytes / sizeof(double);
static_assert(tile_columns <= Int16Kernel::most_tile_columns);

void multiply(const double* rows, std::size_t depth, const double* panel, double* sums) {
  F64 tile[Int16Kernel::tile_rows * 2] = {};
  for (std::size_t k = 0; k < depth; ++k, panel += tile_columns) {
    RANVIER_UNROLL
    for (std::size_t index = 0; index < std::size(tile); ++index)
      tile[index] += rows[index / 2 * depth + k] * load<F64>(panel + index % 2 * tile_columns / 2);
  }
  RANVIER_UNROLL
  for (std::size_t index = 0; index < std::size(tile); ++index)
    store(sums + index * tile_columns / 2, tile[index]);
}

}  // namespace int16

constexpr std::array int16_rows{Int16Kernel{kernel_info("q16_lanes"), int16::combine, int16::fold,
                                            int16::quantize, int16::dequantize, int16::softmax,
                                            int16::multiply, int16::tile_columns}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(Int16Kernel, int16_rows);
