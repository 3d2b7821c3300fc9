// A row is blended vertically first, over the input's width, into lines that have room for whole
// vectors. Each output pixel then blends two places in those lines. Where an image grows, its
// rows may be blended across first instead, once for all the output rows that read them.

#include "backends/cpu/kernels/bilinear.h"

#include "backends/cpu/kernels/begin_set.h"
#include "backends/cpu/kernels/loops/int16_lanes.h"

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

struct FloatsAcrossFirst : Floats {
  RANVIER_INLINE static void down(const BilinearRow& row, std::ptrdiff_t at, std::size_t count) {
    store(row.lines[0] + 4 * at, load_first<F32>(row.top + 4 * at, count));
    store(row.lines[1] + 4 * at, load_first<F32>(row.bottom + 4 * at, count));
  }
  RANVIER_INLINE static U8 across(const BilinearRow& row, std::ptrdiff_t left, std::ptrdiff_t right,
                                  BilinearFraction fraction) {
    return as<U8>(blend(blend(load<F32>(row.lines[0] + 4 * left),
                              load<F32>(row.lines[0] + 4 * right), fraction.real),
                        blend(load<F32>(row.lines[1] + 4 * left),
                              load<F32>(row.lines[1] + 4 * right), fraction.real),
                        row.down.real));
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
  // Of two blends. Ties go away from `zero`. A true comparison is -1.
  RANVIER_INLINE static I32 rounded(I32 sum, std::int32_t zero) {
    return (sum + (1 << (2 * bits - 1)) + (sum < (zero << (2 * bits)))) >> (2 * bits);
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
    return narrow(rounded(sum, 128), row.output_flip);
  }
};

// The second blend has 36 bits, so its lowest ten are kept apart.
struct Int16InFixed {
  static constexpr std::ptrdiff_t element_bytes = 2;
  static constexpr int bits = BilinearKernel::fixed_bits;
  static constexpr int low_bits = (1 << bits) - 1;

  RANVIER_INLINE static void down(const BilinearRow& row, std::ptrdiff_t at, std::size_t count) {
    store(row.lines[0] + 4 * at,
          BytesInFixed::blend(load_int16(row.top + 2 * at, count),
                              load_int16(row.bottom + 2 * at, count), row.down.fixed));
  }
  RANVIER_INLINE static U8 across(const BilinearRow& row, std::ptrdiff_t left, std::ptrdiff_t right,
                                  BilinearFraction fraction) {
    const I32 start = load<I32>(row.lines[0] + 4 * left);
    const I32 rise = load<I32>(row.lines[0] + 4 * right) - start;
    const I32 low = (rise & low_bits) * fraction.fixed;
    const I32 high = start + (rise >> bits) * fraction.fixed + (low >> bits);
    // Ties go away from zero. A true comparison is -1.
    const I32 value = (high + (1 << (bits - 1)) + (high < 0 && (low & low_bits) == 0)) >> bits;
    U8 narrow{};
    store_int16(&narrow, value, lanes);
    return narrow;
  }
};

struct StretchedBytes {
  static constexpr std::ptrdiff_t element_bytes = 4;

  RANVIER_INLINE static void down(const BilinearRow& row, std::ptrdiff_t at, std::size_t count) {
    store(row.lines[0] + 4 * at, Bytes::widen(row.top + at, count, row.input_flip));
  }
  RANVIER_INLINE static U8 across(const BilinearRow& row, std::ptrdiff_t left, std::ptrdiff_t right,
                                  BilinearFraction fraction) {
    return as<U8>(BytesInFixed::blend(load<I32>(row.lines[0] + 4 * left),
                                      load<I32>(row.lines[0] + 4 * right), fraction.fixed));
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
  std::ptrdiff_t index = 0;
  for (; row.channels <= width && index * row.channels + width <= elements; ++index) {
    const BilinearColumn column = row.columns[index];
    store_bytes<lanes * size>(row.y + index * row.channels * Arithmetic::element_bytes,
                              Arithmetic::across(row, column.left, column.right, column.fraction),
                              lanes * size);
  }
  for (; index < row.column_count; ++index) {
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

RANVIER_INLINE F32 pick_lanes(F32 window, I32 picks) {
#if defined(__clang__)
  return __builtin_shufflevector(window, picks);
#else
  return __builtin_shuffle(window, picks);
#endif
}

void stretch_floats(const StretchTable& given, const std::byte* x, std::byte* y) {
  const StretchTable table = given;
  for (std::size_t v = 0; v < table.vectors; ++v) {
    const I32 picks = load<I32>(table.picks + v * lanes);
    const F32 fraction = load<F32>(table.fractions + v * lanes);
    const auto [left, right] = table.windows[v];
    const F32 a = pick_lanes(load<F32>(x + std::ptrdiff_t{4} * left), picks);
    const F32 b =
        pick_lanes(load<F32>(x + std::ptrdiff_t{4} * right), picks >> StretchTable::right_shift);
    store(y + v * vector_bytes, fraction == 0 ? a : multiply_add(b, fraction, a * (1 - fraction)));
  }
}

// Stores `make(offset)` at each offset of an output row.
template <class Make>
RANVIER_INLINE void fill_row(std::byte* y, std::size_t bytes, const Make& make) {
  for (std::size_t at = 0; at < bytes; at += vector_bytes) {
    const U8 vector = make(at);
    if (at + vector_bytes <= bytes) [[likely]] {
      store(y + at, vector);
    } else {
      store_bytes(y + at, vector, bytes - at);
    }
  }
}

void blend_floats(const StretchedRows& given) {
  const StretchedRows rows = given;
  fill_row(rows.y, 4 * rows.elements, [&](std::size_t at) __attribute__((always_inline)) {
    return as<U8>(
        Floats::blend(load<F32>(rows.top + at), load<F32>(rows.bottom + at), rows.down.real));
  });
}

void blend_bytes(const StretchedRows& given) {
  const StretchedRows rows = given;
  fill_row(rows.y, rows.elements, [&](std::size_t at) __attribute__((always_inline)) {
    I32 parts[4];
    RANVIER_UNROLL
    for (std::size_t part = 0; part < 4; ++part) {
      const std::size_t from = 4 * at + part * vector_bytes;
      parts[part] =
          BytesInFixed::rounded(BytesInFixed::blend(load<I32>(rows.top + from),
                                                    load<I32>(rows.bottom + from), rows.down.fixed),
                                rows.zero);
    }
    return narrow_to_bytes(parts[0], parts[1], parts[2], parts[3]) ^ rows.output_flip;
  });
}

constexpr std::array bilinear_rows{BilinearKernel{
    kernel_info("bilinear"), width, resize_row<Floats>, resize_row<FloatsAcrossFirst>,
    resize_row<BytesInFloat>, resize_row<BytesInFixed>, resize_row<Int16InFixed>,
    resize_row<StretchedBytes>, stretch_floats, blend_floats, blend_bytes}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(BilinearKernel, bilinear_rows);
