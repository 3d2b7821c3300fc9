// A row is blended vertically first, over the input's width, into lines that have room for whole
// vectors. Each output pixel then blends two places in those lines.

#include "backends/cpu/kernels/bilinear.h"

#include "backends/cpu/kernels/begin_set.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

constexpr std::ptrdiff_t width = lanes;

// Each arithmetic has `down`, which fills the lines from element `at` on, and `across`, which gives
// the output for the elements `left` and `right`.

struct Floats {
  static constexpr std::ptrdiff_t element_bytes = 4;

  RANVIER_INLINE static F32 blend(F32 a, F32 b, float fraction) {
    if (fraction == 0) return a;  // An infinite one would become NaN.
    return multiply_add(b, splat<F32>(fraction), a * (1 - fraction));
  }
  RANVIER_INLINE static void down(const BilinearRow& row, std::ptrdiff_t at, std::size_t count) {
    store(row.lines[0] + 4 * at, blend(load_first<F32>(row.top + 4 * at, count),
                                       load_first<F32>(row.bottom + 4 * at, count), row.down.real));
  }
  RANVIER_INLINE static U8 across(const BilinearRow& row, std::ptrdiff_t left, std::ptrdiff_t right,
                                  BilinearFraction fraction) {
    return as<U8>(blend(load<F32>(row.lines[0] + 4 * left), load<F32>(row.lines[0] + 4 * right),
                        fraction.real));
  }
};

struct Bytes {
  static constexpr std::ptrdiff_t element_bytes = 1;

  RANVIER_INLINE static I32 widen(const std::byte* from, std::size_t count, std::uint8_t flip) {
    std::uint8_t few[lanes] = {};
    if (count < lanes) std::memcpy(few, from, count);
    return load_widened(count < lanes ? few : reinterpret_cast<const std::uint8_t*>(from)) ^ flip;
  }
  RANVIER_INLINE static U8 narrow(I32 value, std::uint8_t flip) {
    return narrow_to_bytes(value, value, value, value) ^ flip;
  }
};

// The four products stay apart, since the order of their sum decides the ties.
struct BytesInFloat : Bytes {
  RANVIER_INLINE static void down(const BilinearRow& row, std::ptrdiff_t at, std::size_t count) {
    store(row.lines[0] + 4 * at,
          to_float(widen(row.top + at, count, row.input_flip)) * (1 - row.down.real));
    store(row.lines[1] + 4 * at,
          to_float(widen(row.bottom + at, count, row.input_flip)) * row.down.real);
  }
  RANVIER_INLINE static U8 across(const BilinearRow& row, std::ptrdiff_t left, std::ptrdiff_t right,
                                  BilinearFraction fraction) {
    const F32 sum = load<F32>(row.lines[0] + 4 * left) * (1 - fraction.real) +
                    load<F32>(row.lines[1] + 4 * left) * (1 - fraction.real) +
                    load<F32>(row.lines[0] + 4 * right) * fraction.real +
                    load<F32>(row.lines[1] + 4 * right) * fraction.real;
    return narrow(__builtin_convertvector(sum + 0.5F, I32), row.output_flip);
  }
};

struct BytesInFixed : Bytes {
  static constexpr int bits = BilinearKernel::fixed_bits;

  RANVIER_INLINE static I32 blend(I32 a, I32 b, std::int32_t fraction) {
    return a * (1 << bits) + (b - a) * fraction;
  }
  RANVIER_INLINE static void down(const BilinearRow& row, std::ptrdiff_t at, std::size_t count) {
    store(row.lines[0] + 4 * at,
          blend(widen(row.top + at, count, row.input_flip),
                widen(row.bottom + at, count, row.input_flip), row.down.fixed));
  }
  RANVIER_INLINE static U8 across(const BilinearRow& row, std::ptrdiff_t left, std::ptrdiff_t right,
                                  BilinearFraction fraction) {
    const I32 sum = blend(load<I32>(row.lines[0] + 4 * left), load<I32>(row.lines[0] + 4 * right),
                          fraction.fixed);
    // Ties go away from int8's zero, which is 128 here. A true comparison is -1.
    const I32 rounded = sum + (1 << (2 * bits - 1)) + (sum < (128 << (2 * bits)));
    return narrow(rounded >> (2 * bits), row.output_flip);
  }
};

template <class Arithmetic>
void resize_row(const BilinearRow& given) {
  const BilinearRow row = given;  // No store can alias a copy, so it stays in registers.
  constexpr std::size_t size = Arithmetic::element_bytes;
  std::ptrdiff_t at = 0;
  for (; at + width <= row.input_elements; at += width) Arithmetic::down(row, at, lanes);
  Arithmetic::down(row, at, static_cast<std::size_t>(row.input_elements - at));
  // What is read past the last element must not be a slow denormal, or left over from other steps.
  for (std::byte* line : row.lines) store(line + 4 * row.input_elements, U8{});

  // A pixel's last vector spills into the next pixels, which are written after it.
  const std::ptrdiff_t elements = row.column_count * row.channels;
  for (std::ptrdiff_t index = 0; index < row.column_count; ++index) {
    const BilinearColumn column = row.columns[index];
    for (std::ptrdiff_t channel = 0; channel < row.channels; channel += width) {
      const U8 result =
          Arithmetic::across(row, column.left + channel, column.right + channel, column.fraction);
      const std::ptrdiff_t to = index * row.channels + channel;
      std::byte* target = row.y + to * Arithmetic::element_bytes;
      if (to + width <= elements) [[likely]] {
        store_bytes<lanes * size>(target, result, lanes * size);
      } else {
        store_bytes<lanes * size>(target, result, static_cast<std::size_t>(elements - to) * size);
      }
    }
  }
}

constexpr std::array rows{BilinearKernel{kernel_info("bilinear"), resize_row<Floats>,
                                         resize_row<BytesInFloat>, resize_row<BytesInFixed>}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(BilinearKernel, rows);
